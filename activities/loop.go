package activities

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// admitStep runs a step only for a run that a starter of this installation could have opened.
func (a *Activities) admitStep(ctx context.Context, name teardown.Step, in teardown.StepInput) (teardown.StepResult, error) {
	info := activity.GetInfo(ctx)
	if why := in.Refusal(info.WorkflowExecution.ID); why != "" {
		return teardown.StepResult{Outcome: teardown.Skip(why), Stop: true}, nil
	}
	if err := a.handBackForeign(ctx, in.Installation); err != nil {
		return teardown.StepResult{}, err
	}
	in.Installation.Temporal = info.Namespace
	return a.runStep(ctx, name, in)
}

// runStep repeats passes until the step ends. Waiting here, and not in the workflow, keeps the history short however
// long a step is blocked.
func (a *Activities) runStep(ctx context.Context, name teardown.Step, in teardown.StepInput) (teardown.StepResult, error) {
	runner, err := a.runner()
	if err != nil {
		return teardown.StepResult{}, err
	}
	if err := a.limitRuns(ctx, name, in); err != nil {
		return teardown.StepResult{}, err
	}
	// The heartbeat, the signals and the watches all end with the activity.
	ctx, end := context.WithCancel(ctx)
	defer end()
	heartbeat := resumeHeartbeat(ctx, in.Progress)
	go heartbeat.beat(ctx)
	if in.Pause == nil {
		go heartbeat.signalBlockers(ctx, name, a.Logger.With("machine", in.Machine.String(), "step", name))
	}

	execution := runner.Begin(name, in, heartbeat.progress(), heartbeat.publish)
	result, err := a.repeatPasses(ctx, execution, in.Request)
	if err != nil && ctx.Err() != nil {
		// The workflow cancels an activity to intervene, and goes on from the progress that this hands back. The SDK
		// finds the cancellation in the cause. The context also ends when the run is terminated.
		return teardown.StepResult{}, benign("the activity was interrupted", teardown.Interrupted, temporal.NewCanceledError(execution.Unfinished()))
	}
	return result, err
}

func (a *Activities) repeatPasses(ctx context.Context, execution *step.Execution, request teardown.Request) (teardown.StepResult, error) {
	events := make(chan struct{}, 1)
	wake := func() {
		select {
		case events <- struct{}{}:
		default:
		}
	}
	for {
		release, err := a.limitPasses(ctx, request, execution.Inventory())
		if err != nil {
			return teardown.StepResult{}, err
		}
		result, waiting := execution.Pass(ctx)
		release()
		if waiting == nil {
			return result, nil
		}
		execution.Watch(ctx, wake)
		atLeast, atMost := execution.Delay()
		if err := sleep(ctx, atLeast, nil); err != nil {
			return teardown.StepResult{}, err
		}
		if err := sleep(ctx, atMost-atLeast, events); err != nil {
			return teardown.StepResult{}, err
		}
	}
}

// sleep ends early on an event, and with an error when the activity or its worker must stop.
func sleep(ctx context.Context, longest time.Duration, events <-chan struct{}) error {
	over := time.After(longest)
	for wake := events; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-activity.GetWorkerStopChannel(ctx):
			return benign("the worker is stopping, and another will go on", teardown.WorkerStopping, nil)
		case <-wake:
			wake, over = nil, time.After(step.EventDelay)
		case <-over:
			// The next pass sees whatever a pending event was about.
			select {
			case <-events:
			default:
			}
			return nil
		}
	}
}
