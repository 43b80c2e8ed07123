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
		advice = append(advice, Advice{"Or, to go on without this step", fmt.Sprintf("%s %s --reason WHY", t.Command(ActionSkip), step)})
	}
	return advice
}

// statusWidth is where `kubectl describe` cuts each line of an annotation off.
const statusWidth = 138

// Status formats the blocker for an annotation on the Machine.
func (b *Blocker) Status(t Target, step Step) string {
	lines := wrap(fmt.Sprintf("blocked at %s (%s): %s", step, b.Reason, b.What), statusWidth)
	lines = append(lines, wrap("Fix: "+b.Fix, statusWidth)...)
	for _, advice := range b.Advice(t, step) {
		lines = append(lines, wrap(fmt.Sprintf("%s: `%s`", advice.When, advice.Command), statusWidth)...)
	}
	return strings.Join(lines, "\n")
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
