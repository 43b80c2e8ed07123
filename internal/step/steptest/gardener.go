package steptest

import (
	"time"

	"github.com/decom/decom/internal/teardown"
)

// runGardener takes a deleting Machine of Gardener's one stage further. No hook holds this controller.
func (w *World) runGardener(m *Machine) {
	switch vm := m.VM; m.Stage {
	case teardown.NotBegun:
		w.advance(m, teardown.FindingNode, "begins to delete %s")
	case teardown.FindingNode:
		w.advance(m, teardown.DrainingNode, "begins to drain %s")
	case teardown.DrainingNode, teardown.DetachingVolumes:
		switch n := w.node(m.NodeName); {
		case n == nil || overdue(&m.drainStarted, m.Drain.PodsTimeout) || w.drainNatively(MachineController, n):
			w.advance(m, teardown.DeletingVM, "is past the drain of %s")
		case n.protected():
			w.fail(m, "a budget allows nothing")
		}
	case teardown.DeletingVM:
		switch {
		case w.Cloud.Unsupported:
			w.fail(m, "the provider ID is invalid")
		case vm.Power == teardown.PowerEnding:
		case vm.Exists() && !vm.Forgotten:
			w.destroy(MachineController, vm)
		default:
			w.advance(m, teardown.DeletingNode, "takes the VM of %s for gone")
		}
	case teardown.DeletingNode, teardown.LettingGo:
		w.deleteNode(MachineController, m.NodeName)
		m.Stage = teardown.LettingGo
		w.letGo(m)
	}
}

func (w *World) advance(m *Machine, stage teardown.Stage, format string) {
	m.Stage, m.Failure, m.reported = stage, "", time.Now()
	w.change(MachineController, format, m.Name)
}

func (w *World) fail(m *Machine, why string) {
	if m.Failure != why {
		m.Failure, m.reported = why, time.Now()
		w.change(MachineController, "reports for %s that %s", m.Name, why)
	}
}
