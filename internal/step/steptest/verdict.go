package steptest

import (
	"slices"

	"github.com/decom/decom/internal/teardown"
)

// judgeOutcome checks that what a step reports is true.
func (w *World) judgeOutcome(a *attempt, outcome teardown.Outcome, skipped bool) {
	m := a.run.Machine
	if m.misled() || a.accidents != w.accidents {
		return
	}
	if outcome.State == teardown.Done && !w.achieved(a, outcome) {
		w.violate("%s of %s is reported as done, which it is not: %s", outcome.Step, m.Name, outcome.Summary)
	}
	// After a skip, or without the cloud's answer, a step lists what may remain and says so.
	if skipped || len(w.broken) > 0 || w.Cloud.WrongScope {
		return
	}
	for _, id := range outcome.Leftovers {
		claimed := slices.ContainsFunc(m.claimed, func(disk *Disk) bool { return disk.ID == id && !disk.Gone })
		if !claimed && !w.exists(m, id) && !unsure(outcome) {
			w.violate("%s of %s lists %s as left over, which does not exist", outcome.Step, m.Name, id)
		}
	}
}

func (w *World) achieved(a *attempt, outcome teardown.Outcome) bool {
	m := a.run.Machine
	switch vm := m.VM; outcome.Step {
	case teardown.DetachLB:
		return len(vm.In) == 0 || a.reattached != m.reattached
	case teardown.Reboot:
		return vm.Boots > 0
	case teardown.Drain:
		return len(m.Node.Pods) == 0 || m.drainWaived || m.mayAbandonPods() || !m.ordered || w.node(m.NodeName) != m.Node
	case teardown.LeaveEtcd, teardown.PruneEtcd:
		return !m.Member.listed()
	case teardown.DestroyVM:
		return vm.Power == teardown.PowerGone
	case teardown.DeleteNICs:
		return !slices.ContainsFunc(vm.NICs, func(nic *NIC) bool { return !nic.Gone && !nic.Users })
	case teardown.Restore:
		return len(vm.In) == len(w.Cloud.Balancers) || m.raced || vm.Power != teardown.PowerOn
	default:
		return true
	}
}

// remainsOf returns what the cloud still has of the machine's own.
func (w *World) remainsOf(m *Machine) []string {
	var ids []string
	if m.restored {
		return nil
	}
	if m.VM.Power != teardown.PowerGone {
		ids = append(ids, m.VM.ID)
	}
	for _, disk := range m.VM.Disks {
		if !disk.Gone && !disk.Persistent {
			ids = append(ids, disk.ID)
		}
	}
	for _, nic := range m.VM.NICs {
		if !nic.Gone && !nic.Users {
			ids = append(ids, nic.ID)
		}
	}
	return ids
}

// Judge returns the rules that decom has broken so far. The world must be at rest.
func (w *World) Judge() []string {
	for _, m := range w.Machines {
		if m.run != nil && !m.run.Closed {
			for _, t := range m.run.tasks {
				w.judgeOpen(m.run, t)
			}
			w.judgeHolds(m.run)
		} else {
			w.judgeMarks(m)
			w.judgeHelpers(m)
			w.judgeFinal(m)
		}
	}
	for _, mt := range w.Maintenances {
		w.judgeMaintenance(mt)
	}
	for _, lease := range w.leases {
		if m := w.Machine(holderOf(lease)); m.run == nil || m.run.Closed {
			w.violate("Lease %s is left behind by %s", lease.Name, m.Name)
		}
	}
	return w.violations
}

// judgeMarks checks a machine that has no open run.
func (w *World) judgeMarks(m *Machine) {
	if m.Moving || w.Cluster.Rival {
		return
	}
	if m.authority != "" {
		w.violate("the authority of %s is left behind", m.Name)
	}
	if m.Infra.PausedByDecom && !m.Infra.Gone {
		w.violate("decom's pause is left on InfraMachine %s", m.Name)
	}
	if m.Gone {
		return
	}
	if m.Status != "" || m.record.Open != "" {
		w.violate("decom's annotations are left on %s", m.Name)
	}
	if m.deleting() && (m.Holds.Drain || m.Holds.Terminate || m.Holds.Finalizer) {
		w.violate("decom holds %s, which has no run", m.Name)
	}
	if !m.deleting() {
		w.judgeSetMarks(m)
	}
	if !m.deleting() && w.HasNode(m) && len(m.Node.Annotations) > 0 {
		w.violate("decom's marks are left on Node %s", m.NodeName)
	}
}

// judgeOpen checks that a step that has not ended shows an obstacle which the world really has.
func (w *World) judgeOpen(r *Run, t *task) {
	blocker := blockerIn(t.wait)
	switch {
	case blocker == nil:
		w.violate("%s of %s waits for ever, and is not blocked: %v", t.step, r.Machine.Name, t.wait)
	case blocker != nil && !w.has(r, blocker.Reason):
		w.violate("%s of %s is blocked by what is not there (%s): %s", t.step, r.Machine.Name, blocker.Reason, blocker.What)
	}
}

