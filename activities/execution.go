package activities

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/decom/decom/internal/cloud/quota"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

const (
	attemptTimeout = 45 * time.Second
	// Between attempts a step waits a quarter of the time that it has waited so far, within these bounds.
	shortestPause = 200 * time.Millisecond
	longestPause  = 10 * time.Second
	// watchedPause is the shortest for a wait whose end a watch will report.
	watchedPause = time.Second
	// orphanTimeout is how long a step stays blocked after its Cluster is gone.
	orphanTimeout = 10 * time.Minute
	// eventPause merges a burst of events into one attempt.
	eventPause = 25 * time.Millisecond
)

// execution is one activity on one worker: the attempts at a step, and the little that they share.
// None of it is needed for safety, since a crash loses it.
type execution struct {
	*Activities
	step  teardown.Step
	input teardown.StepInput
	// lifetime ends with the activity. Watches live as long.
	lifetime context.Context
	began    time.Time
	log      *slog.Logger
	progress *progress
	wake     chan struct{}

	watchMachine, watchNode, recheck sync.Once
	// known is the latest inventory, for when the Machine and its record are gone.
	known teardown.Inventory
	// jobs are the cloud jobs under way, by the step that they belong to.
	jobs map[teardown.Step]string
	// outSince is when the machine was first seen outside its load balancers; checkedOut, when last.
	outSince, checkedOut time.Time
	drainStarted         time.Time
	// rest is a pause before the next attempt that no event cuts short, for the sake of a cloud's API limit.
	rest time.Duration
	// watched means that the last attempt looked only at what a watch reports changes of.
	watched bool
	// refusedSince is when the cloud first refused a restart; quorumInDoubtSince, when its guard began to fail.
	refusedSince, quorumInDoubtSince time.Time
	informed                         machines.RemediationStatus
	// strandedSince is when the member last began to lead out of reach.
	strandedSince time.Time
	// vm is the destroy's verdict, which the cloud may give only once.
	vm teardown.Power
}

func newExecution(ctx context.Context, a *Activities, step teardown.Step, in teardown.StepInput) *execution {
	log := a.Logger.With("machine", in.Machine.String(), "step", step)
	progress := resumeProgress(ctx, log)
	if !activity.HasHeartbeatDetails(ctx) {
		progress.state = in.Progress
	}
	return &execution{
		Activities: a, step: step, input: in, known: in.Inventory, log: log, progress: progress,
		wake: make(chan struct{}, 1), jobs: map[teardown.Step]string{},
	}
}

// persist repeats a step until it ends. Waiting here, and not in the workflow, keeps the history short however
// long a step is blocked.
func (e *execution) persist(ctx context.Context, try stepFunc) (teardown.StepResult, error) {
	if err := e.joinCrowd(ctx); err != nil {
		return teardown.StepResult{}, err
	}
	ctx, end := context.WithCancel(ctx)
	defer end()
	e.lifetime = ctx
	go e.progress.beat(ctx)
	if e.input.Pause == nil {
		go e.progress.tellWorkflow(ctx, e.step)
	}

	for e.began = time.Now(); ; {
		leave, err := e.awaitPlace(ctx)
		if err != nil {
			return teardown.StepResult{}, e.interrupted(ctx, err)
		}
		result, err := e.once(ctx, try)
		leave()
		var stop *teardown.Stop
		if errors.As(err, &stop) {
			result.Outcome, result.Stop, err = teardown.Skip(stop.Why), true, nil
		}
		if result.Unfinished != nil {
			return result, nil
		}
		if err == nil {
			result.Outcome.Step, result.Outcome.WasBlockedBy = e.step, e.progress.snapshot().WasBlockedBy
			e.log.Info("Step ended", "state", result.Outcome.State, "summary", result.Outcome.Summary)
			return result, nil
		}
		if err := sleep(ctx, e.rest, nil); err != nil {
			return teardown.StepResult{}, e.interrupted(ctx, err)
		}
		if err := sleep(ctx, pauseAfter(err, time.Since(e.began), e.watched)-e.rest, e.wake); err != nil {
			return teardown.StepResult{}, e.interrupted(ctx, err)
		}
	}
}

