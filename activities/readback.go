package activities

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/decom/decom/internal/cloud/quota"
	"github.com/decom/decom/internal/teardown"
)

// readBack repeats its passes until the Machine of an observed deletion is gone, and what remains has been read. Like a
// step, it is parked once it has waited for long.
func (a *Activities) readBack(activityCtx context.Context, in teardown.Observation) (teardown.Aftermath, error) {
	if err := a.handBackForeign(activityCtx, in.Installation); err != nil {
		return teardown.Aftermath{}, err
	}
	runner, err := a.runner()
	if err != nil {
		return teardown.Aftermath{}, err
	}
	ctx, heartbeat := a.startHeartbeat(activityCtx, teardown.Progress{})
	defer heartbeat.stop()
	for watch := heartbeat.progress().Watch; ; {
		leave, err := a.gate().Enter(ctx, in.Machine.FairnessKey())
		if err != nil {
			return teardown.Aftermath{}, err
		}
		after, gap, err := runner.ReadBack(quota.LowPriority(ctx), in, &watch)
		leave()
		if after != nil {
			a.Logger.Info("Read back what an observed deletion has left", "machine", in.Machine.String(), "leftovers", after.Leftovers, "order", after.Order, "notSeen", after.NotSeen)
			return *after, nil
		}
		heartbeat.update(func(state *teardown.Progress) { state.Watch = watch })
		if gap = max(gap, a.leastWatchGap(ctx, in.Snapshot.ControlPlane)); gap >= parkedPassGap {
			why := "waiting for the Machine to go"
			if err != nil {
				why = teardown.Clip(err.Error(), 300)
			}
			heartbeat.flush(ctx)
			return teardown.Aftermath{}, temporal.NewApplicationErrorWithOptions(why, teardown.Parked, temporal.ApplicationErrorOptions{
				Category: temporal.ApplicationErrorCategoryBenign, NextRetryDelay: gap,
			})
		}
		if err := sleep(ctx, gap, nil); err != nil {
			heartbeat.flush(ctx)
			return teardown.Aftermath{}, err
		}
	}
}

// orderPatience is how long a control plane is watched closely, to see whether it leaves etcd or its load balancers first.
const orderPatience = 30 * time.Minute

// leastWatchGap keeps the deletion of a whole fleet, and one that is stuck, from loading the servers.
func (a *Activities) leastWatchGap(ctx context.Context, controlPlane bool) time.Duration {
	waited := time.Since(activity.GetInfo(ctx).ScheduledTime)
	if controlPlane && waited < orderPatience || waited < patience && a.gate().Busy() == 0 {
		return 0
	}
	return parkedPassGap
}
