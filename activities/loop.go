package activities

import (
	"context"
	"sync/atomic"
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
	if name == teardown.Custom && in.Custom.Step.IsCustom() {
		name = in.Custom.Step
	}
	result, err := a.runStep(ctx, name, in)
	if err == nil && name == teardown.Finish && in.Receipt != nil {
		err = a.issueReceipt(ctx, in)
	}
	return result, err
}

// runStep repeats passes until the step ends or is parked. Waiting here and in retries, and not in the workflow, keeps
// the history short however long a step is blocked.
func (a *Activities) runStep(activityCtx context.Context, name teardown.Step, in teardown.StepInput) (teardown.StepResult, error) {
	runner, err := a.runner()
	if err != nil {
		return teardown.StepResult{}, err
	}
	// The heartbeat, the signals and the watches all end with the activity.
	ctx, heartbeat := a.startHeartbeat(activityCtx, in.Progress)
	defer heartbeat.stop()
	s := &attempt{
		Activities: a, name: name, input: in, heartbeat: heartbeat, execution: runner.Begin(name, in, heartbeat.progress(), heartbeat.publish),
		signals: &signals{heartbeat: heartbeat, step: name, muted: in.Pause != nil, log: a.Logger.With("machine", in.Machine.String(), "step", name)},
		events:  make(chan struct{}, 1),
	}
	go s.keepTelling(ctx)

	result, err := s.repeatPasses(ctx)
	if err != nil {
		heartbeat.flush(ctx)
	}
	if err != nil && ctx.Err() != nil {
		// The workflow cancels an activity to intervene, and goes on from the progress that this hands back. The SDK
		// finds the cancellation in the cause. The context also ends when the run is terminated.
		return teardown.StepResult{}, handBack("the activity was interrupted", teardown.Interrupted, temporal.NewCanceledError(s.execution.Unfinished()))
	}
	return result, err
}

// attempt is one attempt of Temporal's at a step's activity.
type attempt struct {
	*Activities
	name      teardown.Step
	input     teardown.StepInput
	execution *step.Execution
	heartbeat *heartbeat
	signals   *signals
	// known is the inventory after the latest pass.
	known atomic.Pointer[teardown.Inventory]
	// events has an entry if a watch has reported a change since the last pass began.
	events chan struct{}
}

// keepTelling runs beside the passes, so that none waits for it.
func (s *attempt) keepTelling(ctx context.Context) {
	for ticks := time.Tick(signalInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			s.tellIfDue(ctx)
		}
	}
}

// tellIfDue tells the workflow, and people, of the step's blocker.
func (s *attempt) tellIfDue(ctx context.Context) {
	s.signals.sendIfDue(ctx)
	s.notifyIfDue(ctx)
}

func (s *attempt) repeatPasses(ctx context.Context) (teardown.StepResult, error) {
	s.residents.Add(1)
	defer s.residents.Add(-1)
	if s.execution.WaitsFirst() {
		if err := s.awaitNextPass(ctx); err != nil {
			return teardown.StepResult{}, err
		}
	}
	for {
		admitted, leave, err := s.admitPass(ctx)
		if err != nil {
			return teardown.StepResult{}, err
		}
		result, waiting := s.execution.Pass(admitted)
		leave()
		s.known.Store(new(s.execution.Inventory()))
		if waiting == nil {
			return result, nil
		}
		if err := s.park(ctx); err != nil {
			return teardown.StepResult{}, err
		}
		if err := s.awaitNextPass(admitted); err != nil {
			return teardown.StepResult{}, err
		}
	}
}

func (s *attempt) awaitNextPass(ctx context.Context) error {
	s.execution.Watch(ctx, func() {
		select {
		case s.events <- struct{}{}:
		default:
		}
	})
	atLeast, atMost := s.execution.Delay()
	if err := sleep(ctx, atLeast, nil); err != nil {
		return err
	}
	return sleep(ctx, atMost-atLeast, s.events)
}

// sleep ends early on an event, and with an error when the activity or its worker must stop.
func sleep(ctx context.Context, longest time.Duration, events <-chan struct{}) error {
	over := time.After(longest)
	for wake := events; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-activity.GetWorkerStopChannel(ctx):
			return handBack("the worker is stopping, and another will go on", teardown.WorkerStopping, nil)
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
