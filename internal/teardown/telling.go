package teardown

import (
	"errors"
	"fmt"
	"hash/fnv"
	"strings"
	"time"
)

// BlockerSignal is the signal by which a step tells its run what blocks it. It changes only what is shown.
const BlockerSignal = "blocker"

// BlockerUpdate is that signal's payload. Blocker is nil when the step goes on again.
type BlockerUpdate struct {
	Step    Step     `json:"step"`
	Blocker *Blocker `json:"blocker,omitempty"`
}

// A signal costs five history events. The gap after each doubles up to the longest, so that a blocker that never
// stops changing costs 40 events a day.
const (
	firstGap   = 250 * time.Millisecond
	doublings  = 16
	longestGap = 3 * time.Hour
)

// LastSignal is what a step has signalled so far. It travels in the heartbeat, so that a new worker keeps the pace.
type LastSignal struct {
	// Digest stands for the latest blocker, and is empty for none.
	Digest string    `json:"digest,omitempty"`
	Count  int       `json:"count,omitempty"`
	At     time.Time `json:"at,omitzero"`
}

// SignalOf is the LastSignal of a step whose run has this blocker already.
func SignalOf(blocker *Blocker) LastSignal {
	if blocker == nil {
		return LastSignal{}
	}
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(string(blocker.Reason) + blocker.Error()))
	return LastSignal{Digest: fmt.Sprintf("%x", sum.Sum64())}
}

// Due reports whether the blocker is news that may be sent now.
func (t LastSignal) Due(blocker *Blocker, now time.Time) bool {
	return now.Sub(t.At) >= min(firstGap<<min(max(t.Count, 0), doublings), longestGap) && t.Digest != SignalOf(blocker).Digest
}

// After returns the LastSignal that follows a signal.
func (t LastSignal) After(blocker *Blocker, now time.Time) LastSignal {
	return LastSignal{Digest: SignalOf(blocker).Digest, Count: t.Count + 1, At: now}
}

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

// Status words the blocker for an annotation on the Machine.
func (b *Blocker) Status(t Target, step Step) string {
	lines := wrap(fmt.Sprintf("blocked at %s (%s): %s", step, b.Reason, b.What), statusWidth)
	lines = append(lines, wrap("Fix: "+b.Fix, statusWidth)...)
	for _, advice := range b.Advice(t, step) {
		lines = append(lines, wrap(fmt.Sprintf("%s: `%s`", advice.When, advice.Command), statusWidth)...)
	}
	return strings.Join(lines, "\n")
}

// fixOf words what resolves a fault.
func fixOf(err error) string {
	if blocker, ok := errors.AsType[*Blocker](err); ok {
		return blocker.Fix
	}
	return "try again when that is over"
}

// Role returns control-plane or worker.
func (m Machine) Role() string {
	if m.ControlPlane {
		return "control-plane"
	}
	return "worker"
}

// Headline is a run's summary in the Temporal UI, which allows 200 bytes of Markdown.
func Headline(title string, m Machine) string {
	return Markdown(fmt.Sprintf("%s of %s `%s`", title, strings.ReplaceAll(m.Role(), "-", " "), Clip(m.Target.String(), 130)))
}
