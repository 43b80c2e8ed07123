package steptest

import (
	"slices"
	"time"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/teardown"
)

func (mt *Maintenance) trigger() teardown.Trigger {
	if mt.Spec.Action == v1alpha1.Replace {
		return teardown.Replacement
	}
	return teardown.PlannedReboot
}

func (mt *Maintenance) lists(m *Machine, phase v1alpha1.MachinePhase) bool {
	entry := mt.Status.Machine(m.UID)
	return !mt.Gone && entry != nil && entry.Phase == phase
}

// asks reports whether a Maintenance lists the machine as begun, or did when the pass could last have looked.
func (w *World) asks(m *Machine, trigger teardown.Trigger) bool {
	return slices.ContainsFunc(w.Maintenances, func(mt *Maintenance) bool {
		_, begun := mt.bootsThen[m]
		return begun && mt.trigger() == trigger && (mt.lists(m, v1alpha1.MachineBegun) && mt.DeletionTimestamp == nil || w.surprised() || w.current.zombie)
	})
}

// vacates reports whether something in Kubernetes asks for the machine's Pods to go.
func (w *World) vacates(m *Machine) bool { return m.doomed() || w.asks(m, teardown.PlannedReboot) }

// judgeBeginning checks the moment at which a Maintenance lists further machines as begun.
func (w *World) judgeBeginning(mt *Maintenance, begun []*Machine) {
	for _, m := range begun {
		mt.bootsThen[m], m.planned = m.VM.Boots, m.planned || mt.Spec.Action == v1alpha1.Reboot
	}
	if len(begun) == 0 {
		return
	}
	name, now := begun[0].Name, time.Now()
	if windows := mt.Spec.Windows; len(windows) > 0 && windows[0].Cron == hourly && now.Sub(now.Truncate(time.Hour)) >= windows[0].Duration.Duration {
		w.violate("%s is begun outside a window", name)
	}
	if mt.Spec.Paused || mt.DeletionTimestamp != nil || len(mt.Finalizers) == 0 || len(mt.Status.In(v1alpha1.MachineFailed)) > int(mt.Spec.MaxFailures) {
		w.violate("%s is begun by a Maintenance that is paused, deleted, failed or not held", name)
	}
	underWay := slices.DeleteFunc(slices.Clone(w.Machines), func(m *Machine) bool {
		return !slices.ContainsFunc(w.Maintenances, func(some *Maintenance) bool { return some.lists(m, v1alpha1.MachineBegun) })
	})
	if len(underWay) > 1 && slices.ContainsFunc(underWay, func(m *Machine) bool { return m.ControlPlane }) {
		w.violate("%s is begun, and a control plane is not under way alone", name)
	}
	w.judgePace(mt, name, underWay)
}

func (w *World) judgePace(mt *Maintenance, name string, underWay []*Machine) {
	unavailable := len(underWay)
	for _, m := range w.Machines {
		// A machine that has yet to join may be the replacement of one that is under way.
		if !m.Gone && !w.surprised() && !slices.Contains(underWay, m) && m.NodeName != "" && (m.deleting() || !m.Node.ready()) {
			unavailable++
		}
	}
	if unavailable > int(mt.Spec.MaxUnavailable) {
		w.violate("%s is begun, and %d machines are unavailable", name, unavailable)
	}
	if w.surprised() || slices.ContainsFunc(w.Nodes, func(n *Node) bool { return n.RefusesMarks }) {
		return
	}
	for _, m := range w.Machines {
		if mt.lists(m, v1alpha1.MachineWaiting) && w.HasNode(m) && m.Node.Awaiting == "" && m.meddled == 0 && !m.raced {
			w.violate("%s is begun, and nothing steers its Pods away from %s", name, m.Name)
		}
	}
}

// judgeReplaced checks decom's deletion of a Machine that nothing else forces to go.
func (w *World) judgeReplaced(m *Machine) {
	w.judgeTarget(m, "deletes the Machine", w.asks(m, teardown.Replacement))
	if m.ControlPlane {
		w.judgeTurn(m, "deletes the Machine")
	}
	others := slices.DeleteFunc(slices.Clone(w.Machines), func(other *Machine) bool {
		return other == m || other.Health.Owner != m.Health.Owner || other.deleting() || other.Set.Outside || !w.available(other)
	})
	switch {
	case w.surprised() || w.current.zombie:
	case m.ControlPlane && len(others) < 2:
		w.violate("decom deletes %s, and fewer than two control planes stay", m.Name)
	case !m.ControlPlane && len(others) < w.replicas && !w.rescaled:
		w.violate("decom deletes %s before its replacement is available", m.Name)
	}
}

