package activities

import (
	"context"
	"slices"
	"time"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// restore puts a machine that is kept back as it was.
func restore(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	outcome := teardown.Skip("the machine was in no load balancer, or never left it")
	if a.machine.Record.Remediation.Detached {
		var err error
		outcome, err = a.reattach(ctx)
		if err != nil && !a.givesUpRestoring(err) {
			return outcome, err
		}
		if err != nil {
			outcome = teardown.Outcome{State: teardown.Skipped, Actor: teardown.Native, Summary: "left to the provider: " + faultOf(err)}
		}
	}
	// The provider attaches at once when it is unpaused, so that comes second.
	return outcome, a.returnToProvider(ctx)
}

// givesUpRestoring keeps a fault of decom's own access from holding a run open whose request was withdrawn.
func (a *attempt) givesUpRestoring(err error) bool {
	blocker := asBlocker(err)
	return a.machine.Health.Request == "" && time.Since(a.began) >= servingTimeout && blocker != nil &&
		blocker.Reason != teardown.ReasonNotServing && blocker.Reason != teardown.ReasonUnexpected
}

func (a *attempt) returnToProvider(ctx context.Context) error {
	if t := a.machine.Record.Remediation; t.Detached {
		if err := a.unpause(ctx); err != nil {
			return err
		}
		t.Detached = false
		if err := a.saveTreatment(ctx, t); err != nil {
			return err
		}
	}
	return a.freeTurn(ctx)
}

func (a *attempt) reattach(ctx context.Context) (teardown.Outcome, error) {
	node, err := a.nodeState(ctx)
	if err != nil {
		return teardown.Outcome{}, err
	}
	if !node.Ready {
		// Waiting here would keep the next request from being served.
		return teardown.Outcome{State: teardown.Skipped, Actor: teardown.Native, Summary: "left to the provider: the Node is not Ready"}, nil
	}
	session, err := a.cloudSession(ctx)
	if err != nil || session == nil {
		return a.leftToProvider(), err
	}
	pools, err := session.Pools(ctx)
	if err != nil {
		return teardown.Outcome{}, err
	}
	out := func(pool teardown.Pool) bool { return !pool.Attached }
	if slices.ContainsFunc(pools, out) {
		if err := a.awaitServing(ctx); err != nil {
			return teardown.Outcome{}, err
		}
		if err := a.operate(ctx, teardown.Restore, func(op *cloud.Operation) error { return session.Attach(ctx, op, pools) }); err != nil {
			return teardown.Outcome{}, err
		}
		if pools, err = session.Pools(ctx); err != nil {
			return teardown.Outcome{}, err
		}
		if slices.ContainsFunc(pools, out) {
			return teardown.Outcome{}, teardown.Wait("the load balancer to list the machine")
		}
	}
	return teardown.Did(a.actor(), "is back in the load balancer"), nil
}

// servingTimeout is how long an API server may take to follow its Node, before that is shown as a blocker.
const servingTimeout = time.Minute

// awaitServing returns nil when the machine's own API server is ready, and its etcd member healthy.
func (a *attempt) awaitServing(ctx context.Context) error {
	cluster, err := a.workloadCluster(ctx)
	if err != nil {
		return err
	}
	fault := cluster.APIServerFault(ctx, a.machine.NodeName)
	if fault == "" && a.machine.NoEtcd() == "" {
		s, err := a.findSeat(ctx)
		if err != nil {
			return err
		}
		if !s.taken || s.member.Health != teardown.Healthy {
			fault = "its etcd member is not healthy"
		}
	}
	switch {
	case fault == "":
		return nil
	case time.Since(a.began) < servingTimeout:
		return &teardown.Waiting{For: "the machine to serve: " + fault, AtMost: time.Second}
	}
	// Whatever is wrong with it, it must not keep the other control planes from being repaired.
	if err := a.freeTurn(ctx); err != nil {
		return err
	}
	return teardown.Block(teardown.ReasonNotServing, "the machine stays out of the load balancer: "+fault, "repair it, or delete the Machine")
}

// awaitWithdrawal keeps the run open while its request stands, or the next run would take that for a relapse.
func awaitWithdrawal(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	health := a.machine.Health
	if health.Request == "" {
		return teardown.Did(teardown.Native, "the request is withdrawn"), nil
	}
	node, err := a.nodeState(ctx)
	if err != nil {
		return teardown.Outcome{}, err
	}
	if teardown.JudgeNode(health, node, time.Now()) == teardown.NodeUnhealthy {
		return teardown.Skip("the machine has failed again, which gets a run of its own"), nil
	}
	return teardown.Outcome{}, teardown.Wait("the health check to withdraw its request")
}
