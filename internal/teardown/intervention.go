package teardown

import (
	"errors"
	"fmt"
	"time"
)

// Action is what an operator can ask of a run. Its value is also the name of the Temporal update.
type Action string

// Each action is also a decom command.
const (
	ActionApprove Action = "approve"
	ActionRetry   Action = "retry"
	ActionSkip    Action = "skip"
	ActionPause   Action = "pause"
	ActionResume  Action = "resume"
)

// RefusedError is the type of the Temporal error with which a run turns an intervention down.
const RefusedError = "Refused"

// The texts are limited because each intervention is repeated in every later memo of its run.
const (
	longestWho = 256
	longestWhy = 500
)

// Intervention is one operator's request, as the run's history keeps it.
type Intervention struct {
	Action Action `json:"action"`
	// Step is the step that the intervention concerns, if any.
	Step Step `json:"step,omitempty"`
	// Who is the name that the sender gives. Nothing verifies it.
	Who string    `json:"who"`
	Why string    `json:"why,omitempty"`
	At  time.Time `json:"at,omitzero"`
	// Refused is why a skip or an approval was not carried out after all.
	Refused string `json:"refused,omitempty"`
}

// Validate returns nil if the request says enough for the record, and not too much.
func (i Intervention) Validate() error {
	switch {
	case OneLine(i.Who) == "":
		return errors.New(`the request does not say who makes it. Fix: set "who"`)
	case len(i.Who) > longestWho:
		return fmt.Errorf(`"who" has %d bytes. Fix: shorten it to %d`, len(i.Who), longestWho)
	case i.Action == ActionSkip && OneLine(i.Why) == "":
		return errors.New("a skip needs a reason. Fix: give one with --reason")
	case len(i.Why) > longestWhy:
		return fmt.Errorf("the reason has %d bytes. Fix: shorten it to %d", len(i.Why), longestWhy)
	}
	return nil
}

// By returns who asked, and why, for use in a message.
func (i Intervention) By() string {
	if i.Why == "" {
		return i.Who
	}
	return fmt.Sprintf("%s (%s)", i.Who, i.Why)
}

// Command returns the decom command line that applies a verb to the Machine.
func (t Target) Command(verb Action) string {
	return fmt.Sprintf("decom %s -n %s %s", verb, t.Namespace, t.Name)
}

// PausedBy is the blocker of a step under an operator's pause.
func PausedBy(pause Intervention, t Target) error {
	return Block(ReasonPaused, "the run was paused by "+pause.By(), "run `"+t.Command(ActionResume)+"`")
}

// AwaitApproval returns nil unless the Machine's request still needs an operator's approval. The plan is shown after
// the words "decom would".
func AwaitApproval(m Machine, plan string) error {
	if !m.Health.Policy.RequireApproval || m.Health.Request == "" || m.Record.Approved == m.Health.Request {
		return nil
	}
	return Block(ReasonApproval, fmt.Sprintf("the remediation policy of Machine %s demands approval: decom would %s", m.Target, plan),
		"run `"+m.Target.Command(ActionApprove)+"`")
}

// MayApprove returns nil if an approval given at that time is for the Machine's standing request.
func MayApprove(m Machine, at time.Time) error {
	status := "see `" + m.Target.Command("status") + "`"
	switch {
	case m.Health.Request == "":
		return Block(ReasonApproval, "the Machine has no remediation request any more", status)
	case !m.Health.Policy.RequireApproval:
		return Block(ReasonApproval, "the request's policy demands no approval", status+" for what the run waits for")
	case m.Health.Requested.After(at):
		return Block(ReasonApproval, "the Machine's request is newer than this approval", status+", and approve again")
	}
	return nil
}