// judgeScaleDown checks that a set which only decom has stirred deletes no machine that has served and was not asked for.
func (w *World) judgeScaleDown(m *Machine) {
	asked := slices.ContainsFunc(w.Maintenances, func(mt *Maintenance) bool { _, begun := mt.bootsThen[m]; return begun })
	if !w.rescaled && !asked && !m.failed && time.Since(m.CreatedAt) > 23*time.Hour && len(m.Node.Pods) > 0 && w.available(m) {
		w.violate("decom makes the MachineSet delete %s, which no Maintenance has begun", m.Name)
	}
}

// judgePlannedRestart checks what must come before the restart of a machine that nothing is wrong with.
func (w *World) judgePlannedRestart(m *Machine) {
	again := slices.ContainsFunc(w.Maintenances, func(mt *Maintenance) bool {
		return mt.lists(m, v1alpha1.MachineBegun) && m.VM.Boots > mt.bootsThen[m]
	})
	switch {
	case again && !m.remediated:
		w.violate("decom restarts %s, which has booted for this Maintenance already", m.VM.ID)
	case w.surprised():
	case !m.SkipsRemediation:
		w.violate("decom restarts %s under the eyes of its health check", m.VM.ID)
	case len(m.Node.Pods) > 0 || !m.Node.Cordoned:
		w.violate("decom restarts %s, which is not drained", m.VM.ID)
	case len(m.VM.In) > 0 && m.VM.running() && w.current.reattached == m.reattached && !m.skipped(teardown.DetachLB):
		w.violate("decom restarts %s while it is in the load balancer", m.VM.ID)
	case m.Member.votes() && w.leader == m.Member && !m.failed:
		w.violate("decom restarts %s, whose member leads", m.VM.ID)
	}
}

// tidiesAfter reports whether the pass is a Maintenance's own, and the machine's run has ended.
func (w *World) tidiesAfter(m *Machine) bool {
	return w.current != nil && w.current.task.step == teardown.Coordinate && (m.record.Open == "" || w.surprised())
}

// judgeMaintenanceMark checks the change of a Node's mark that belongs to a Maintenance.
func (w *World) judgeMaintenanceMark(n *Node, was, now string) {
	if own := w.current.run.Machine.UID; was != now && (was != "" && was != own || now != "" && now != own) {
		w.violate("decom changes another Maintenance's mark on Node %s", n.Name)
	}
}

// judgeMaintenance checks a Maintenance at rest.
func (w *World) judgeMaintenance(mt *Maintenance) {
	for _, m := range w.Machines {
		if mt.lists(m, v1alpha1.MachineDone) && (mt.Spec.Action == v1alpha1.Replace && !m.Gone || mt.Spec.Action == v1alpha1.Reboot && m.VM.Boots == mt.bootsThen[m]) {
			w.violate("Maintenance %s lists %s as done, which it is not", mt.Name, m.Name)
		}
		marked := m.Node.Awaiting == string(mt.UID) || m.Node.NoScaleDown == string(mt.UID)
		if marked && w.HasNode(m) && mt.coordinate == nil && !w.ending() {
			w.violate("the marks of Maintenance %s are left on Node %s", mt.Name, m.NodeName)
		}
	}
	if mt.coordinate == nil || mt.Status.Phase == v1alpha1.MaintenanceBlocked || mt.Status.Phase == v1alpha1.MaintenancePaused || mt.Status.NextWindow != nil {
		return
	}
	stuck := func(m *Machine) bool {
		return m.run != nil && !m.run.Closed || !m.Gone && (m.deleting() || m.NodeName == "")
	}
	rival := func(other *Maintenance) bool { return other != mt && !other.Gone && other.Status.HasTurn }
	if !slices.ContainsFunc(w.Machines, stuck) && !slices.ContainsFunc(w.Maintenances, rival) && w.ServesAPI() {
		w.violate("Maintenance %s waits for ever, and is not blocked: %s", mt.Name, mt.Status.Message)
	}
}

// judgeSetMarks checks a Machine that stays, and has no open run.
func (w *World) judgeSetMarks(m *Machine) {
	awaitsRejoin := slices.ContainsFunc(w.Machines, func(other *Machine) bool { return other.UID == m.Set.GoesFor && other.Set.Outside && !other.deleting() })
	if m.Set.Left || m.Set.GoesFor != "" && !awaitsRejoin || m.SkipsRemediation {
		w.violate("the marks of a Maintenance's run are left on %s", m.Name)
	}
}
