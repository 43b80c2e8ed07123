package teardown

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Notify is the workflow that carries one notification to every receiver, and Deliver is its activity.
const (
	Notify  = "Notify"
	Deliver = "deliver"
)

// Event is what a notification tells of.
type Event string

// A run ends with either EventLeftOver or EventFinished.
const (
	EventBlocked       Event = "blocked"
	EventNeedsApproval Event = "needs-approval"
	EventLeftOver      Event = "left-over"
	EventFinished      Event = "finished"
)

// Events returns every event.
func Events() []Event { return []Event{EventBlocked, EventNeedsApproval, EventLeftOver, EventFinished} }

// Notification is one message about a run. It has a Blocker and its Step, or a Receipt.
type Notification struct {
	Version int `json:"version"`
	// ID is the same for every delivery of the message.
	ID      string      `json:"id"`
	Event   Event       `json:"event"`
	Time    time.Time   `json:"time"`
	Machine Description `json:"machine"`
	Cause   RunCause    `json:"cause"`
	// Command is the one to run next.
	Command    string `json:"command"`
	WorkflowID string `json:"workflowID"`
	RunID      string `json:"runID"`
	// Link leads to the run in the Temporal UI.
	Link    string   `json:"link,omitempty"`
	Step    Step     `json:"step,omitempty"`
	Blocker *Blocker `json:"blocker,omitempty"`
	Receipt *Receipt `json:"receipt,omitempty"`
}

// NotifyOfBlocker has one ID for each step and reason in a run, so that a blocker which flaps is told once.
func NotifyOfBlocker(machine Target, runID string, known Inventory, step Step, blocker Blocker, now time.Time) Notification {
	n := Notification{
		Version: DocumentVersion, ID: notificationID(runID, string(step), string(blocker.Reason)), Event: EventBlocked, Time: now.UTC(),
		Machine: known.Describe(machine), Cause: known.KnownCause(), Command: machine.Command("status"),
		WorkflowID: machine.WorkflowID(), RunID: runID, Step: step, Blocker: &blocker,
	}
	if blocker.Reason == ReasonApproval {
		n.Event, n.Command = EventNeedsApproval, machine.Command(ActionApprove)
	}
	return n
}

// NotifyOfEnd returns the notification that carries a receipt.
func NotifyOfEnd(receipt Receipt) Notification {
	n := Notification{
		Version: DocumentVersion, ID: notificationID(receipt.RunID), Event: EventFinished, Time: receipt.Finished,
		Machine: receipt.Machine, Cause: receipt.Cause, Command: receipt.Machine.Command("history"),
		WorkflowID: receipt.WorkflowID, RunID: receipt.RunID, Receipt: &receipt,
	}
	if len(receipt.Leftovers) > 0 {
		n.Event = EventLeftOver
	}
	return n
}

func notificationID(parts ...string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(strings.Join(parts, " "))))
}

// Dispatch is the input of the workflow Notify.
type Dispatch struct {
	Notification Notification `json:"notification"`
	// Receivers are names of Secrets. A worker delivers only to those in its own configuration.
	Receivers    []string     `json:"receivers"`
	Installation Installation `json:"installation,omitzero"`
}

// WorkflowID lets Temporal refuse a message that it has already.
func (d Dispatch) WorkflowID() string {
	m := d.Notification.Machine
	return strings.Join([]string{"notify", m.Namespace, m.Name, d.Notification.ID}, ":")
}

// Delivery is the input of the activity Deliver.
type Delivery struct {
	Notification Notification `json:"notification"`
	Receiver     string       `json:"receiver"`
	Installation Installation `json:"installation,omitzero"`
}

// Link returns the address of a run in the Temporal UI, or "" if the UI's is not set.
func Link(ui, namespace, workflowID, runID string) string {
	if ui == "" {
		return ""
	}
	return fmt.Sprintf("%s/namespaces/%s/workflows/%s/%s/history", strings.TrimRight(ui, "/"), url.PathEscape(namespace), url.PathEscape(workflowID), url.PathEscape(runID))
}

// Notices is what a step remembers in order to tell people of a blocker that lasts.
type Notices struct {
	// Stuck is since when the step has been blocked, with only short breaks and without getting any further. Affected is
	// the Progress's at that time.
	Stuck    time.Time `json:"stuck,omitzero"`
	Affected int       `json:"affected,omitempty"`
	// Sent spares Temporal the request for a notification that it has already.
	Sent []Reason `json:"sent,omitempty"`
}

// Following returns the notices after a look at the step's progress. patience is how long a step may be stuck untold.
func (n Notices) Following(p Progress, patience time.Duration, now time.Time) Notices {
	var freed time.Time
	if last := len(p.Blockages) - 1; last >= 0 {
		freed = p.Blockages[last].Until
	}
	switch {
	case p.Blocker == nil && now.Sub(freed) > patience, p.Blocker != nil && p.Blocker.Reason == ReasonPaused:
		n.Stuck = time.Time{}
	case p.Blocker != nil && (n.Stuck.IsZero() || n.Affected != p.Affected && !p.Arrivals.evictsInVain()):
		n.Stuck, n.Affected = now.UTC(), p.Affected
	}
	return n
}

// evictsInVain reports whether the drain has evicted Pods that came back, which is no progress.
func (a Arrivals) evictsInVain() bool { return len(a.Owners) > 0 }

// Due reports whether people are to be told of the blocker now. A pause is never told, since a person has set it.
func (n Notices) Due(blocker *Blocker, patience time.Duration, now time.Time) bool {
	if blocker == nil || n.Stuck.IsZero() || slices.Contains(n.Sent, blocker.Reason) {
		return false
	}
	return blocker.Reason == ReasonApproval || now.Sub(n.Stuck) >= patience
}
