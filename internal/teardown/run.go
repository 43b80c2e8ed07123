package teardown

import (
	"slices"
	"strings"
)

// Target names the Machine of a run. The UID keeps a run away from a later Machine of the same name.
type Target struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
	Cluster   string `json:"cluster"`
	// API is the machine API that the Machine belongs to.
	API MachineAPI `json:"api,omitempty"`
}

func (t Target) String() string { return t.Namespace + "/" + t.Name }

// WorkflowID is the same for every run of a Machine, so that at most one is open.
func (t Target) WorkflowID() string { return WorkflowIDPrefix(t.Namespace, t.Name) + t.UID }

// WorkflowIDPrefix starts the workflow ID of every Machine under the given namespace and name.
// With fewer parts it matches more.
func WorkflowIDPrefix(parts ...string) string {
	return strings.Join(append([]string{"machine"}, parts...), ":") + ":"
}

// Trigger is the request in Kubernetes that a run serves.
type Trigger string

// InfraDeletion is the deletion of an InfraMachine whose Machine lives on. PlannedReboot and Replacement are what a
// Maintenance asks for.
const (
	Deletion      Trigger = "deletion"
	InfraDeletion Trigger = "infra-deletion"
	Remediation   Trigger = "remediation"
	PlannedReboot Trigger = "planned-reboot"
	Replacement   Trigger = "replacement"
)

// Known reports whether this decom has a run for the trigger.
func (t Trigger) Known() bool { return t == Deletion || t == InfraDeletion || t.OfLiveMachine() }

// Planned reports whether the trigger is a Maintenance's.
func (t Trigger) Planned() bool { return t == PlannedReboot || t == Replacement }

// OfLiveMachine reports whether the trigger's run may leave the machine in service. A deletion takes such a run over.
func (t Trigger) OfLiveMachine() bool { return t == Remediation || t.Planned() }

// Reboots reports whether the trigger's run may restart the VM.
func (t Trigger) Reboots() bool { return t == Remediation || t == PlannedReboot }

// Request starts a run.
type Request struct {
	Machine Target  `json:"machine"`
	Trigger Trigger `json:"trigger"`
	// Maintenance names the object in the Machine's namespace in which a planned run looks for its request.
	Maintenance string `json:"maintenance,omitempty"`
	// Installation is the one whose workers may act. A run that names none is any worker's.
	Installation Installation `json:"installation,omitzero"`
}

// StepInput is what every activity is given.
type StepInput struct {
	Request
	// Inventory is used only by a run that has no Authority. It then says where to look, and never what to change.
	Inventory Inventory `json:"inventory,omitzero"`
	// VM is what destroy-vm saw last.
	VM Power `json:"vm,omitempty"`
	// Completed tells Finish that the trigger was served.
	Completed bool `json:"completed,omitempty"`
	// Intervention is a skip or an approval to carry out instead of the step. The step checks it against Kubernetes
	// first, since anybody with write access to Temporal can send one.
	Intervention *Intervention `json:"order,omitempty"`
	// Pause is set while an operator's pause lasts.
	Pause *Intervention `json:"pause,omitempty"`
	// Skipped are the earlier steps that an operator has skipped.
	Skipped []Step `json:"skipped,omitempty"`
	// Progress is how far the step had come when an intervention interrupted it.
	Progress Progress `json:"progress,omitzero"`
	// MayPark says that the workflow retries the activity without limit, and keeps the progress of one that is parked.
	MayPark bool `json:"mayPark,omitempty"`
	// LookAhead asks for the result's Ahead.
	LookAhead bool `json:"lookAhead,omitempty"`
	// Custom is set for the activity of that name, and Receipt for Finish.
	Custom  CustomInput `json:"custom,omitzero"`
	Receipt *Receipt    `json:"receipt,omitempty"`
}

