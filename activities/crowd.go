package activities

import (
	"context"

	"go.temporal.io/sdk/temporal"

	"github.com/decom/decom/internal/teardown"
)

// mayBeOneOfMany reports whether this could be the deletion of a worker. Those may come by the hundred, and nothing
// is down while they wait.
func (e *execution) mayBeOneOfMany() bool {
	return !e.known.ControlPlane && e.input.Trigger != teardown.Remediation
}

// knownWorker is false until an attempt has read the Machine.
func (e *execution) knownWorker() bool { return e.known.ClusterUID != "" && !e.known.ControlPlane }

func (e *execution) cluster() string {
	return e.input.Machine.Namespace + "/" + e.input.Machine.Cluster
}

// joinCrowd puts off a worker's first step while many of its cluster are under way, provided that decom's hold
// keeps all else from happening meanwhile. It waits as a retry, which needs no heartbeats and adds no event.
func (e *execution) joinCrowd(ctx context.Context) error {
	switch uid := e.input.Machine.UID; {
	case !e.mayBeOneOfMany():
	case e.step == teardown.Finish:
		e.intake.Done(e.cluster(), uid)
	case e.step != teardown.MarkDeleting || e.input.Intervention != nil || e.input.Pause != nil:
		e.intake.Progress(e.cluster(), uid)
	case !e.intake.Admit(e.cluster(), uid):
		if m := e.glance(ctx); m.Target.UID == uid && m.Deleting() && m.Holds.Drain && !m.ControlPlane && m.Record.Open == "" {
			return temporal.NewApplicationErrorWithOptions("waiting its turn among the many workers of its cluster that are being deleted", teardown.Queued,
				temporal.ApplicationErrorOptions{Category: temporal.ApplicationErrorCategoryBenign, NextRetryDelay: e.intake.Postpone(e.cluster())})
		}
	}
	return nil
}

// awaitPlace lets the deleted workers of one cluster make their attempts a few at a time. Hundreds at once would
// slow the management API down until every attempt timed out.
func (e *execution) awaitPlace(ctx context.Context) (leave func(), _ error) {
	if !e.mayBeOneOfMany() || !e.knownWorker() && e.turnstiles.Full(e.cluster()) && e.glance(ctx).ControlPlane {
		return func() {}, nil
	}
	return e.turnstiles.Enter(ctx, e.cluster())
}

// glance reads only the Machine. It returns a zero one on a failure, which the attempt will report.
func (e *execution) glance(ctx context.Context) teardown.Machine {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	m, err := e.Machines.Find(ctx, e.input.Machine.Namespace, e.input.Machine.Name)
	if err != nil {
		return teardown.Machine{}
	}
	return m
}