// explainsWait reports whether a step has stalled on a native controller that would be stuck without decom too.
func (w *World) explainsWait(r *Run, t *task) bool {
	m := r.Machine
	if m.API == teardown.OpenShift && m.Member.listed() && !m.Member.alive() && !w.HasNode(m) {
		// That member is the sweep's to remove, and this world runs none.
		return true
	}
	if !m.deleting() || m.Holds.Drain {
		return false
	}
	if !m.Holds.Drained {
		// Cluster API's own drain waits for the object of a wait-completed Pod, even of one that has completed.
		awaited := slices.ContainsFunc(m.Node.Pods, func(pod *Pod) bool { return pod.WaitCompleted })
		return awaited || m.Node.protected() || len(m.Node.volumes()) > 0 || len(m.Holds.OthersDrain) > 0 || !w.ServesAPI()
	}
	// The control plane's controller serves one Machine at a time, and only while etcd can spare its member.
	_, deleting := w.controlPlanes()
	return slices.Contains(m.Holds.OthersTerminate, w.ownersHook()) && !m.Holds.Terminate && t.step != teardown.PruneEtcd &&
		(deleting > 1 || m.Member.listed() && !w.survivesRemoval(m.Member))
}

// has reports whether the world has an obstacle of this kind in the run's way.
func (w *World) has(r *Run, reason teardown.Reason) bool {
	for _, broken := range w.broken {
		if broken == reason {
			return true
		}
	}
	m := r.Machine
	others := func(is func(*Machine) bool) bool {
		return slices.ContainsFunc(w.Machines, func(other *Machine) bool { return other != m && is(other) })
	}
	switch reason {
	case teardown.ReasonPaused:
		return m.Paused || w.Cluster.Paused || r.pause != nil
	case teardown.ReasonBadInput:
		return m.badRecord != nil || w.Cluster.Gone
	case teardown.ReasonIdentity:
		return others(func(other *Machine) bool { return other.ProviderID == m.ProviderID || other.Address == m.Address })
	case teardown.ReasonWorkloadAPI:
		return !w.ServesAPI()
	case teardown.ReasonEtcdUnreachable:
		return !w.etcdAnswers()
	case teardown.ReasonLastBackend:
		return !others(func(other *Machine) bool { return !other.Gone && len(other.VM.In) > 0 && w.serves(other.NodeName) })
	case teardown.ReasonForeignHook:
		return len(without(m.Holds.OthersDrain, operatorHook))+len(without(m.Holds.OthersTerminate, w.ownersHook())) > 0
	case teardown.ReasonEviction:
		return m.Node.protected() || m.Node.lingers() || m.API == teardown.OpenShift && others(func(other *Machine) bool { return other.ControlPlane && other.Node.protected() })
	case teardown.ReasonVolumes:
		return len(m.Node.volumes()) > 0
	case teardown.ReasonQuorum:
		if r.Trigger == teardown.PlannedReboot && !w.SurvivesLoss(m) {
			// A member that reboots still counts towards the quorum.
			return true
		}
		// A replacement that nothing forces waits until every other control plane votes.
		return m.Member.listed() && (w.quorumAtRisk(m) || r.Trigger == teardown.Replacement && others(func(other *Machine) bool {
			return other.ControlPlane && (!other.Member.votes() || other.Member.Hidden)
		}))
	case teardown.ReasonSlot:
		return m.ControlPlane && others(func(other *Machine) bool {
			cordoned := m.API == teardown.OpenShift && w.HasNode(other) && other.Node.Cordoned
			return other.ControlPlane && (cordoned || !other.Gone && other.deleting() || w.holdsSlot(other) && !other.run.Closed)
		})
	case teardown.ReasonStorm:
		return others(func(other *Machine) bool {
			return w.node(other.NodeName) != nil && !other.Node.ready() || other.run != nil && !other.run.Closed
		})
	case teardown.ReasonOwner:
		return m.Health.Owner == "" || m.Health.OwnerRefuses || !m.Health.CheckFailed
	case teardown.ReasonNotServing:
		return !w.serves(m.NodeName) || m.Member.listed() && m.Member.Hidden
	case teardown.ReasonApproval:
		return m.Health.Policy.RequireApproval && m.record.Approved != m.Health.Request
	case teardown.ReasonCustomStep:
		return w.failsFor(r)
	case teardown.ReasonStalled:
		return w.failsFor(r) || w.Cloud.Unsupported || len(w.asleep) > 0 || m.VM.Slow || m.letGo && !m.Gone || len(r.tasks) > 0 && w.explainsWait(r, r.tasks[0])
	case teardown.ReasonEtcdOperator:
		live, _ := w.controlPlanes()
		hooked := slices.Contains(m.Holds.OthersDrain, operatorHook)
		return live == 0 && hooked || m.Member.listed() && (!w.operatorRemoves(m.Member) || !hooked)
	default:
		return false
	}
}

// quorumAtRisk reports whether the voters that are sure to stay would be too few without the machine's.
func (w *World) quorumAtRisk(m *Machine) bool {
	voters, staying := 0, 0
	for _, member := range w.Members {
		switch {
		case member == m.Member:
		case member.Learner || member.Name == "", m.API == teardown.OpenShift && !member.alive():
			return true
		default:
			voters++
			if member.alive() && !member.Hidden && !member.machine.losingVM() && (!w.config.Kubeadm || !member.machine.deleting()) {
				staying++
			}
		}
	}
	if w.etcdOutOfReach() && w.config.Kind != "" && w.HasNode(m) && len(m.Holds.OthersTerminate) == 0 {
		// The member is still listed when its VM ends.
		voters++
	}
	return staying <= voters/2
}
