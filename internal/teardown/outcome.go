package teardown

import (
	"fmt"
	"time"
)

// State says how far a step has come.
type State string

// A step ends in one of the last three states.
const (
	Pending  State = "pending"
	Running  State = "running"
	Blocked  State = "blocked"
	Done     State = "done"
	Skipped  State = "skipped"
	LeftOver State = "left-over"
)

// Actor says who did a step's work.
type Actor string

// Native is the controller or cloud that does the work without decom, which then verifies it.
const (
	Decom  Actor = "decom"
	Native Actor = "native"
)

// Outcome is the state of one step.
type Outcome struct {
	Step    Step   `json:"step"`
	State   State  `json:"state"`
	Actor   Actor  `json:"actor,omitempty"`
	Summary string `json:"summary,omitempty"`
	// Leftovers are the IDs of what still exists.
	Leftovers []string `json:"leftovers,omitempty"`
	// Deleted are the IDs of what decom itself asked to have removed.
	Deleted []string `json:"deleted,omitempty"`
	// Forced marks a drain that a timeout or an operator ended before it was complete. Abandoned then names the Pods
	// that end with the VM, as far as they could be listed.
	Forced    bool     `json:"forced,omitempty"`
	Abandoned []string `json:"abandoned,omitempty"`
	// Blocker is set while the step is blocked.
	Blocker *Blocker `json:"blocker,omitempty"`
	// Parked is set while the step has waited for so long that it looks again only now and then.
	Parked bool `json:"parked,omitempty"`
	// WasBlockedBy keeps past blockers, since Temporal forgets heartbeats.
	WasBlockedBy []string `json:"wasBlockedBy,omitempty"`
	// Blockages are the step's latest blockers with their times, oldest first. An older run's report has none.
	Blockages []Blockage `json:"blockages,omitempty"`
	Started   time.Time  `json:"started,omitzero"`
	Finished  time.Time  `json:"finished,omitzero"`
}

// Blockage is one unbroken time for which a step was blocked for one reason.
type Blockage struct {
	Reason Reason    `json:"reason"`
	What   string    `json:"what"`
	From   time.Time `json:"from"`
	// Until is zero while the step is still blocked.
	Until time.Time `json:"until,omitzero"`
}

// Did is the outcome of a step whose work is done.
func Did(actor Actor, summary string) Outcome {
	return Outcome{State: Done, Actor: actor, Summary: summary}
}

// Skip is the outcome of a step that does not apply.
func Skip(reason string) Outcome { return Outcome{State: Skipped, Summary: reason} }

// Leave is the outcome of a step that ends although the resources with these IDs remain.
func Leave(reason string, ids ...string) Outcome {
	return Outcome{State: LeftOver, Summary: fmt.Sprintf("%s: %s", reason, Some(ids)), Leftovers: ids}
}
