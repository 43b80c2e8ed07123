package teardown

import (
	"fmt"
	"time"
)

// ReasonStalled is a native controller that does not get on with a deletion which only it can carry out.
const ReasonStalled Reason = "Stalled"

// Stage is the work that a native controller has yet to do in a deletion.
type Stage int

// The stages, in order. From DeletingNode on, the controller takes the VM for gone.
const (
	NotBegun Stage = iota
	FindingNode
	DrainingNode
	DetachingVolumes
	DeletingVM
	DeletingNode
	LettingGo
)

// GardenerState is how far a native controller that decom cannot hold has come.
type GardenerState struct {
	Stage Stage
	// Holds means that the controller's own finalizer is on the Machine.
	Holds bool
	// Failure is the controller's own account of a stage that has failed, and that it will try again.
	Failure string
	// Updated is when the controller last reported.
	Updated time.Time
}

const (
	// startTimeout is how long the controller may take to begin before a person should look.
	startTimeout = 10 * time.Minute
	// These bound the time for which decom's finalizer alone keeps a Machine, and with it the Namespace.
	cleanUpTimeout       = 24 * time.Hour
	endingCleanUpTimeout = 10 * time.Minute
	// leastEffort is what a step gets even so, as after a long outage of decom's.
	leastEffort = 5 * time.Minute
)

// Abandoned reports whether the Machine was taken from its controller before that had ended the VM. This is how
// a control plane is moved, so the VM must live on.
func (m Machine) Abandoned() bool {
	return m.Target.API == Gardener && m.Deleting() && !m.Gardener.Holds && m.Gardener.Stage < DeletingNode
}

// AwaitController returns nil once the native controller has reached a stage, and otherwise a Stop, a Blocker or
// a Waiting. A Machine that is gone passes.
func (m Machine) AwaitController(stage Stage, now time.Time) error {
	f := m.Gardener
	switch {
	case m.Gone:
		return nil
	case !m.Deleting():
		return &Stop{Why: "the Machine is not deleting"}
	case m.Abandoned():
		return &Stop{Why: "the machine controller's finalizer was removed before it had deleted the VM, " +
			"as when a control plane is moved, so decom leaves the cloud alone"}
	case f.Stage >= stage:
		return nil
	case f.Failure != "" && f.Stage == DrainingNode:
		return Block(ReasonEviction, "the machine controller cannot drain the Node: "+f.Failure,
			"give the disruption budget room, or wait for the Machine's drainTimeout")
	case f.Failure != "":
		return Block(ReasonStalled, fmt.Sprintf("the machine controller fails to %s: %s", f.Stage.work(), f.Failure),
			"remove that cause; the controller tries again by itself")
	case f.Stage == NotBegun && now.Sub(m.DeletedAt) > startTimeout:
		return Block(ReasonStalled, "the machine controller has not begun to delete the Machine",
			"check that it runs for namespace "+m.Target.Namespace+", and read its log")
	}
	return Wait("the machine controller to %s", f.Stage.work())
}

func (s Stage) work() string {
	switch s {
	case NotBegun:
		return "begin the deletion"
	case FindingNode:
		return "look up the VM"
	case DrainingNode:
		return "drain the Node"
	case DetachingVolumes:
		return "detach the volumes"
	case DeletingVM:
		return "delete the VM"
	default:
		return "delete the Node"
	}
}

// ProviderFails reports whether the controller is stuck at a stage that calls the cloud's provider.
func (f GardenerState) ProviderFails() bool {
	return f.Failure != "" && (f.Stage == FindingNode || f.Stage == DeletingVM)
}

// CleanUpTimedOut reports whether a step that has been tried for so long must end with what is left. While the
// controller holds the Machine too, giving up would free nothing.
func (m Machine) CleanUpTimedOut(tried time.Duration, now time.Time) bool {
	limit, since := cleanUpTimeout, m.Gardener.Updated
	if m.Cluster.Deleting {
		limit = endingCleanUpTimeout
	}
	if since.Before(m.DeletedAt) {
		since = m.DeletedAt
	}
	return !m.Gardener.Holds && tried >= leastEffort && (m.Gone || now.Sub(since) >= limit)
}
