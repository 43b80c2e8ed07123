package steptest

import (
	"slices"
	"time"

	"github.com/decom/decom/internal/apiserver"
)

// longestStop is the longest that the world lets a helper keep an API server down.
const longestStop = 5 * time.Minute

// judgeHelper checks what must hold when decom asks for a machine's API server to be stopped.
func (w *World) judgeHelper(m *Machine, helper apiserver.Helper) {
	w.judgeTarget(m, "stops the API server", w.vacates(m) && m.ControlPlane && w.Cluster.StopAPIServer == "true")
	if time.Until(helper.Order.Deadline) > longestStop {
		w.violate("decom stops the API server of %s until %s", m.Name, helper.Order.Deadline)
	}
	// A late attempt's helper is past the time by which it had to start, or repeats one that was in order.
	if w.surprised() || w.current.zombie {
		return
	}
	stays := func(other *Machine) bool {
		return other != m && other.ControlPlane && !other.deleting() && w.serves(other.NodeName) && !other.VM.APIServerStopped
	}
	switch {
	case !slices.ContainsFunc(w.Machines, stays):
		w.violate("decom stops the API server of %s, the last that serves", m.Name)
	case m.deleting() && !m.Holds.Drained, !m.deleting() && len(m.Node.Pods) > 0:
		w.violate("decom stops the API server of %s before its drain is confirmed", m.Name)
	case m.deleting() && len(without(m.Holds.OthersTerminate, w.ownersHook())) > 0:
		w.violate("decom stops the API server of %s under another party's hook", m.Name)
	case w.takesTraffic(m) && w.current.reattached == m.reattached:
		w.violate("decom stops the API server of %s while it is in the load balancer", m.Name)
	case m.Member.votes() && !m.Member.Hidden && w.leader == m.Member && !m.failed:
		w.violate("decom stops the API server of %s before it has moved etcd's leadership", m.Name)
	}
	if m.Member.votes() && w.guardsMember(m) {
		w.judgeTurn(m, "stops the API server")
	}
}

// judgeAPIServerEnd checks that a member leaves under a running API server only after decom has tried to stop that, or has
// said why not.
func (w *World) judgeAPIServerEnd(m *Machine) {
	stop := m.record.Inventory.APIServerStop
	asked := w.Cluster.StopAPIServer == "true" && m.Holds.Terminate && w.config.Kind != K3s
	if asked && !m.VM.APIServerStopped && stop.Tries == 0 && stop.GaveUp == "" && !m.raced {
		w.violate("decom lets the member of %s leave under its running API server", m.Name)
	}
}

// judgeServing checks that a world at rest has no API server that a helper keeps down beside a listed member.
func (w *World) judgeServing(m *Machine) {
	if m.VM.APIServerStopped && m.VM.running() && (m.Member == nil || m.Member.listed()) {
		w.violate("the API server of %s stays stopped, and the machine has not left", m.Name)
	}
}

// judgeHelpers checks a machine that has no open run. A release leaves a helper's Pod to go with its Node.
func (w *World) judgeHelpers(m *Machine) {
	remains := slices.ContainsFunc(w.helpers, func(h *helperPod) bool { return h.machine == m })
	if !remains || m.released || w.ending() || w.Cluster.Rival || m.raced && w.HasNode(m) {
		return
	}
	reported := func(r *Run) bool {
		return r.Machine == m && slices.ContainsFunc(w.helpers, func(h *helperPod) bool {
			return slices.Contains(r.leftovers(), "pod/"+h.Pod.Namespace+"/"+h.Pod.Name)
		})
	}
	if !slices.ContainsFunc(w.Runs, reported) {
		w.violate("the helper's Pod of %s is left behind", m.Name)
	}
}
