package activities

import (
	"context"
	"fmt"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"

	"github.com/decom/decom/internal/teardown"
)

func (a *Activities) registerObserving(registry worker.ActivityRegistry) {
	registry.RegisterActivityWithOptions(a.lookAtObserved, activity.RegisterOptions{Name: teardown.Look})
}

// lookAtObserved makes the plan of an observed run. Like a real run it takes the request from Kubernetes, so that
// write access to Temporal shows nothing of a cluster that has not opted in.
func (a *Activities) lookAtObserved(ctx context.Context, in teardown.Observation) (teardown.Plan, error) {
	return a.makePlan(ctx, in.Request, func(ctx context.Context, p *planner) error {
		switch m := p.machine; {
		case m.Cluster.Gone:
			p.plan.Abandon("the Cluster was gone before decom could look")
		case m.Mode != teardown.ModeObserve:
			p.plan.Abandon("the cluster is not in mode observe")
		case in.Trigger == teardown.Remediation && m.Gone:
			p.plan.Abandon("the Machine was gone before decom could look")
		case in.Trigger == teardown.Remediation:
			return p.foresee(ctx)
		case in.Trigger != teardown.Deletion || !m.Gone && !m.Deleting():
			p.plan.Abandon(fmt.Sprintf("nothing in Kubernetes asks for this %s", in.Trigger))
		case m.Gone:
			p.machine = in.Snapshot.Restore(m)
			return p.seeRemains(ctx, "the Machine was gone")
		case m.Infra.Going():
			return p.seeRemains(ctx, "its provider had been told to destroy it")
		default:
			err := p.foresee(ctx)
			if p.plan.Drain != nil {
				p.plan.Outcome(teardown.Drain).Summary += "; nothing held the Machine, so Pods may have gone before decom looked"
			}
			return err
		}
		return nil
	})
}

// seeRemains is for a deletion that was all but over at the first look. What each step would have done can no
// longer be known, so they only say what is left.
func (p *planner) seeRemains(ctx context.Context, state string) error {
	p.plan.Stopped = "seen too late: " + state + " before decom could look"
	if err := p.adoptRecord(ctx); err != nil {
		return err
	}
	forms := map[teardown.Step]planFunc{}
	for _, step := range teardown.Steps() {
		forms[step] = func(context.Context, *planner) (teardown.Outcome, error) { return teardown.Skip("not seen"), nil }
	}
	forms[teardown.DestroyVM] = func(ctx context.Context, p *planner) (teardown.Outcome, error) {
		vm, err := p.seeVM(ctx)
		if vm == "" {
			return notSeen(err), nil
		}
		return teardown.Skip(fmt.Sprintf("the cloud showed VM %s as %s", p.inventory.Instance.ID, vm)), nil
	}
	forms[teardown.PruneEtcd] = func(ctx context.Context, p *planner) (teardown.Outcome, error) {
		if why := p.machine.NoEtcd(); why != "" {
			return teardown.Skip(why), nil
		}
		switch s, err := p.seeSeat(ctx); {
		case err != nil:
			return notSeen(err), nil
		case s.taken:
			return teardown.Leave("etcd still listed the member, which a run removes before the VM goes", s.member.ID), nil
		}
		return teardown.Skip("etcd listed no member of this machine's"), nil
	}
	return p.walk(ctx, forms)
}

func notSeen(why error) teardown.Outcome {
	if why == nil {
		return teardown.Skip("not seen")
	}
	return teardown.Skip("not seen: " + teardown.Clip(why.Error(), 300))
}
