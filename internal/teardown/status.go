package teardown

import (
	"fmt"
	"strings"
)

// Advice is a command that helps with a blocker.
type Advice struct{ When, Command string }

// Advice returns the commands that go with the blocker's fix.
func (b *Blocker) Advice(t Target, step Step) []Advice {
	if b.Reason == ReasonApproval || b.Reason == ReasonPaused || step == Finish {
		return nil
	}
	advice := []Advice{{"Then, to try again at once", t.Command(ActionRetry)}}
	if b.Skippable {
		when := "Or, to go on without this step"
		if step == Drain {
			when = "Or, to end its Pods with the VM whatever their budgets say, which can lose unwritten data"
		}
		advice = append(advice, Advice{when, fmt.Sprintf("%s %s --reason WHY", t.Command(ActionSkip), step)})
	}
	return advice
}

// statusWidth is where `kubectl describe` cuts each line of an annotation off.
const statusWidth = 138

// Status formats the blocker for an annotation on the Machine.
func (b *Blocker) Status(t Target, step Step) string {
	lines := wrap(blockedAt(step, b.Reason)+b.What, statusWidth)
	lines = append(lines, wrap("Fix: "+b.Fix, statusWidth)...)
	for _, advice := range b.Advice(t, step) {
		lines = append(lines, wrap(fmt.Sprintf("%s: `%s`", advice.When, advice.Command), statusWidth)...)
	}
	return strings.Join(lines, "\n")
}

func blockedAt(step Step, reason Reason) string {
	return fmt.Sprintf("blocked at %s (%s): ", step, reason)
}

// ShowsBlocker reports whether a Machine's status is a blocker's.
func ShowsBlocker(status string) bool { return strings.HasPrefix(status, "blocked at ") }

// StallIn returns the step and the blocker of a Machine whose status shows a stalled removal, and otherwise nil.
func StallIn(status string, t Target) (Step, *Blocker) {
	for _, step := range Steps() {
		if rest, stalled := strings.CutPrefix(status, blockedAt(step, ReasonStalled)); stalled {
			what, _, _ := strings.Cut(rest, "\nFix: ")
			return step, &Blocker{Reason: ReasonStalled, What: "the open run is " + OneLine(what), Fix: "see `" + t.Command("status") + "`"}
		}
	}
	return "", nil
}

// WaitStatus formats what a step waits for in the same way. For a nil error it returns how every such text begins.
func WaitStatus(step Step, waiting error) string {
	prefix := fmt.Sprintf("at %s, ", step)
	if waiting == nil {
		return prefix
	}
	return strings.Join(wrap(prefix+Clip(waiting.Error(), 1500), statusWidth), "\n")
}

// Headline is a run's summary in the Temporal UI, which allows 200 bytes of Markdown.
func Headline(title string, m Machine) string {
	return Markdown(fmt.Sprintf("%s of %s `%s`", title, strings.ReplaceAll(m.Role(), "-", " "), Clip(m.Target.String(), 130)))
}
