package teardown

import (
	"fmt"
	"slices"
)

// ReasonEtcdOperator is an operator that does not remove a member yet which only it may remove.
const ReasonEtcdOperator Reason = "EtcdOperator"

// OpenShiftState is the state of a native controller that waits at decom's hooks, and does the steps itself.
type OpenShiftState struct {
	// LetGo means that the controller's finalizer is off the deleting Machine, so that it does nothing more.
	LetGo bool
	// OperatorHook is the name of the etcd operator's hook, while that is among Holds.OthersDrain.
	OperatorHook string
	// Operator is read for a control plane, and for a Machine that is gone.
	Operator EtcdOperator
}

// Unordered reports whether decom's hooks have no say any more in when the VM ends.
func (m Machine) Unordered() bool { return m.Escaped() || m.OpenShift.LetGo }

// NoOpenShiftDrain says why the native controller does not drain, or returns "". It then ignores every pre-drain
// hook, the etcd operator's too.
func (m Machine) NoOpenShiftDrain() string {
	switch {
	case m.Gone:
		return "the Machine is gone"
	case m.Drain.SkipPods:
		return "the Machine's annotation excludes it from draining"
	case m.NodeName == "":
		return "the Machine never got a Node"
	case m.OpenShift.LetGo && !m.Holds.Drained:
		return "the Machine API has let go of the Machine"
	}
	return ""
}

// AwaitDrained returns nil once the native controller has nothing left to do before termination. It tells of a
// drain that fails only in its events, so one that is overdue counts as blocked.
func (m Machine) AwaitDrained(overdue bool) error {
	switch {
	case m.Holds.Drained || m.NoOpenShiftDrain() != "":
		return nil
	case len(m.Holds.OthersDrain) > 0:
		return foreignLifecycleHooks("preDrain", m.Holds.OthersDrain)
	case overdue:
		return Block(ReasonEviction, "the Machine API has not finished draining Node "+m.NodeName,
			fmt.Sprintf("`oc describe machine -n %s %s` shows why; give the disruption budget room, or delete the Pods that do not stop",
				m.Target.Namespace, m.Target.Name))
	}
	return Wait("the Machine API to drain Node %s", m.NodeName)
}

// AwaitRelease returns nil once nothing keeps the native controller from terminating the VM.
func (m Machine) AwaitRelease(drainOverdue bool) error {
	if err := m.AwaitDrained(drainOverdue); err != nil || len(m.Holds.OthersTerminate) == 0 {
		return err
	}
	return foreignLifecycleHooks("preTerminate", m.Holds.OthersTerminate)
}

func foreignLifecycleHooks(stage string, hooks []string) error {
	return Block(ReasonForeignHook, "another party holds the Machine with "+stage+" hook "+Some(hooks),
		"let the hook's owner finish, or remove it from spec.lifecycleHooks if that owner is gone")
}

// ControlPlaneNode is a control-plane Node. The zero value is one that does not exist.
type ControlPlaneNode struct {
	Name            string
	Ready, Cordoned bool
}

// OpenShiftRemoval is a control-plane Machine on its way out, whose member an EtcdOperator removes.
type OpenShiftRemoval struct {
	Machine    Machine
	Membership Membership
	// Member is set only if Listed is.
	Member Member
	Listed bool
	// VM is empty if the cloud was not asked, or did not answer.
	VM        Power
	Node      ControlPlaneNode
	PeerNodes []ControlPlaneNode
}

// VMOut reports whether the cloud shows that the VM serves nothing, and has no connections to finish.
func (e OpenShiftRemoval) VMOut() bool { return e.VM.Down() || e.VM == PowerEnding }

// down tells a member that has failed from one that a rollout restarts or that sits out an election: their API servers
// go on serving.
func (e OpenShiftRemoval) down() bool {
	passing := e.Machine.OpenShift.Operator.RollingOut || e.Member.Health == Unhealthy
	return e.Member.Health != Healthy && (!passing || !e.Node.Ready || e.VMOut())
}

// MayDetach returns nil when the machine is to leave its load balancers: its member is down or has left, its end is
// near and cannot be held, or its replacement votes.
func (e OpenShiftRemoval) MayDetach() error {
	m := e.Machine
	if !e.Listed || e.down() || m.OpenShift.LetGo || m.Escaped() && (m.Holds.Drained || m.NoOpenShiftDrain() != "") {
		return nil
	}
	// Among several, the operator picks who goes first, and only its removal shows whom it picked.
	alone := !slices.ContainsFunc(m.Peers, func(p Peer) bool { return p.Deleting() && !p.Served })
	if size := m.OpenShift.Operator.Size; alone && size > 0 && len(count(e.Membership, e.Member.ID, nil).healthy) >= size {
		return nil
	}
	return e.Left()
}

