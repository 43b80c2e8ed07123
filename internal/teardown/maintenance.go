package teardown

import "time"

// Coordinate is the one activity of a Maintenance's own workflow.
const Coordinate = "coordinate"

// MaintenanceRef names the Maintenance that a workflow serves. It is a pointer, and never authority.
type MaintenanceRef struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
	// Cluster says where to look for marks if the object is removed by force.
	Cluster      string       `json:"cluster"`
	Installation Installation `json:"installation,omitzero"`
}

func (r MaintenanceRef) String() string { return r.Namespace + "/" + r.Name }

// WorkflowID is the same for every run of a Maintenance, so that at most one is open.
func (r MaintenanceRef) WorkflowID() string {
	return "maintenance:" + r.Namespace + ":" + r.Name + ":" + r.UID
}

// MaintenanceProgress sums up a Maintenance's status.
type MaintenanceProgress struct {
	Phase   string `json:"phase,omitempty"`
	Message string `json:"message,omitempty"`
	Total   int    `json:"total"`
	Done    int    `json:"done"`
	Skipped int    `json:"skipped,omitempty"`
	Failed  int    `json:"failed,omitempty"`
}

// Differs ignores the message, which changes too often to be worth an event in a history.
func (p MaintenanceProgress) Differs(other MaintenanceProgress) bool {
	p.Message = other.Message
	return p != other
}

// CoordinateInput is what the activity Coordinate is given.
type CoordinateInput struct {
	MaintenanceRef
	// Shown is what the workflow shows now. The activity ends when that is out of date.
	Shown MaintenanceProgress `json:"shown,omitzero"`
}

// CoordinateResult tells a Maintenance's workflow what to do next.
type CoordinateResult struct {
	Progress MaintenanceProgress `json:"progress"`
	// Start are the runs that begun machines lack.
	Start []Opening `json:"start,omitempty"`
	// Rest is how long there is nothing to do, unless the object changes.
	Rest  time.Duration `json:"rest,omitempty"`
	Ended bool          `json:"ended,omitempty"`
}
