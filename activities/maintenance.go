package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/maintenance"
	"github.com/decom/decom/internal/teardown"
)

const (
	// A Maintenance's passes are at least passGap apart. Each lists all Machines and Nodes, so in a large cluster they are
	// passShare times as far apart as one takes.
	passGap   = time.Second
	passShare = 4
	// parkedPassGap is the time between the passes of a Maintenance that has come no further for a while.
	parkedPassGap = 18 * time.Second
)

// coordinate repeats a Maintenance's passes until its workflow has something to do or to show. As with a step, waiting
// here and in retries keeps the history short.
func (a *Activities) coordinate(activityCtx context.Context, in teardown.CoordinateInput) (teardown.CoordinateResult, error) {
	if err := a.handBackForeign(activityCtx, in.Installation); err != nil {
		return teardown.CoordinateResult{}, err
	}
	runner, err := a.runner()
	if err != nil {
		return teardown.CoordinateResult{}, err
	}
	ctx, heartbeat := a.startHeartbeat(activityCtx, teardown.Progress{})
	defer heartbeat.stop()
	info, coordinator := activity.GetInfo(ctx), maintenance.Coordinator{Runner: runner, Halted: a.Halted}
	in.Installation.Temporal = info.Namespace

	for first := time.Now(); ; {
		began := time.Now()
		result, err := coordinator.Pass(ctx, in.MaintenanceRef)
		gap, waits := max(passGap, passShare*time.Since(began)), result.Progress.Message
		switch {
		case err == nil && (result.Ended || result.Rest > 0 || len(result.Start) == 0 && result.Progress.Differs(in.Shown)):
			return result, nil
		case err == nil && len(result.Start) > 0:
			// A run that ends without an answer is started again, which must not happen without a pause.
			return result, sleep(ctx, time.Until(first.Add(passGap/4)), nil)
		case errors.Is(err, teardown.ErrChanged):
			gap /= passShare
		case err != nil:
			waits = err.Error()
		}
		if parked := info.Attempt > 1 || time.Since(first) > patience; parked && !errors.Is(err, teardown.ErrChanged) {
			return teardown.CoordinateResult{}, temporal.NewApplicationErrorWithOptions(teardown.Clip(waits, 300), teardown.Parked, temporal.ApplicationErrorOptions{
				Category: temporal.ApplicationErrorCategoryBenign, NextRetryDelay: max(gap, min(time.Since(info.ScheduledTime)/passShare, parkedPassGap)),
			})
		}
		if err := sleep(ctx, gap, nil); err != nil {
			return teardown.CoordinateResult{}, err
		}
	}
}

// PlanDeletions returns what the deletion of each machine of a set would do now, and what would block them only together.
// Like Plan, it needs no Temporal and changes nothing.
func (a *Activities) PlanDeletions(ctx context.Context, set maintenance.Set) (maintenance.SetPlan, error) {
	runner, err := a.runner()
	if err != nil {
		return maintenance.SetPlan{}, err
	}
	return maintenance.PlanDeletions(ctx, runner, set)
}

// PlanMaintenance is PlanDeletions for a Maintenance of the set. It fails for one that would be refused.
func (a *Activities) PlanMaintenance(ctx context.Context, object *v1alpha1.Maintenance, set maintenance.Set) (maintenance.SetPlan, error) {
	runner, err := a.runner()
	if err == nil {
		err = maintenance.Check(ctx, runner, object, set)
	}
	if err != nil {
		return maintenance.SetPlan{}, err
	}
	return maintenance.Plan(ctx, runner, object, set)
}
