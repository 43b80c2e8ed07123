package activities

import (
	"context"

	"go.temporal.io/sdk/temporal"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// throttled reports whether this could be the deletion of a worker machine. Those may come by the hundred, and
// nothing is down while they wait.
func throttled(request teardown.Request, known teardown.Inventory) bool {
	return !known.ControlPlane && request.Trigger != teardown.Remediation
}

func clusterKey(target teardown.Target) string { return target.Namespace + "/" + target.Cluster }

// limitRuns puts off a worker machine's first step while many deletions of its cluster are under way, provided that
// decom's hook keeps all else from happening meanwhile. It waits as a retry, which needs no heartbeat and adds no event.
func (a *Activities) limitRuns(ctx context.Context, name teardown.Step, in teardown.StepInput) error {
	cluster, uid := clusterKey(in.Machine), in.Machine.UID
	switch {
	case !throttled(in.Request, in.Inventory):
	case name == teardown.Finish:
		a.runLimit.Done(cluster, uid)
	case name != teardown.MarkDeleting || in.Intervention != nil || in.Pause != nil:
		a.runLimit.Progress(cluster, uid)
	case !a.runLimit.Admit(cluster, uid):
		if m := a.find(ctx, in.Machine); m.Target.UID == uid && m.Deleting() && m.Holds.Drain && !m.ControlPlane && m.Record.Open == "" {
			return temporal.NewApplicationErrorWithOptions("waiting its turn among the many workers of its cluster that are being deleted", teardown.Queued,
				temporal.ApplicationErrorOptions{Category: temporal.ApplicationErrorCategoryBenign, NextRetryDelay: a.runLimit.Postpone(cluster)})
		}
	}
	return nil
}

// limitPasses lets the deleted worker machines of one cluster make their passes a few at a time. Hundreds at once
// would slow the management API down until every pass timed out.
func (a *Activities) limitPasses(ctx context.Context, request teardown.Request, known teardown.Inventory) (release func(), _ error) {
	cluster := clusterKey(request.Machine)
	// Before its first pass a run does not know its role, and a control plane must not queue behind worker machines.
	if !throttled(request, known) || !known.OfWorkerMachine() && a.passLimit.Full(cluster) && a.find(ctx, request.Machine).ControlPlane {
		return func() {}, nil
	}
	return a.passLimit.Acquire(ctx, cluster)
}

// find reads only the Machine. It returns a zero one on a failure, which the pass will report.
func (a *Activities) find(ctx context.Context, target teardown.Target) teardown.Machine {
	ctx, cancel := context.WithTimeout(ctx, step.PassTimeout)
	defer cancel()
	m, err := a.Machines.Find(ctx, target.Namespace, target.Name)
	if err != nil {
		return teardown.Machine{}
	}
	return m
}
