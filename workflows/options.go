package workflows

import (
	"cmp"
	"hash/fnv"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/decom/decom/internal/teardown"
)

const (
	firstRetry   = time.Second
	longestRetry = 15 * time.Second
)

// waitingOptions are for an activity that waits, inside itself or between its attempts, for as long as it must. Only the
// heartbeat then distinguishes a dead worker from a blocked step.
func (w Workflows) waitingOptions(ctx workflow.Context) workflow.ActivityOptions {
	return workflow.ActivityOptions{
		StartToCloseTimeout: 24 * time.Hour,
		HeartbeatTimeout:    w.heartbeatTimeout(),
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: jitter(ctx, firstRetry), BackoffCoefficient: 2, MaximumInterval: jitter(ctx, longestRetry)},
	}
}

// stepOptions apply to every step.
func (r *run) stepOptions(ctx workflow.Context, step teardown.Step, input teardown.StepInput) workflow.ActivityOptions {
	options := r.worker.waitingOptions(ctx)
	options.WaitForCancellation = true
	options.Priority.PriorityKey = teardown.StepPriority(workflow.GetInfo(ctx).Priority.PriorityKey, step)
	if input.Urgent() || options.Priority.PriorityKey == teardown.UrgentPriority {
		options.TaskQueue, options.Priority.PriorityKey = r.worker.UrgentQueue, teardown.UrgentPriority
	}
	options.TaskQueue = cmp.Or(options.TaskQueue, workflow.GetInfo(ctx).TaskQueueName)
	return options
}

// jitter shortens a delay by up to a third, and differently for each run. Temporal adds none to a retry, so the steps
// of a worker that has died would all return together.
func jitter(ctx workflow.Context, delay time.Duration) time.Duration {
	sum := fnv.New32a()
	_, _ = sum.Write([]byte(workflow.GetInfo(ctx).WorkflowExecution.ID))
	return delay - delay*time.Duration(sum.Sum32()%1000)/3000
}
