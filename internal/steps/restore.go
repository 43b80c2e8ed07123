package steps

import (
	"context"
	"slices"
	"time"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// servingTimeout is how long an API server may take to follow its Node, before that is shown as a blocker.
const servingTimeout = time.Minute

// ReturnToProvider lifts the pause, after which the provider keeps the machine in its load balancers.
func ReturnToProvider(v *step.View) step.Decision {
	state := v.Machine.Record.Remediation
	if !state.Detached {
		return step.Decision{}
	}
	state.Detached = false
	return step.Do(step.Unpause(), SaveReboot(v, state))
}

// EndRestore lifts the pause only now, since the provider attaches the machine at once, whether or not it serves.
func EndRestore(v *step.View, outcome teardown.Outcome) step.Decision {
	return ReturnToProvider(v).And(step.ReleaseLeases()).AndEnd(outcome)
}

// SkipRestore leaves the load balancers to the provider.
func SkipRestore(_ context.Context, v *step.View, by string) step.Decision {
	return IfSkippable(SkipCase(v), EndRestore(v, teardown.Skip(by+"; the provider puts the machine back")))
}

// Restore puts a machine that is kept back in its load balancers. It leaves that to the provider if a blocker lasts for
// which givesUp is true.
func Restore(ctx context.Context, v *step.View, givesUp func(teardown.Reason) bool) step.Decision {
	if !v.Machine.Record.Remediation.Detached {
		return EndRestore(v, teardown.Skip("the machine was in no load balancer, or never left it"))
	}
	outcome, d := reattach(ctx, v)
	if !d.Decided() {
		return EndRestore(v, outcome)
	}
	return d.Catch(func(err error) step.Decision {
		blocker := teardown.AsBlocker(err)
		if time.Since(v.Began) >= servingTimeout && blocker != nil && blocker.Reason != teardown.ReasonUnexpected && givesUp(blocker.Reason) {
			return EndRestore(v, LeftTo("the provider", blocker.What))
		}
		return step.Wait(err)
	})
}

// reattach returns the step's outcome once it has nothing more to decide.
func reattach(ctx context.Context, v *step.View) (outcome teardown.Outcome, _ step.Decision) {
	node, err := NodeState(ctx, v)
	if err != nil {
		return outcome, step.Wait(err)
	}
	if !node.Ready {
		// Waiting here would keep the next request from being served.
		return LeftTo("the provider", "the Node is not Ready"), step.Decision{}
	}
	if hasCloud, err := v.HasCloud(ctx); !hasCloud {
		return LeftToProvider(v), step.Wait(err)
	}
	switch pools, err := v.Pools(ctx); {
	case err != nil:
		return outcome, step.Wait(err)
	case !slices.ContainsFunc(pools, func(pool teardown.Pool) bool { return !pool.Attached }):
		return teardown.Did(v.Actor(), "is back in the load balancer"), step.Decision{}
	case v.PoolsChanged():
		return outcome, step.Wait(&teardown.Waiting{For: "the load balancer to list the machine",
			Fix: "find out what keeps taking it out of the load balancer, or skip this step to leave that to the provider"})
	default:
		if d := awaitServing(ctx, v); d.Decided() {
			return outcome, d
		}
		return outcome, step.Do(step.Attach(pools))
	}
}

// ServingFault says why a control plane does not serve, or returns "" if its own API server is ready and its etcd member
// healthy.
func ServingFault(ctx context.Context, v *step.View) (string, error) {
	fault, err := v.APIServerFault(ctx)
	if err != nil || fault != "" || v.Machine.NoEtcd() != "" {
		return fault, err
	}
	member, err := v.Member(ctx)
	if err == nil && member.Owned == nil && member.Health != teardown.Healthy {
		fault = "its etcd member is not healthy"
	}
	return fault, err
}

// awaitServing lets its caller go on when the machine has no ServingFault.
func awaitServing(ctx context.Context, v *step.View) step.Decision {
	fault, err := ServingFault(ctx, v)
	switch {
	case fault == "":
		return step.Wait(err)
	case time.Since(v.Began) < servingTimeout:
		return step.Wait(&teardown.Waiting{For: "the machine to serve: " + fault, AtMost: time.Second})
	}
	// Whatever is wrong with this machine, it must not keep the other control planes from being repaired.
	return WaitWithoutLeases(teardown.Block(teardown.ReasonNotServing, "the machine stays out of the load balancer: "+fault, "repair it, or delete the Machine"))
}
