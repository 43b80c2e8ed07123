package simulation

import (
	"time"

	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

// slip is one thing that a careless person does to a machine. It reports whether the machine had what that takes.
type slip struct {
	name string
	do   func(s *simulation, m *steptest.Machine) bool
}

func slips() []slip {
	return []slip{
		{"removed hook", (*simulation).removeHook}, {"removed finalizer", (*simulation).removeFinalizer},
		{"removed pause", (*simulation).removePause}, {"removed record", (*simulation).removeRecord}, {"edited record", (*simulation).editRecord},
		{"deleted Node", (*simulation).deleteNode}, {"re-created Node", (*simulation).recreateNode},
		{"deleted InfraMachine", (*simulation).deleteInfra}, {"re-created InfraMachine", (*simulation).recreateInfra},
		{"terminated run", (*simulation).terminate}, {"run started by hand", (*simulation).startByHand},
	}
}

// beCareless makes one slip, usually on a machine that has an open run.
func (s *simulation) beCareless() {
	m := pick(s, s.others...)
	for _, r := range s.Runs {
		if !r.Closed && r.Machine != s.spare && !s.oneIn(4) {
			m = r.Machine
		}
	}
	if slip := pick(s, slips()...); !m.Moving && slip.do(s, m) {
		s.result.Faults[slip.name]++
	}
}

// when does something if a condition holds, and returns the condition.
func when(possible bool, do func()) bool {
	if possible {
		do()
	}
	return possible
}

func (s *simulation) removeHook(m *steptest.Machine) bool {
	return when(!m.Gone && (m.Holds.Drain || m.Holds.Terminate), pick(s,
		func() { s.Unhook(m) },
		func() { s.RemoveHold(m, &m.Holds.Drain, "pre-drain hook") },
		func() { s.RemoveHold(m, &m.Holds.Terminate, "pre-terminate hook") }))
}

func (s *simulation) removeFinalizer(m *steptest.Machine) bool {
	if m.Holds.Finalizer && s.oneIn(2) {
		return when(!m.Gone, func() { s.RemoveHold(m, &m.Holds.Finalizer, "finalizer") })
	}
	return when(!m.Gone && !m.DeletedAt.IsZero(), func() {
		m.Infra.Orphaned = s.oneIn(5)
		pick(s, s.Strip, s.StripController)(m)
	})
}

func (s *simulation) removePause(m *steptest.Machine) bool {
	return when(m.Infra.PausedByDecom && !m.Infra.Gone, func() { s.Unpause(m) })
}

// Without an authority the record is a run's only memory of a reboot, so such worlds keep their records.
func (s *simulation) removeRecord(m *steptest.Machine) bool {
	return when(!m.Gone && !s.NoSystemNamespace, func() { s.RemoveRecord(m) })
}

func (s *simulation) editRecord(m *steptest.Machine) bool {
	victim, longAgo := pick(s, s.Machines...), time.Now().Add(-time.Hour)
	edit := pick(s, []struct {
		how    string
		change func(*teardown.Record)
	}{
		{"the VM of " + victim.Name, func(r *teardown.Record) { r.Inventory.Instance = s.InstanceOf(victim) }},
		{"the member and Node of " + victim.Name, func(r *teardown.Record) {
			r.Inventory.EtcdMember, r.Inventory.NodeName = "m-"+victim.Name, victim.NodeName
		}},
		{"no inventory", func(r *teardown.Record) { r.Inventory = teardown.Inventory{} }},
		{"every hook released", func(r *teardown.Record) { r.Inventory.DrainReleased, r.Inventory.PastNoReturn = true, true }},
		{"no open run", func(r *teardown.Record) { r.Open = "" }},
		{"an unknown trigger", func(r *teardown.Record) { r.Open = "repair" }},
		{"the drain began long ago", func(r *teardown.Record) { r.DrainStarted, r.VolumesStarted = longAgo, longAgo }},
		{"no reboot yet", func(r *teardown.Record) { r.Remediation, r.Job = teardown.RemediationState{}, teardown.Job{} }},
	}...)
	return when(!m.Gone && !s.NoSystemNamespace, func() { s.EditRecord(m, edit.how, edit.change) })
}

func (s *simulation) deleteNode(m *steptest.Machine) bool {
	// The world knows no way back for a control plane without a Node, whose member no client can reach.
	return when(s.HasNode(m) && (!m.ControlPlane || !m.DeletedAt.IsZero()), func() { s.DeleteNode(m) })
}

func (s *simulation) recreateNode(m *steptest.Machine) bool {
	return when(m.VM.Power == teardown.PowerOn && m.NodeName != "", func() { s.Register(m, pick(s, m.ProviderID, m.ProviderID, "")) })
}

func (s *simulation) deleteInfra(m *steptest.Machine) bool {
	if s.config.API != teardown.ClusterAPI || m.Infra.Gone {
		return false
	}
	if m.Infra.DeletedAt.IsZero() && !s.oneIn(3) {
		s.DeleteInfra(m)
	} else {
		s.StripInfra(m)
	}
	return true
}

func (s *simulation) recreateInfra(m *steptest.Machine) bool {
	return when(s.config.API == teardown.ClusterAPI && !m.Gone, func() { s.RecreateInfra(m, m.VM.ID) })
}

func (s *simulation) terminate(m *steptest.Machine) bool {
	return when(s.RunOf(m) != nil && !s.RunOf(m).Closed, func() { s.Terminate(m) })
}

func (s *simulation) startByHand(m *steptest.Machine) bool {
	if s.oneIn(2) {
		// The run then gets the Machine's own workflow ID.
		s.terminate(m)
	}
	s.StartByHand(m, pick(s, teardown.Deletion, teardown.InfraDeletion, teardown.Remediation, "delete"))
	return true
}
