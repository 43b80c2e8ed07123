package teardown

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// Point is a place in a removal at which a team's own steps run.
type Point string

// CustomSteps and records store these values.
const (
	BeforeDrain  Point = "BeforeDrain"
	AfterDrain   Point = "AfterDrain"
	AfterDestroy Point = "AfterDestroy"
)

// follows returns the step of decom's own after which the point comes. AfterDestroy comes last, so that a step which
// is stuck keeps no NIC, no etcd member and no other control plane waiting.
func (p Point) follows() Step {
	switch p {
	case BeforeDrain:
		return Reboot
	case AfterDrain:
		return Drain
	default:
		return PruneEtcd
	}
}

// ReasonCustomStep means that a team's own step has failed.
const ReasonCustomStep Reason = "CustomStep"

// Custom is the activity of every custom step. Such a step's own name is that of its CustomStep after customPrefix.
const Custom Step = "custom-step"

const customPrefix = "custom/"

// CustomStepNamed returns the step of the CustomStep that has this name.
func CustomStepNamed(name string) Step { return Step(customPrefix + name) }

// IsCustom reports whether the step is that of a CustomStep.
func (s Step) IsCustom() bool { return strings.HasPrefix(string(s), customPrefix) }

// Activity returns the name of the step's activity.
func (s Step) Activity() Step {
	if s.IsCustom() {
		return Custom
	}
	return s
}

// CustomStep is one entry in a run's list. What the step does is not stored: each pass reads that from Kubernetes, so
// that write access to Temporal cannot aim a worker at an address.
type CustomStep struct {
	Name string `json:"name"`
	When Point  `json:"when"`
	// JobNamespace is stored before the step's Job is created, so that the Job is found whatever becomes of the CustomStep.
	JobNamespace string `json:"jobNamespace,omitempty"`
	// Ended is the state in which the step has ended. A run that takes over from a lost one does not repeat it.
	Ended State `json:"ended,omitempty"`
}

// Step returns the name under which a run shows it.
func (c CustomStep) Step() Step { return CustomStepNamed(c.Name) }

// Key is the same for every call of the step for a Machine, in whichever run.
func (c CustomStep) Key(machine Target) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(machine.UID+"/"+c.Name)))
}

// CustomSteps are a run's, in the order of their names.
type CustomSteps []CustomStep

// At returns the steps of one point.
func (all CustomSteps) At(point Point) (steps []Step) {
	for _, custom := range all {
		if custom.When == point {
			steps = append(steps, custom.Step())
		}
	}
	return steps
}

// Find returns the entry of a step.
func (all CustomSteps) Find(step Step) (CustomStep, bool) {
	if i := slices.IndexFunc(all, func(c CustomStep) bool { return c.Step() == step }); i >= 0 {
		return all[i], true
	}
	return CustomStep{}, false
}

// With returns a copy in which the entry replaces that of its name.
func (all CustomSteps) With(entry CustomStep) CustomSteps {
	all = slices.Clone(all)
	for i := range all {
		if all[i].Name == entry.Name {
			all[i] = entry
		}
	}
	return all
}

// AddCustomSteps puts each step at its point in the report's latest removal.
func (r *Report) AddCustomSteps(all CustomSteps) {
	for _, custom := range slices.Backward(all) {
		for i := len(r.Steps) - 1; i >= 0; i-- {
			if r.Steps[i].Step == custom.When.follows() {
				r.Steps = slices.Insert(r.Steps, i+1, Outcome{Step: custom.Step(), State: Pending})
				break
			}
		}
	}
}

// CustomRequest is what a custom step of any kind is given.
type CustomRequest struct {
	Version int `json:"version"`
	// Step is the name of the CustomStep.
	Step           string      `json:"step"`
	When           Point       `json:"when"`
	IdempotencyKey string      `json:"idempotencyKey"`
	Machine        Description `json:"machine"`
	Cause          RunCause    `json:"cause"`
}

// Request returns what the step is told of a run's machine.
func (c CustomStep) Request(machine Target, known Inventory) CustomRequest {
	return CustomRequest{
		Version: DocumentVersion, Step: c.Name, When: c.When, IdempotencyKey: c.Key(machine), Machine: known.Describe(machine), Cause: known.KnownCause(),
	}
}

// CustomInput is what a workflow adds to the input of the activity Custom.
type CustomInput struct {
	Step Step `json:"step"`
	// Try names the latest retry that an operator asked for after the step had failed. A Job or a child workflow that has
	// failed is started again only for a new one.
	Try string `json:"try,omitempty"`
	// Child is nil until the workflow has started the step's child workflow in this try.
	Child *ChildState `json:"child,omitempty"`
}

// Child is a workflow that a step asks its own to start.
type Child struct {
	Type      string        `json:"type"`
	TaskQueue string        `json:"taskQueue"`
	Input     CustomRequest `json:"input"`
}

// WorkflowID does not begin like that of a Machine's run, so that no list of runs has it.
func (c Child) WorkflowID() string {
	m := c.Input.Machine
	return strings.Join([]string{string(Custom), m.Namespace, m.Name, m.UID, c.Input.Step}, ":")
}

// ChildState is how far a Child has come.
type ChildState struct {
	Type      string `json:"type"`
	TaskQueue string `json:"taskQueue"`
	Ended     bool   `json:"ended,omitempty"`
	// Failure is set if it has ended in any way but by completing.
	Failure string `json:"failure,omitempty"`
}

// CannotRun says why a custom step can never run on a machine API, or returns "".
func (api MachineAPI) CannotRun(point Point, isJob bool) string {
	switch {
	case api != Gardener:
		return ""
	case point != AfterDestroy:
		return "nothing can hold Gardener's machine controller at " + string(point)
	case isJob:
		return "decom has no access to a shoot, in which the Job would run"
	}
	return ""
}

// Passed says why it is too late for a point that comes before the VM's end, or returns "".
func (m Machine) Passed(point Point) string {
	excluded := m.Drain.SkipPods && (m.Drain.SkipVolumes || m.Target.API == OpenShift)
	switch {
	case m.Unordered() || m.Infra.Going() || !m.Holds.Terminate:
		return "nothing holds the VM any more"
	case point == BeforeDrain && !m.Holds.Drain && !excluded:
		return "nothing holds the drain any more"
	}
	return ""
}