func (e *execution) once(ctx context.Context, try stepFunc) (teardown.StepResult, error) {
	bounded, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	a := &attempt{execution: e}
	e.watched = false
	defer a.close()

	var outcome teardown.Outcome
	err := a.begin(bounded)
	if err == nil {
		if e.mayBeOneOfMany() && !a.machine.ControlPlane {
			bounded = quota.LowPriority(bounded)
		}
		outcome, err = try(bounded, a)
	}
	if gaveUp, ok := a.giveUp(err); ok {
		outcome, err = gaveUp, nil
	}
	e.known, e.rest = a.inventory, 0
	e.watched = a.session == nil && a.etcd == nil && (a.workload == nil || e.watched)
	// A drain is driven by its Pods, and asks the cloud only now and then.
	if a.session != nil && e.step != teardown.Drain && !errors.Is(err, teardown.ErrChanged) {
		// A step that is stuck for hours must not use up the account's budget.
		least := a.traits().PollInterval
		if time.Since(e.began) < least {
			// Most changes take a cloud only seconds.
			least /= 3
		}
		e.rest = min(max(time.Since(e.began)/16, least), 8*least)
	}
	e.rest = max(e.rest, a.backOff)
	var stop *teardown.Stop
	if errors.As(err, &stop) && stop.Takeover {
		// The deletion takes its own turn.
		return teardown.StepResult{Outcome: a.takenOver(), Inventory: a.inventory, Takeover: true}, a.freeTurn(bounded)
	}
	if ctx.Err() == nil && !errors.As(err, &stop) && !errors.Is(err, teardown.ErrChanged) {
		if e.input.Intervention != nil && err != nil {
			return e.answerOrder(err), nil
		}
		blocker := a.blockerOf(err)
		e.progress.report(err, blocker)
		a.showStatus(ctx, blocker)
		a.informRequest(ctx, outcome, err)
	}
	if err != nil && a.machine.Target.UID != "" {
		e.watchMachine.Do(func() { e.Machines.Watch(ctx, a.machine, e.nudge) })
	}
	return teardown.StepResult{Outcome: outcome, Inventory: a.inventory, VM: e.vm}, err
}

// giveUp ends a step that is blocked although its Machine and Cluster are both gone. Their credentials tend to
// go with them, and no object is left on which anybody would see the blocker or could release the run.
func (a *attempt) giveUp(err error) (teardown.Outcome, bool) {
	blocked := a.progress.snapshot().Blocker
	if err == nil || asBlocker(err) == nil || blocked == nil || time.Since(blocked.Since) < orphanTimeout ||
		!a.machine.Gone || !a.machine.Cluster.Gone {
		return teardown.Outcome{}, false
	}
	return teardown.Leave("the Cluster is gone, and this could not be verified ("+blocked.What+")", a.inventory.Instance.ID), true
}

func pauseAfter(err error, waited time.Duration, watched bool) time.Duration {
	pause := min(max(waited/4, shortestPause), longestPause)
	var waiting *teardown.Waiting
	switch {
	case errors.As(err, &waiting) && waiting.AtMost > 0:
		return min(pause, waiting.AtMost)
	case errors.Is(err, teardown.ErrChanged):
		return min(max(waited/16, eventPause), longestPause)
	case waiting != nil && watched:
		return max(pause, watchedPause)
	}
	return pause
}

// nudge brings the next attempt forward.
func (e *execution) nudge() {
	select {
	case e.wake <- struct{}{}:
	default:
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
			return temporal.NewApplicationErrorWithOptions("the worker is stopping, and another will go on", "WorkerStopping",
				temporal.ApplicationErrorOptions{Category: temporal.ApplicationErrorCategoryBenign})
		case <-wake:
			wake, over = nil, time.After(eventPause)
		case <-over:
			select {
			case <-events:
			default:
			}
			return nil
		}
	}
}
