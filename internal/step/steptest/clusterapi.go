package steptest

import (
	"slices"
	"strconv"
	"time"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// checkInterval is how long a health check lags behind a recovery.
const checkInterval = 10 * time.Second

func (w *World) delete(who Actor, m *Machine) {
	if m.deleting() {
		return
	}
	m.DeletedAt = time.Now().Truncate(time.Second)
	m.ordered = m.Holds.Drain && m.Holds.Terminate && !m.Infra.going()
	w.accidents++
	w.change(who, "deletes Machine %s", m.Name)
}

func overdue(started *time.Time, timeout time.Duration) bool {
	if started.IsZero() {
		*started = time.Now()
	}
	return timeout > 0 && time.Since(*started) >= timeout
}

// Drains reports whether Cluster API drains and deletes the Nodes of this cluster's Machines.
func (w *World) Drains() bool {
	live, _ := w.controlPlanes()
	return !w.Cluster.Deleting && (live > 0 || w.Cluster.Hosted)
}

// runClusterAPI takes a deleting Machine one stage further.
func (w *World) runClusterAPI(m *Machine) {
	gateOpen := w.Drains() && m.NodeName != ""
	switch {
	case !m.Holds.Drained:
		if gateOpen && !w.drainByClusterAPI(m) {
			return
		}
		m.Holds.Draining, m.Holds.Drained, m.drainWaived, m.nativeSays = true, true, m.drainWaived || !gateOpen, ""
		w.change(MachineController, "is past the drain of %s", m.Name)
	case m.Holds.Terminate || len(m.Holds.OthersTerminate) > 0:
	case !m.Infra.going():
		m.Infra.DeletedAt = time.Now().Truncate(time.Second)
		w.change(MachineController, "deletes InfraMachine %s", m.Name)
	case m.Infra.Gone:
		// By default it makes one attempt.
		if gateOpen && !m.ForgetsNode && w.ServesAPI() {
			w.deleteNode(MachineController, m.NodeName)
		}
		w.letGo(m)
	}
}

// Spares reports whether the native controller keeps a machine's VM on purpose, although its Machine was deleted: for a
// budget, a volume or another party's hook, or because nothing asks its provider to destroy it.
func (w *World) Spares(m *Machine) bool {
	switch {
	case m.letGo && m.API != teardown.ClusterAPI:
		return !m.VM.Forgotten
	case m.letGo:
		return m.Node.protected() && !m.Drain.SkipPods && !m.VM.Forgotten && !w.ending() || !m.Infra.going()
	}
	hooks := len(without(m.Holds.OthersDrain, operatorHook)) > 0 && !m.Holds.Drained || len(without(m.Holds.OthersTerminate, w.ownersHook())) > 0
	stuck := m.API == teardown.ClusterAPI && len(m.Node.volumes()) > 0 && slices.ContainsFunc(m.VM.Disks, func(disk *Disk) bool { return disk.Stuck })
	return hooks || !m.Holds.Drained && m.Drain.PodsTimeout == 0 && (m.Node.protected() && !m.Drain.SkipPods || stuck)
}

// collectInfra deletes an InfraMachine whose owner is gone.
func (w *World) collectInfra(m *Machine) {
	if m.Gone && !m.Infra.going() && !m.Infra.Orphaned {
		m.Infra.DeletedAt = time.Now().Truncate(time.Second)
		w.change(GarbageCollector, "deletes InfraMachine %s", m.Name)
	}
}

func (w *World) letGo(m *Machine) {
	m.letGo = true
	w.change(MachineController, "lets go of %s", m.Name)
	w.collect(m)
}

func (w *World) drainByClusterAPI(m *Machine) (done bool) {
	if m.Holds.Draining = !m.Holds.Drain && len(m.Holds.OthersDrain) == 0; !m.Holds.Draining {
		return false
	}
	n := w.node(m.NodeName)
	if n == nil || m.Infra.going() {
		m.drainWaived = true
		return true
	}
	if m.Drain.SkipPods || overdue(&m.drainStarted, m.Drain.PodsTimeout) {
		m.drainWaived = true
	} else if !w.ServesAPI() || !w.drainNatively(MachineController, n) {
		m.nativeSays = "DrainingNode: the drain is not completed"
		return false
	}
	m.nativeSays = "WaitingForVolumeDetach"
	// It reads the Node's volumes from the workload cluster, and fails for as long as that does not answer.
	return m.Drain.SkipVolumes || overdue(&m.volumesStarted, m.Drain.VolumesTimeout) || w.ServesAPI() && len(n.volumes()) == 0
}

// runKubeadm serves the oldest deleting control-plane Machine, once its own hook is the last.
func (w *World) runKubeadm() {
	var first *Machine
	for _, m := range w.Machines {
		switch {
		case !m.ControlPlane || m.Gone || !m.deleting():
		case !slices.Contains(m.Holds.OthersTerminate, kubeadmHook):
			return
		case first == nil || m.DeletedAt.Before(first.DeletedAt) || m.DeletedAt.Equal(first.DeletedAt) && m.Name < first.Name:
			first = m
		}
	}
	if first == nil || first.Paused || !first.Holds.Drained || first.Holds.Terminate || len(first.Holds.OthersTerminate) > 1 {
		return
	}
	live, deleting := w.controlPlanes()
	if member := first.Member; member.listed() && member.Name == first.NodeName && live+deleting > 1 && !w.Cluster.ExternalEtcd {
		if !w.hasQuorum() || !w.survivesRemoval(member) {
			return
		}
		w.removeMember(ControlPlaneController, member)
	}
	first.Holds.OthersTerminate = without(first.Holds.OthersTerminate, kubeadmHook)
	w.change(ControlPlaneController, "releases its hook on %s", first.Name)
}

// runOwner deletes a Machine that it was asked to replace, and replaces one that is gone.
func (w *World) runOwner(m *Machine) {
	w.tendMember(m)
	live, deleting := w.controlPlanes()
	switch health := &m.Health; {
	case health.Owner == "" || m.Moving || m.Paused || w.Cluster.Deleting || w.Cluster.Gone:
	case m.Gone:
		if w.config.Replaces && !m.replaced && (!m.ControlPlane && len(w.sets) == 0 || m.ControlPlane && deleting == 0 && (w.hasQuorum() || w.Cluster.ExternalEtcd)) {
			m.replaced = true
			w.createMachine(Owner, m.ControlPlane)
		}
	case !health.OwnerAsked || !health.CheckFailed || m.deleting():
	case !m.ControlPlane || deleting == 0 && live > 1 && (!m.Member.listed() || w.survivesRemoval(m.Member)):
		w.ScaleDown(m)
	case !health.OwnerRefuses:
		health.OwnerRefuses, health.OwnerSays = true, "the control plane cannot spare it"
		w.change(Owner, "refuses to replace %s", m.Name)
	}
}

func (w *World) createMachine(who Actor, controlPlane bool) *Machine {
	m := w.addMachine(controlPlane)
	w.change(who, "creates Machine %s", m.Name)
	if controlPlane && w.config.API == teardown.ClusterAPI && !w.Cluster.ExternalEtcd {
		w.join(m, true)
	}
	return m
}

// runHealthCheck keeps a remediation request for as long as the Machine is unhealthy.
func (w *World) runHealthCheck(m *Machine) {
	n, health := w.node(m.NodeName), &m.Health
	healthy := n != nil && n.ready() && health.ReplacementAsked == ""
	switch {
	case !healthy && health.Request == "":
		w.request(HealthCheck, m)
	case healthy && health.Request != "" && time.Since(m.VM.upSince) >= checkInterval:
		health.Request, health.Requested, health.Policy, health.CheckFailed = "", time.Time{}, teardown.Policy{}, false
		w.change(HealthCheck, "withdraws the request for %s", m.Name)
	}
}

func (w *World) request(who Actor, m *Machine) {
	m.remediated, m.Remediation = true, machines.RemediationStatus{}
	m.Health.Request, m.Health.Requested, m.Health.Policy = w.serial("request"), time.Now().Truncate(time.Second), w.Policy
	m.Health.CheckFailed, m.Health.BootID = true, "boot-"+strconv.Itoa(m.VM.Boots)
	w.change(who, "requests the remediation of %s", m.Name)
}
