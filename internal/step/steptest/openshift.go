package steptest

import (
	"net/netip"
	"slices"

	"github.com/decom/decom/internal/teardown"
)

func (w *World) operator() teardown.EtcdOperator {
	if w.config.API != teardown.OpenShift {
		return teardown.EtcdOperator{}
	}
	live, _ := w.controlPlanes()
	operator := teardown.EtcdOperator{Present: true, Size: w.config.ControlPlanes, RollingOut: w.Cluster.RollingOut, NoRunningMachine: live == 0}
	for _, member := range w.Members {
		if !member.Learner {
			operator.Endpoints = append(operator.Endpoints, netip.MustParseAddr(member.machine.Address))
		}
	}
	return operator
}

// runMachineAPI takes a deleting Machine of OpenShift's one stage further.
func (w *World) runMachineAPI(m *Machine) {
	switch vm := m.VM; {
	case !m.Holds.Drained:
		if w.drainByMachineAPI(m) {
			m.Holds.Drained = true
			w.change(MachineController, "is past the drain of %s", m.Name)
		}
	case m.Holds.Terminate || len(m.Holds.OthersTerminate) > 0 || vm.Power == teardown.PowerEnding:
	case vm.Exists() && !vm.Forgotten:
		w.destroy(MachineController, vm)
		vm.In = nil
	default:
		w.deleteNode(MachineController, m.NodeName)
		w.letGo(m)
	}
}

func (w *World) drainByMachineAPI(m *Machine) (done bool) {
	if m.Drain.SkipPods || m.NodeName == "" {
		m.drainWaived = true
		return true
	}
	if m.Holds.Drain || len(m.Holds.OthersDrain) > 0 {
		return false
	}
	n := w.node(m.NodeName)
	if n == nil {
		m.drainWaived = true
		return true
	}
	if m.ControlPlane && !n.Cordoned && slices.ContainsFunc(w.Nodes, func(other *Node) bool { return other.machine.ControlPlane && other.Cordoned }) {
		return false
	}
	return w.drainNatively(MachineController, n)
}

// runEtcdOperator adds or removes one member, or takes its hook off a Machine whose member has left.
func (w *World) runEtcdOperator() {
	if live, _ := w.controlPlanes(); live == 0 || !w.hasQuorum() {
		return
	}
	for _, m := range w.Machines {
		switch hooked := !m.Gone && slices.Contains(m.Holds.OthersDrain, operatorHook); {
		case !hooked:
			continue
		case !m.deleting() && m.Member == nil && !slices.ContainsFunc(w.Members, func(member *Member) bool { return !member.alive() }):
			w.join(m, true)
			w.change(EtcdOperator, "adds learner %s", m.Member.ID)
		case m.deleting() && !m.Member.listed():
			m.Holds.OthersDrain = without(m.Holds.OthersDrain, operatorHook)
			w.change(EtcdOperator, "releases its hook on %s", m.Name)
		case m.deleting() && w.operatorRemoves(m.Member):
			w.removeMember(EtcdOperator, m.Member)
		default:
			continue
		}
		return
	}
}

// operatorRemoves applies the operator's rules for scaling down.
func (w *World) operatorRemoves(member *Member) bool {
	size := w.config.ControlPlanes
	voters, alive := w.Voters()
	switch {
	case w.Cluster.RollingOut:
		return false
	case member.Learner:
		return true
	case member.alive():
		return alive == voters && voters > size
	}
	return voters >= size && alive > size/2
}

// runControlPlaneMachineSet creates a Machine for each that is deleting, one at a time.
func (w *World) runControlPlaneMachineSet() {
	joining := slices.ContainsFunc(w.Machines, func(m *Machine) bool {
		return m.ControlPlane && !m.deleting() && (m.Member == nil || m.Member.Learner)
	})
	if live, _ := w.controlPlanes(); w.config.Replaces && live < w.config.ControlPlanes && !joining {
		w.createMachine(Owner, true)
	}
}
