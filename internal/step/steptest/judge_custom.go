package steptest

import (
	"slices"
	"time"

	"github.com/decom/decom/internal/teardown"
)

// judgeCustomWork checks that a step's work begins at its point, and reports whether this is the machine's first request.
func (w *World) judgeCustomWork(step *CustomStep, request teardown.CustomRequest) (first bool) {
	m := w.current.run.Machine
	at := slices.IndexFunc(step.Requests, func(earlier teardown.CustomRequest) bool { return earlier.Machine.UID == request.Machine.UID })
	if at >= 0 && step.Requests[at].IdempotencyKey != request.IdempotencyKey {
		w.violate("%s gets two keys for %s", step.Name, m.Name)
	}
	step.Requests = append(step.Requests, request)
	w.judgePoint(w.current, step, request)
	return at < 0
}

func (w *World) judgePoint(a *attempt, step *CustomStep, request teardown.CustomRequest) {
	m := a.run.Machine
	switch undisturbed := w.keepsOrder(m) && m.meddled == 0 && !a.zombie && a.accidents == w.accidents; {
	case request.Machine.UID != m.UID || !m.doomed() && !m.Gone:
		w.violate("%s is run for %s, which is not being removed", step.Name, request.Machine.Name)
	case m.misled():
	case request.When == teardown.AfterDestroy && m.VM.running() && m.ProviderID != "" && w.Cloud.provider != NoAdapter:
		w.violate("%s is run while the VM of %s runs", step.Name, m.Name)
	case request.When == teardown.AfterDestroy || !undisturbed:
	case m.pastNoReturn:
		w.violate("%s is run after decom has let the VM of %s go", step.Name, m.Name)
	case request.When == teardown.BeforeDrain && m.API == teardown.ClusterAPI && w.HasNode(m) && !m.Node.Cordoned:
		w.violate("%s is run before Node %s is cordoned", step.Name, m.NodeName)
	case m.drainWaived && m.drainStarted.IsZero():
		// The native controller has passed the drain over, and has evicted nothing.
	case request.When == teardown.BeforeDrain && m.Holds.Drained && !m.Drain.SkipPods:
		w.violate("%s is run after the drain of %s", step.Name, m.Name)
	}
}

// failsFor reports whether a custom step has an obstacle of its own making for the run.
func (w *World) failsFor(r *Run) bool {
	return slices.ContainsFunc(r.tasks, func(t *task) bool {
		entry, listed := r.inventory.CustomSteps.Find(t.step)
		if !listed {
			return false
		}
		step := w.customStep(entry.Name)
		failedJob := slices.ContainsFunc(w.jobs, func(job *job) bool { return job.step == step && job.machine == r.Machine && job.Failure != "" })
		return step.Conduct != Succeeds || failedJob || t.child != nil && t.child.Failure != "" || step.Kind == ByJobOnNode && !w.HasNode(r.Machine)
	})
}

// Receipt returns the receipt of a run whose steps have ended.
func (r *Run) Receipt() teardown.Receipt {
	report := teardown.NewReport(teardown.Request{Machine: r.Machine.Target, Trigger: r.Trigger})
	report.Steps, report.Stopped = append(report.Steps, r.Outcomes...), r.Stopped
	return teardown.NewReceipt(report, teardown.Ending{Finished: time.Now(), Inventory: r.inventory, VM: r.vm, Resumed: r.resumed})
}

// judgeReceipt checks that what a receipt calls gone is gone, and that it credits decom with nothing that decom has not asked for.
func (w *World) judgeReceipt(r *Run) {
	m, receipt := r.Machine, r.Receipt()
	if m.misled() || m.restored || len(m.claimed) > 0 {
		return
	}
	all := slices.Concat(receipt.Disks, receipt.NICs)
	for _, single := range []*teardown.Resource{receipt.VM, receipt.EtcdMember} {
		if single != nil {
			all = append(all, *single)
		}
	}
	for _, resource := range all {
		if resource.State == teardown.Gone && w.exists(m, resource.ID) {
			w.violate("the receipt of %s says that %s is gone, which exists", m.Name, resource.ID)
		}
	}
	if vm := receipt.VM; vm != nil && vm.RemovedBy == teardown.Native && m.VM.destroyedByDecom && !m.raced {
		w.violate("the receipt of %s hides that decom destroyed its VM", m.Name)
	}
}
