package workflows

import (
	"context"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/decom/decom/internal/teardown"
)

const (
	// recallChange marks the runs that read their steps' heartbeats before an intervention.
	recallChange  = "recall-progress"
	recallTimeout = 2 * time.Second
)

// recallProgress notes how far each step under way has come, and reports whether it has asked Temporal. Cancelling an
// activity that is parked ends it with no word from a worker, and Temporal then forgets its heartbeat.
func (r *run) recallProgress(ctx workflow.Context) (asked bool) {
	if r.forgetful = workflow.GetVersion(ctx, recallChange, workflow.DefaultVersion, 1) < 1; r.forgetful {
		return false
	}
	tasks := slices.Clone(r.tasks)
	var activities []workflow.Future
	for _, t := range tasks {
		activities = append(activities, t.activity)
	}
	ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
		ScheduleToCloseTimeout: recallTimeout, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1}, Summary: "Recall how far the steps have come",
	})
	var heartbeats map[teardown.Step]teardown.Progress
	// The progress decides only how outcomes are worded, so an operator is not kept waiting for it.
	if err := workflow.ExecuteLocalActivity(ctx, readHeartbeats).Get(ctx, &heartbeats); err != nil {
		workflow.GetLogger(ctx).Warn("Could not recall how far the steps have come", "error", err)
	}
	for i, t := range tasks {
		if progress, found := heartbeats[t.step.Activity()]; found && t.activity == activities[i] {
			t.progress = progress
		}
	}
	return true
}

// readHeartbeats returns the last heartbeat of each of its run's pending activities.
func readHeartbeats(ctx context.Context) (map[teardown.Step]teardown.Progress, error) {
	run := activity.GetInfo(ctx).WorkflowExecution
	description, err := activity.GetClient(ctx).DescribeWorkflow(ctx, run.ID, run.RunID)
	if err != nil {
		return nil, err
	}
	heartbeats := map[teardown.Step]teardown.Progress{}
	for _, pending := range description.RawResponse.GetPendingActivities() {
		var progress teardown.Progress
		if details := pending.GetHeartbeatDetails(); details != nil && client.NewValue(details).Get(&progress) == nil {
			heartbeats[teardown.Step(pending.GetActivityType().GetName())] = progress
		}
	}
	return heartbeats, nil
}
