package steptest

import (
	"cmp"
	"slices"
	"time"

	"github.com/decom/decom/internal/teardown"
)

// machineSet keeps a number of worker machines. Like Cluster API's, it counts those that are deleting, and none that has left
// its selector.
type machineSet struct {
	name     string
	replicas int
}

func (w *World) membersOf(set *machineSet) []*Machine {
	return slices.DeleteFunc(slices.Clone(w.Machines), func(m *Machine) bool { return m.Gone || m.Health.Owner != set.name || m.Set.Outside })
}

// Available counts the worker machines that are available and not deleting.
func (w *World) Available() (n int) {
	for _, m := range w.Machines {
		if !m.ControlPlane && !m.deleting() && w.available(m) {
			n++
		}
	}
	return n
}

func (w *World) available(m *Machine) bool {
	return w.HasNode(m) && m.Node.ready() && (!m.ControlPlane || w.Cluster.ExternalEtcd || m.Member.votes())
}

// runMachineSet creates or deletes one Machine. Where Cluster API picks at random, it picks the oldest, whose loss hurts most.
func (w *World) runMachineSet(set *machineSet) {
	members := w.membersOf(set)
	live := slices.DeleteFunc(slices.Clone(members), (*Machine).deleting)
	switch {
	case len(members) < set.replicas:
		w.launch(set)
	case len(live) > set.replicas:
		m := slices.MinFunc(live, func(a, b *Machine) int {
			return cmp.Or(teardown.FalseFirst(b.Set.GoesFirst, a.Set.GoesFirst), teardown.FalseFirst(w.available(a), w.available(b)))
		})
		w.judgeScaleDown(m)
		w.delete(Owner, m)
	}
}

// launch creates a worker machine, whose Node joins once it has booted.
func (w *World) launch(set *machineSet) {
	m := w.createMachine(Owner, false)
	m.Health.Owner, m.NodeName, w.Nodes = set.name, "", w.Nodes[:len(w.Nodes)-1]
	if w.Cloud.NeverJoins {
		return
	}
	w.After(bootTime, func() {
		if !m.deleting() {
			m.NodeName, w.Nodes = m.Node.Name, append(w.Nodes, m.Node)
			w.change(Kubelet, "registers Node %s", m.NodeName)
		}
	})
}

// rollingOut reports whether an earlier set of the MachineDeployment still has a Machine that it can see.
func (w *World) rollingOut() bool {
	return slices.ContainsFunc(w.sets[:len(w.sets)-1], func(set *machineSet) bool { return set.replicas+len(w.membersOf(set)) > 0 })
}

// runDeployment surges by one machine, and scales an old set down only while every machine of the newest is available.
func (w *World) runDeployment() {
	newest, total := w.sets[len(w.sets)-1], 0
	for _, set := range w.sets {
		w.runMachineSet(set)
		total += set.replicas
	}
	members := w.membersOf(newest)
	old := w.sets[slices.IndexFunc(w.sets, func(set *machineSet) bool { return set == newest || set.replicas > 0 })]
	switch {
	case newest.replicas < w.replicas && total <= w.replicas:
		newest.replicas++
		w.change(Owner, "scales %s up", newest.name)
	case newest.replicas > w.replicas:
		newest.replicas--
		w.change(Owner, "scales %s down", newest.name)
	case old != newest && total > w.replicas && len(members) >= newest.replicas && !slices.ContainsFunc(members, func(m *Machine) bool { return !w.available(m) }):
		old.replicas--
		w.change(Owner, "scales %s down", old.name)
	}
}

// RollOut changes the MachineDeployment's template.
func (w *World) RollOut() {
	w.sets, w.rescaled = append(w.sets, &machineSet{name: w.serial("MachineSet demo-md")}), true
	w.Event("changes the MachineDeployment's template")
}

// ScaleWorkers changes the MachineDeployment's replicas by so many, down to one.
func (w *World) ScaleWorkers(by int) {
	w.replicas, w.rescaled = max(w.replicas+by, 1), true
	w.Event("changes the MachineDeployment's replicas")
}

// Readopt puts the label back on a Machine that has left its set, as a stale pass of the set does.
func (w *World) Readopt(m *Machine) {
	m.Set.Outside = false
	w.Event("a stale pass of the MachineSet puts its label back on " + m.Name)
}

// birthday returns the creation time of a new Machine. Those that the world begins with are a day old.
func (w *World) birthday() time.Time {
	if w.engine == nil {
		return time.Now().Add(time.Duration(len(w.Machines))*time.Second - 24*time.Hour)
	}
	return time.Now().Truncate(time.Second)
}
