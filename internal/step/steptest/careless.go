package steptest

import (
	"time"

	"github.com/decom/decom/internal/teardown"
)

// Unhook takes decom's hooks off the Machine.
func (w *World) Unhook(m *Machine) {
	m.Holds.Drain, m.Holds.Terminate, m.ordered = false, false, false
	w.Event("takes decom's hooks off " + m.Name)
}

// RemoveHold takes one of decom's hooks or its finalizer off the Machine. hold is a field of its Holds.
func (w *World) RemoveHold(m *Machine, hold *bool, name string) {
	*hold, m.ordered = false, false
	w.Event("takes decom's " + name + " off " + m.Name)
	w.collect(m)
}

// Unpause takes decom's pause off the InfraMachine.
func (w *World) Unpause(m *Machine) {
	m.Infra.PausedByDecom, m.ordered = false, false
	w.Event("takes decom's pause off InfraMachine " + m.Name)
}

// RemoveRecord takes the record's annotation off the Machine.
func (w *World) RemoveRecord(m *Machine) {
	m.SetRecord("")
	w.Event("removes the record of " + m.Name)
}

// EditRecord changes the record on the Machine.
func (w *World) EditRecord(m *Machine, how string, edit func(*teardown.Record)) {
	record := m.Record()
	edit(&record)
	text, err := record.Encode()
	if err != nil {
		panic(err)
	}
	m.SetRecord(text)
	w.Event("edits the record of " + m.Name + ": " + how)
}

// StripController takes the native controller's finalizer off a deleting Machine.
func (w *World) StripController(m *Machine) {
	m.letGo, m.ordered = true, false
	w.Event("strips the controller's finalizer from " + m.Name)
	w.collect(m)
}

// Strip takes every finalizer off a deleting Machine.
func (w *World) Strip(m *Machine) {
	m.letGo, m.ordered, m.Holds.Finalizer, m.ForeignFinalizer = true, false, false, false
	w.Event("strips every finalizer from " + m.Name)
	w.collect(m)
}

// StripInfra deletes the InfraMachine and takes its finalizer off, so that its provider never sees to the VM.
func (w *World) StripInfra(m *Machine) {
	m.Infra.Gone, m.Infra.PausedByDecom, m.ordered = true, false, false
	m.meddled++
	w.Event("removes InfraMachine " + m.Name + " by force")
}

// RecreateInfra replaces the InfraMachine with a new object of its name, which names this VM.
func (w *World) RecreateInfra(m *Machine, instanceID string) {
	m.Infra, m.ordered = InfraMachine{UID: w.serial("uid-infra"), InstanceID: instanceID}, false
	m.meddled++
	w.Event("makes InfraMachine " + m.Name + " again, for " + instanceID)
}

// Restore replaces a Machine and its InfraMachine with live copies from a backup, which have new UIDs.
func (w *World) Restore(old *Machine) *Machine {
	m := &Machine{
		Target: old.Target, ControlPlane: old.ControlPlane, NodeName: old.NodeName, ProviderID: old.ProviderID, Address: old.Address,
		Holds: old.Holds, Status: old.Status, VM: old.VM, Node: old.Node, Member: old.Member,
		Infra: InfraMachine{UID: w.serial("uid-infra"), InstanceID: old.Infra.InstanceID, PausedByDecom: old.Infra.PausedByDecom},
	}
	m.UID = w.serial("uid-restored")
	m.SetRecord(old.revision)
	old.Gone, old.letGo, old.Infra.Gone, old.ordered, old.restored, old.DeletedAt = true, true, true, false, true, time.Now()
	if m.VM.machine = m; m.Member != nil {
		m.Member.machine = m
	}
	w.Machines = append(w.Machines, m)
	w.Event("restores " + m.Name + " from a backup")
	return m
}

// StartByHand starts a run as a person does in Temporal. While the Machine has an open run, that takes another
// workflow ID.
func (w *World) StartByHand(m *Machine, trigger teardown.Trigger) {
	open := m.run
	r := w.start(scenario, m, trigger)
	if open != nil && !open.Closed {
		r.workflowID, m.run = "by-hand", open
	}
}
