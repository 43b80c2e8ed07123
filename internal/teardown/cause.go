package teardown

import "cmp"

// The annotations in which people say why a machine goes. The first wins.
const (
	ReasonAnnotation      = "decom.dev/reason"
	ChangeCauseAnnotation = "kubernetes.io/change-cause"
)

// CauseKind says what asked for a run.
type CauseKind string

// Receipts store these values.
const (
	// ByRollout and ByScaleDown mean that the Machine's owner had more machines than it wanted. In a rollout, this one
	// no longer matched the owner's template.
	ByRollout     CauseKind = "rollout"
	ByScaleDown   CauseKind = "scale-down"
	ByHealthCheck CauseKind = "health-check"
	ByMaintenance CauseKind = "maintenance"
	// ByOwnerDeletion and ByClusterDeletion mean that the Machine goes with its owner, or with its whole cluster.
	ByOwnerDeletion   CauseKind = "owner-deletion"
	ByClusterDeletion CauseKind = "cluster-deletion"
	// ByDirectDeletion means that none of the others applies. Kubernetes does not record who asked.
	ByDirectDeletion CauseKind = "direct-deletion"
	// ByUnknown means that decom could not read the Machine, or its owner.
	ByUnknown CauseKind = "unknown"
)

// RunCause is why a machine is taken out of service or rebooted, as Kubernetes showed it when the run began.
type RunCause struct {
	Kind CauseKind `json:"kind"`
	// Trigger is the request that this explains. A deletion that takes a run over gets a cause of its own.
	Trigger Trigger `json:"trigger,omitempty"`
	// Owner is the kind and name of the object that people edit to change the Machine.
	Owner       string `json:"owner,omitempty"`
	Maintenance string `json:"maintenance,omitempty"`
	// Condition is the health check's verdict on a Machine that has failed it, whatever the Kind.
	Condition Condition `json:"condition,omitzero"`
	// Reason is a person's own text, and ReasonFrom is the kind and name of the object that had it.
	Reason     string `json:"reason,omitempty"`
	ReasonFrom string `json:"reasonFrom,omitempty"`
}

// Condition is one of a Machine's status conditions.
type Condition struct {
	Type    string `json:"type"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// String words the cause for a person.
func (c RunCause) String() string {
	text := string(cmp.Or(c.Kind, ByUnknown))
	switch {
	case c.Kind == ByMaintenance:
		text = "Maintenance " + c.Maintenance
	case c.Kind == ByHealthCheck && c.Condition != Condition{}:
		text += " (" + cmp.Or(c.Condition.Message, c.Condition.Reason) + ")"
	case c.Kind == ByRollout || c.Kind == ByScaleDown || c.Kind == ByOwnerDeletion:
		text += " of " + c.Owner
	}
	if c.Reason != "" {
		text += ": " + c.Reason
	}
	return text
}

// ReasonIn returns the reason that an object's annotations give, or "".
func ReasonIn(annotations map[string]string) string {
	return Clip(cmp.Or(OneLine(annotations[ReasonAnnotation]), OneLine(annotations[ChangeCauseAnnotation])), longestWhy)
}

// OwnerState is what a Machine's owner shows of why it might have deleted that.
type OwnerState struct {
	// Deleting is also set for an owner that is gone.
	Deleting bool
	// Surplus means that the owner has more Machines than it wants, those that are deleting included.
	Surplus bool
	// Superseded means that a rollout is replacing the Machine.
	Superseded bool
	// Reason is from the annotations of the Machine's TopOwner.
	Reason string
}

// FindCause explains a trigger from a reading of the Machine. earlier is the cause of the run so far. readOwner is called
// only if the answer depends on the owner, and returns nil if that cannot be read.
func FindCause(m Machine, trigger Trigger, earlier RunCause, readOwner func() *OwnerState) RunCause {
	cause := RunCause{Kind: ByDirectDeletion, Trigger: trigger, Owner: m.TopOwner, Condition: m.Health.Verdict}
	cause.give(m.Reason, "Machine "+m.Target.Name)
	switch {
	case trigger.Planned():
		cause.Kind, cause.Maintenance = ByMaintenance, cmp.Or(m.Assignment.Name, m.Record.Maintenance.Name)
		cause.give(m.Assignment.Reason, "Maintenance "+cause.Maintenance)
	case trigger == Remediation:
		cause.Kind = ByHealthCheck
	case trigger == InfraDeletion:
		// An owner deletes the Machine, and never only its InfraMachine.
	case earlier.Trigger == Replacement && m.Record.Maintenance.Result == "":
		earlier.Trigger = trigger
		return earlier
	case m.Record.Remediation.HandedOver || m.Health.CheckFailed && (m.Health.OwnerAsked || m.Health.Policy.DeleteOwnerless && m.TopOwner == ""):
		cause.Kind, cause.Condition = ByHealthCheck, cmp.Or(cause.Condition, earlier.Condition)
	case m.Cluster.Deleting:
		cause.Kind = ByClusterDeletion
	case m.TopOwner != "":
		cause.askOwner(readOwner())
	}
	return cause
}

func (c *RunCause) askOwner(owner *OwnerState) {
	switch {
	case owner == nil:
		c.Kind = ByUnknown
		return
	case owner.Deleting:
		c.Kind = ByOwnerDeletion
	case !owner.Surplus:
		// The owner's reason is about some other change.
		return
	case owner.Superseded:
		c.Kind = ByRollout
	default:
		c.Kind = ByScaleDown
	}
	c.give(owner.Reason, c.Owner)
}

// give keeps a reason that is there already, since the Machine's own comes first.
func (c *RunCause) give(reason, from string) {
	if c.Reason == "" && reason != "" {
		c.Reason, c.ReasonFrom = reason, from
	}
}