// StepResult is what every activity returns.
type StepResult struct {
	Outcome   Outcome   `json:"outcome,omitzero"`
	Inventory Inventory `json:"inventory,omitzero"`
	VM        Power     `json:"vm,omitempty"`
	// Stop says that the run may not go on; the outcome gives the reason.
	Stop bool `json:"stop,omitempty"`
	// Takeover says that the Machine of a remediation or of a planned run is deleting now.
	Takeover bool `json:"takeover,omitempty"`
	// Unfinished is set instead of an outcome when an intervention interrupted the step. The next activity resumes from
	// this progress.
	Unfinished *Progress `json:"unfinished,omitempty"`
	// Child, which comes with Unfinished, is a workflow to start before the step goes on.
	Child *Child `json:"child,omitempty"`
	// Refused is why the input's intervention was not carried out.
	Refused string `json:"refused,omitempty"`
	// Ahead are the outcomes of the next steps, which had nothing to change or to wait for, and so need no activity.
	Ahead []Outcome `json:"ahead,omitempty"`
}

// Report is the state of a run: its result, and its memo while it is open.
type Report struct {
	Request
	Steps []Outcome `json:"steps"`
	// Stopped is why the run ended early.
	Stopped string `json:"stopped,omitempty"`
	// Observed marks a run that changed nothing: its steps say what they would have done.
	Observed bool `json:"observed,omitempty"`
	// Paused is set while an operator's pause lasts.
	Paused bool `json:"paused,omitempty"`
	// Interventions are what operators asked of the run, oldest first.
	Interventions []Intervention `json:"interventions,omitempty"`
	// Receipt is set once the last step has ended.
	Receipt *Receipt `json:"receipt,omitempty"`
}

// ReportMemo is the memo key under which a run publishes its Report, so that reading it needs no worker.
const ReportMemo = "report"

// Watched returns the report of an observed run, which names nobody as having done a step.
func (r Report) Watched() Report {
	r.Steps = slices.Clone(r.Steps)
	for i := range r.Steps {
		r.Steps[i].Actor = ""
	}
	return r
}

// The search attributes of a run. BlockedAttribute is a Bool, and the others are Keywords.
const (
	ClusterAttribute = "DecomCluster"
	MachineAttribute = "DecomMachine"
	RoleAttribute    = "DecomRole"
	StepAttribute    = "DecomStep"
	BlockedAttribute = "DecomBlocked"
)

// NoStep is the value of StepAttribute before a run's first step and after its last.
const NoStep = "none"

// NewReport returns the report of a run that has not begun.
func NewReport(request Request) Report {
	report := Report{Request: request}
	report.Plan(StepsOf(request.Trigger))
	return report
}

// Plan replaces the steps that have not begun.
func (r *Report) Plan(steps []Step) {
	r.Steps = slices.DeleteFunc(r.Steps, func(o Outcome) bool { return o.State == Pending })
	for _, step := range steps {
		r.Steps = append(r.Steps, Outcome{Step: step, State: Pending})
	}
}

// Outcome returns the latest entry for a step, or nil.
func (r *Report) Outcome(step Step) *Outcome {
	for i := len(r.Steps) - 1; i >= 0; i-- {
		if r.Steps[i].Step == step {
			return &r.Steps[i]
		}
	}
	return nil
}

// These are the types of the failures with which a step has Temporal start it again, though nothing is wrong.
const (
	// Parked has waited for long, and makes one pass in each attempt. The failure's details are a Progress that says
	// for what.
	Parked = "Parked"
	// Queued waits its turn, under a worker of an earlier version.
	Queued = "Queued"
	// WorkerStopping goes on with another worker.
	WorkerStopping = "WorkerStopping"
	// Interrupted has lost its context, as to an intervention.
	Interrupted = "Interrupted"
	// OtherInstallation has reached a worker of another installation.
	OtherInstallation = "OtherInstallation"
)

// Leftovers returns the IDs of all that the run left behind.
func (r Report) Leftovers() []string {
	var ids []string
	for _, step := range r.Steps {
		ids = append(ids, step.Leftovers...)
	}
	return ids
}
