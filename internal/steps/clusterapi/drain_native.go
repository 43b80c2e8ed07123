package clusterapi

import (
	"context"
	"errors"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// awaitNativeDrain returns the wait for a drain that Cluster API has begun by itself. Its condition does not tell a
// drain that is slow from one that is stuck, so the Pods and their budgets decide that.
func awaitNativeDrain(ctx context.Context, v *step.View) error {
	native := v.Machine.AwaitClusterAPI("finish its drain")
	node, err := nodeToDrain(ctx, v)
	if err != nil || v.Machine.Drain.SkipPods {
		return native
	}
	v.WatchNode()
	why := v.BudgetRefusal(ctx, node)
	if wave, err := v.NextWave(ctx, node); why == nil && err == nil && len(wave.Evict) == 0 {
		why = wave.Await()
	}
	if blocker, ok := errors.AsType[*teardown.Blocker](why); ok {
		return teardown.Block(blocker.Reason, blocker.What+"; "+native.Error(), blocker.Fix)
	}
	if pods, ok := errors.AsType[*teardown.Waiting](why); ok {
		pods.Cause = native.Cause
		return pods
	}
	return native
}
