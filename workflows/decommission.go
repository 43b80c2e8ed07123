// Package workflows is decom's state machine. Its code is deterministic: open runs replay it.
package workflows

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/decom/decom/internal/teardown"
)

const (
	// DecommissionName is the workflow type of a removal.
	DecommissionName = "Decommission"
	// MaintainMachineName is the workflow type of one machine's planned reboot or replacement. It is a type of its own so
	// that a worker of an older decom leaves it to a newer one.
	MaintainMachineName = "MaintainMachine"
)

// Workflows holds what the workflows must know of their worker.
type Workflows struct {
	// Searchable reports, without blocking, whether Temporal still has decom's search attributes.
	// If it is nil, a run that was started with them counts on them.
	Searchable func() bool
	// HeartbeatTimeout is how long a killed worker delays a step; the default is 6 s. It applies to the activities that
	// are scheduled from now on.
	HeartbeatTimeout time.Duration
	// UrgentQueue, if set, is a task queue that the worker serves too, and on which no backlog builds up. It gets the
	// activities of control planes, remediations, interventions and sweeps.
	UrgentQueue string
}

func (w Workflows) heartbeatTimeout() time.Duration {
	return cmp.Or(w.HeartbeatTimeout, teardown.DefaultHeartbeatTimeout)
}

// Register registers the zero Workflows, which is enough to replay any history.
func Register(registry worker.WorkflowRegistry) { Workflows{}.Register(registry) }

// Register registers the workflows under their fixed names.
func (w Workflows) Register(registry worker.WorkflowRegistry) {
	registry.RegisterWorkflowWithOptions(w.decommission, workflow.RegisterOptions{Name: DecommissionName})
	registry.RegisterWorkflowWithOptions(w.sweepMembers, workflow.RegisterOptions{Name: SweepMembersName})
	registry.RegisterWorkflowWithOptions(w.sweepClusters, workflow.RegisterOptions{Name: SweepClustersName})
	registry.RegisterWorkflowWithOptions(w.maintain, workflow.RegisterOptions{Name: MaintainName})
	registry.RegisterWorkflowWithOptions(w.maintainMachine, workflow.RegisterOptions{Name: MaintainMachineName})
	registry.RegisterWorkflowWithOptions(observe, workflow.RegisterOptions{Name: ObserveName})
	registry.RegisterWorkflowWithOptions(w.aftermath, workflow.RegisterOptions{Name: AftermathName})
	registry.RegisterWorkflowWithOptions(notify, workflow.RegisterOptions{Name: NotifyName})
}

// decommission takes one machine out of service, unless it is only unhealthy and a reboot cures it.
func (w Workflows) decommission(ctx workflow.Context, request teardown.Request) (teardown.Report, error) {
	r := w.newRun(ctx, request)
	if err := r.listen(ctx); err != nil {
		return r.report, err
	}
	if request.Trigger == teardown.Remediation {
		r.doLive(ctx, teardown.Assess)
		r.doLive(ctx, teardown.DetachLB)
		r.doLive(ctx, teardown.Reboot)
		r.doLive(ctx, teardown.HandOver)
		r.doLive(ctx, teardown.Restore)
		r.doLive(ctx, teardown.AwaitWithdrawal)
	}
	return r.remove(ctx)
}

// maintainMachine reboots or replaces one machine for a Maintenance.
func (w Workflows) maintainMachine(ctx workflow.Context, request teardown.Request) (teardown.Report, error) {
	r := w.newRun(ctx, request)
	if err := r.listen(ctx); err != nil {
		return r.report, err
	}
	if request.Trigger == teardown.PlannedReboot {
		r.doLive(ctx, teardown.Admit)
		r.doLive(ctx, teardown.DetachLB)
		r.doLive(ctx, teardown.Drain)
		r.doLive(ctx, teardown.Reboot)
		r.doLive(ctx, teardown.Restore)
	}
	if request.Trigger == teardown.Replacement {
		r.doLive(ctx, teardown.Admit)
		r.doLive(ctx, teardown.Replace)
	}
	return r.remove(ctx)
}

// remove ends every run. The machine is taken out of service if a deletion began the run, or has taken it over.
func (r *run) remove(ctx workflow.Context) (teardown.Report, error) {
	if !r.trigger.OfLiveMachine() {
		r.do(ctx, teardown.MarkDeleting)
		r.resumed = r.inventory.DrainReleased || r.inventory.PastNoReturn
		r.fixCustomSteps(ctx)
		r.do(ctx, teardown.DetachLB)
		r.do(ctx, teardown.Reboot)
		r.doCustom(ctx, teardown.BeforeDrain)
		r.do(ctx, teardown.Drain)
		r.doCustom(ctx, teardown.AfterDrain)
		r.do(ctx, teardown.LeaveEtcd)
		r.do(ctx, teardown.DestroyVM)
		r.do(ctx, teardown.DeleteNICs, teardown.PruneEtcd)
		r.doCustom(ctx, teardown.AfterDestroy)
	}
	return r.finish(ctx)
}
