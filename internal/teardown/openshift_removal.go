package teardown

import (
	"fmt"
	"slices"
)

// ControlPlaneNode is a control-plane Node. The zero value is one that does not exist.
type ControlPlaneNode struct {
	Name            string
	Ready, Cordoned bool
}

// OpenShiftRemoval is the state of a deleting control-plane Machine on OpenShift, where the etcd operator removes the
// member.
type OpenShiftRemoval struct {
	Machine    Machine
	Membership Membership
	// Member is set only if Listed is.
	Member Member
	Listed bool
	// VM is empty if the cloud was not asked, or did not answer.
	VM   Power
	Node ControlPlaneNode
	// Cordoned names the cordoned control-plane Nodes, whether or not they still have a Machine.
	Cordoned []string
}

// VMOut reports whether the cloud shows that the VM serves nothing, and has no connections to finish.
func (r OpenShiftRemoval) VMOut() bool { return r.VM.Down() || r.VM == PowerEnding }

// down reports whether the member has failed. A member that a rollout restarts, or that waits for an election, has not:
// the API server on its machine goes on serving.
func (r OpenShiftRemoval) down() bool {
	passing := r.Machine.OpenShift.Operator.RollingOut || r.Member.Health == Unhealthy
	return r.Member.Health != Healthy && (!passing || !r.Node.Ready || r.VMOut())
}

// MayDetach returns nil when the machine is to leave its load balancers: its member is down or has left etcd, its VM is
// about to be terminated and no hook can delay that, or its replacement votes.
func (r OpenShiftRemoval) MayDetach() error {
	m := r.Machine
	if !r.Listed || r.down() || m.OpenShift.LetGo || m.Escaped() && (m.Holds.Drained || m.NoOpenShiftDrain() != "") {
		return nil
	}
	// When several Machines are deleting, the operator picks which member goes first, and its choice shows only when it
	// removes that member.
	alone := !slices.ContainsFunc(m.Peers, func(p Peer) bool { return p.Deleting() && !p.Served })
	if size := m.OpenShift.Operator.Size; alone && size > 0 && len(count(r.Membership, r.Member.ID, nil).healthy) >= size {
		return nil
	}
	return r.Left()
}

// Left returns nil when the member is out of etcd. Otherwise it returns what the member's removal waits for.
func (r OpenShiftRemoval) Left() error {
	m, operator := r.Machine, r.Machine.OpenShift.Operator
	byHand := "remove the member with etcdctl once it is safe to"
	switch idle := operator.Idle(r.Membership); {
	case !r.Listed:
		return nil
	case idle != "":
		return Block(ReasonEtcdOperator, fmt.Sprintf("the etcd operator does not remove member %s, since %s", r.Member.ID, idle),
			"let that change, or "+byHand)
	case r.Node.Name == "" && r.Member.Health != Healthy && !r.Member.Learner && m.Mode == ModeEnforce:
		return &Waiting{For: fmt.Sprintf("the sweep to remove etcd member %s, which is down and has no Node", r.Member.ID),
			Fix: "see why it keeps the member in `oc get events -n " + m.Target.Namespace + "`, and check that the starter runs"}
	case m.Deleting() && m.OpenShift.OperatorHook == "":
		return Block(ReasonEtcdOperator,
			fmt.Sprintf("the etcd operator does not remove member %s, since its preDrain hook is not on the Machine", r.Member.ID),
			byHand+". If this machine is dead, delete its Node, and decom's sweep removes the member")
	}
	if !r.Member.Learner {
		if err := r.mayScaleDown(); err != nil {
			return err
		}
	}
	if err := operator.unsettled(r.Membership); err != nil {
		return err
	}
	return AwaitEtcdOperator("remove member " + r.Member.ID)
}

// AwaitEtcdOperator returns the wait for work that the operator's own rules allow.
func AwaitEtcdOperator(work string) error {
	return &Waiting{For: "the etcd operator to " + work, Fix: "see why in `oc describe clusteroperator etcd` and in the operator's log"}
}

// mayScaleDown applies the etcd operator's rules for removing a voter.
func (r OpenShiftRemoval) mayScaleDown() error {
	size, peers := r.Machine.OpenShift.Operator.Size, r.Machine.Peers
	t, leaving := count(r.Membership, r.Member.ID, nil), Leaving(r.Membership, peers)
	healthy := r.Member.Health == Healthy
	switch {
	case size == 0:
		return Block(ReasonEtcdOperator, "the etcd operator does not know how many voters etcd should have",
			"restore controlPlane.replicas in spec.observedConfig of Etcd cluster")
	case healthy && slices.ContainsFunc(t.down, func(down Member) bool { return slices.Contains(leaving, down.ID) }):
		return Block(ReasonSlot, "an unhealthy member goes first, since its Machine is being deleted too: "+someMembers(t.down),
			fmt.Sprintf("wait for it; `decom status -n %s` shows how far it is", r.Machine.Target.Namespace))
	case len(t.down) > 0 && (healthy || len(t.healthy) < Quorum(size)):
		return Block(ReasonQuorum, fmt.Sprintf("the etcd operator neither adds a member nor removes this one while %s is not healthy", someMembers(t.down)),
			mendMember)
	case t.voters < size || healthy && t.voters == size:
		return r.noReplacement(t.voters)
	}
	return nil
}

func (r OpenShiftRemoval) noReplacement(voters int) error {
	what := fmt.Sprintf("the etcd operator keeps member %s until a replacement votes: etcd has %s, and should have %d",
		r.Member.ID, Count(voters, "voter"), r.Machine.OpenShift.Operator.Size)
	var joining, alsoLeaving []string
	for _, peer := range r.Machine.Peers {
		votes := slices.ContainsFunc(r.Membership.Members, func(m Member) bool { return !m.Learner && peer.Claims(m) })
		switch {
		case !peer.Deleting() && !votes:
			joining = append(joining, peer.Name)
		case peer.Deleting() && votes:
			alsoLeaving = append(alsoLeaving, peer.Name)
		}
	}
	if len(alsoLeaving) > 0 {
		what += "; also being deleted: " + Some(alsoLeaving)
	}
	if len(joining) > 0 {
		return Block(ReasonEtcdOperator, what+"; not voting yet: "+Some(joining), "wait; if it lasts, look at that Machine and its etcd Pod")
	}
	return Block(ReasonEtcdOperator, what, "create a control-plane Machine, or let the ControlPlaneMachineSet do so")
}

// NeedsSlot reports whether taking the machine down now disrupts the control plane. It is false while the member is
// listed, because the operator may wait for another machine to go before it removes this member, and that machine needs
// the slot. A dead machine needs no slot either, since it may be what blocks the others.
func (r OpenShiftRemoval) NeedsSlot() bool {
	return !r.Listed && r.Node.Ready && !r.VMOut() && !r.Machine.Unordered()
}

// DrainTurn returns nil unless the native controller would delay this drain until another Node's has ended. A run that
// kept the slot meanwhile could deadlock with the run of that other Node, which needs the slot.
func (r OpenShiftRemoval) DrainTurn() error {
	if m := r.Machine; len(r.Cordoned) == 0 || r.Node.Cordoned || m.Holds.Drained || m.NoOpenShiftDrain() != "" {
		return nil
	}
	return Block(ReasonSlot, fmt.Sprintf("control-plane Node %s is cordoned, and the Machine API drains only one at a time", Some(r.Cordoned)),
		"wait until that Node is gone or back in service, or uncordon it")
}
