package clusterapi

import (
	"context"

	nodedrain "github.com/decom/decom/internal/drain"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
)

func customStep() step.Step {
	custom := steps.Custom{Prepare: prepareCustomStep}
	return step.Step{Decide: custom.Decide, Skip: custom.Skip, Readmit: readmitCustomStep, KeepsLeases: steps.MemberMayBeLeaving}
}

// prepareCustomStep keeps a control plane out of its load balancers, and cordons the Node as the drain would.
func prepareCustomStep(ctx context.Context, v *step.View, point teardown.Point) step.Decision {
	if d := balancer().WatchDetached(ctx, v); d.Decided() || point != teardown.BeforeDrain {
		return d
	}
	if d := awaitDrainHooks(v); d.Decided() {
		return d
	}
	switch node, err := nodeToDrain(ctx, v); {
	case noNode(err):
	case err != nil:
		return step.Wait(err)
	case v.Lacks(node, nodedrain.Cordon|nodedrain.Exclusion):
		return step.Do(step.Cordon(node))
	}
	return step.Decision{}
}

// readmitCustomStep takes a control plane's turn back for the drain, which counts on that.
func readmitCustomStep(ctx context.Context, v *step.View) step.Decision {
	if entry, _ := v.CustomEntry(); entry.When != teardown.BeforeDrain {
		return step.Decision{}
	}
	return admitRemoval(ctx, v)
}