// Left returns nil when the member is out of etcd, and otherwise what its removal really waits for.
func (e OpenShiftRemoval) Left() error {
	m, operator := e.Machine, e.Machine.OpenShift.Operator
	byHand := "remove the member with etcdctl once it is safe to"
	switch idle := operator.Idle(e.Membership); {
	case !e.Listed:
		return nil
	case idle != "":
		return Block(ReasonEtcdOperator, fmt.Sprintf("the etcd operator does not remove member %s, since %s", e.Member.ID, idle),
			"let that change, or "+byHand)
	case e.Node.Name == "" && e.Member.Health != Healthy && !e.Member.Learner && m.Mode == ModeEnforce:
		return Wait("the sweep to remove etcd member %s, which is down and has no Node", e.Member.ID)
	case m.Deleting() && m.OpenShift.OperatorHook == "":
		return Block(ReasonEtcdOperator,
			fmt.Sprintf("the etcd operator does not remove member %s, since its preDrain hook is not on the Machine", e.Member.ID),
			byHand+". If this machine is dead, delete its Node, and decom's sweep removes the member")
	}
	if !e.Member.Learner {
		if err := e.mayScaleDown(); err != nil {
			return err
		}
	}
	if err := operator.unsettled(e.Membership); err != nil {
		return err
	}
	return Wait("the etcd operator to remove member %s", e.Member.ID)
}

// mayScaleDown follows the operator's rules for a voter.
func (e OpenShiftRemoval) mayScaleDown() error {
	size, peers := e.Machine.OpenShift.Operator.Size, e.Machine.Peers
	t, leaving := count(e.Membership, e.Member.ID, nil), Leaving(e.Membership, peers)
	healthy := e.Member.Health == Healthy
	switch {
	case size == 0:
		return Block(ReasonEtcdOperator, "the etcd operator does not know how many voters etcd should have",
			"restore controlPlane.replicas in spec.observedConfig of Etcd cluster")
	case healthy && slices.ContainsFunc(t.down, func(id string) bool { return slices.Contains(leaving, id) }):
		return Block(ReasonSlot, "an unhealthy member goes first, since its Machine is being deleted too: "+Some(t.down),
			fmt.Sprintf("wait for it; `decom status -n %s` shows how far it is", e.Machine.Target.Namespace))
	case len(t.down) > 0 && (healthy || len(t.healthy) < Quorum(size)):
		return Block(ReasonQuorum, fmt.Sprintf("the etcd operator neither adds a member nor removes this one while %s is not healthy", Some(t.down)),
			"bring the unhealthy member back, or delete its Machine")
	case t.voters < size || healthy && t.voters == size:
		return e.noReplacement(t.voters)
	}
	return nil
}

func (e OpenShiftRemoval) noReplacement(voters int) error {
	what := fmt.Sprintf("the etcd operator keeps member %s until a replacement votes: etcd has %s, and should have %d",
		e.Member.ID, Count(voters, "voter"), e.Machine.OpenShift.Operator.Size)
	var joining, alsoLeaving []string
	for _, peer := range e.Machine.Peers {
		votes := slices.ContainsFunc(e.Membership.Members, func(m Member) bool { return !m.Learner && peer.Claims(m) })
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
// listed: the operator's next removal can wait for another machine's end, so no run may hold the slot until then.
// A dead machine needs none either, since it may be what blocks the others.
func (e OpenShiftRemoval) NeedsSlot() bool {
	return !e.Listed && e.Node.Ready && !e.VMOut() && !e.Machine.Unordered()
}

// DrainTurn returns nil unless the native controller would hold this drain back for another Node's. A run that kept
// the slot meanwhile could wait for one that waits for the slot.
func (e OpenShiftRemoval) DrainTurn() error {
	if m := e.Machine; e.Node.Cordoned || m.Holds.Drained || m.NoOpenShiftDrain() != "" {
		return nil
	}
	for _, node := range e.PeerNodes {
		if node.Cordoned {
			return Block(ReasonSlot, fmt.Sprintf("control-plane Node %s is cordoned, and the Machine API drains only one at a time", node.Name),
				"wait until that Node is gone or back in service, or uncordon it")
		}
	}
	return nil
}
