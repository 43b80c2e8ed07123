package teardown

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// NoWayToEtcd wraps the blocker of a cluster that lacks the Pods or the certificate through which decom reaches etcd. A
// read that has failed is never one.
type NoWayToEtcd struct{ Err error }

func (e *NoWayToEtcd) Error() string { return e.Err.Error() }
func (e *NoWayToEtcd) Unwrap() error { return e.Err }

// EtcdLeftToOwner says why etcd is left to the control plane's controller, or returns "". reached is the result of an
// attempt to reach etcd, or nil before any. Under kubeadm etcd is always within reach, so a missing way is a fault.
func (c Cluster) EtcdLeftToOwner(reached error) string {
	switch {
	case c.Owner().Etcd.Pods == "":
		return "decom has no way to its etcd"
	case c.Hosted:
		return "decom has no way to the etcd of machines that have no Node"
	case !c.IsKubeadm() && errors.As(reached, new(*NoWayToEtcd)):
		return "decom has no way to its etcd, since " + Cause(reached)
	}
	return ""
}

// OwnedEtcd is what Nodes show of an etcd that is left to the control plane's controller. Each control-plane Machine that
// has had a Node stands for a voter, which counts as healthy while its API server serves.
type OwnedEtcd struct {
	Machine Machine
	// Why is the result of EtcdLeftToOwner.
	Why string
	// Votes is false for a machine that never got a Node or whose VM is down, since its end costs no vote.
	Votes    bool
	NodeGone bool
	// Serving names the control-plane Machines whose API server serves, this one included.
	Serving []string
}

// NeedsGuard reports whether a wait can keep the Machine's vote in etcd.
func (e OwnedEtcd) NeedsGuard() bool {
	return e.Votes && e.Machine.Cluster.Owner().Removes != OnDeletion
}

// GuardRemoval is GuardRemoval, as far as Nodes can tell.
func (e OwnedEtcd) GuardRemoval() error { return e.guard("removing this one", !e.leavesBeforeVM()) }

// leavesBeforeVM reports whether there is a sign that the owner takes the member out before the VM ends. An RKE2 whose
// etcd is out of reach is a legacy one, which lifts its hook and removes nothing.
func (e OwnedEtcd) leavesBeforeVM() bool {
	m := e.Machine
	return e.NodeGone || m.OwnerWill(OnceDrained) || m.Cluster.Owner().Removes == Unknown && len(m.Holds.OthersTerminate) > 0
}

// Turn returns nil if no other deletion comes first. A machine that does not serve does not wait, since an earlier
// deletion may be waiting for it to go.
func (e OwnedEtcd) Turn(now time.Time) error {
	if !slices.Contains(e.Serving, e.Machine.Target.Name) {
		return nil
	}
	return Turn(e.Machine, now)
}

// GuardReboot is GuardReboot, as far as Nodes can tell.
func (e OwnedEtcd) GuardReboot() error { return e.guard("rebooting this one", true) }

func (e OwnedEtcd) guard(action string, memberStays bool) error {
	owner := e.Machine.Cluster.Owner()
	var healthy, down []string
	for _, peer := range e.Machine.Peers {
		switch {
		// A peer without a Node may have joined already, and keeps Talos from removing the members of Machines that are gone.
		case peer.NodeName == "" && !memberStays, peer.Served, peer.Deleting() && owner.Removes == OnDeletion:
		case slices.Contains(e.Serving, peer.Name) && !peer.LosingVM:
			healthy = append(healthy, peer.Name)
		default:
			down = append(down, peer.Name)
		}
	}
	voters := 1 + len(healthy) + len(down)
	needed := Quorum(voters - 1)
	if memberStays {
		needed = Quorum(voters)
	}
	if !e.Votes || len(healthy) >= needed {
		return nil
	}
	what := fmt.Sprintf("etcd is left to the %s, and by its Nodes has %s; %s needs %d of the others serving, and has %d",
		owner.Kind, Count(voters, "voter"), action, needed, len(healthy))
	fix := "add a control-plane machine"
	if len(down) > 0 {
		what, fix = what+"; not serving: "+Some(down), "bring that machine back"
	}
	return Block(ReasonQuorum, what, fix+"; if you have checked etcd yourself, "+ReleaseHint(e.Machine.Target))
}
