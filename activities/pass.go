package activities

import (
	"context"
	"errors"
	"time"

	"github.com/decom/decom/internal/teardown"
)

// Execution is one activity, driven a pass at a time without Temporal.
type Execution struct{ e *execution }

// Begin starts an activity from the progress of its last heartbeat.
func (a *Activities) Begin(step teardown.Step, in teardown.StepInput, last teardown.Progress, heartbeat func(teardown.Progress)) *Execution {
	log := a.Logger.With("machine", in.Machine.String(), "step", step)
	e := &execution{
		Activities: a, step: step, input: in, known: in.Inventory, log: log, progress: &progress{log: log, state: last, publish: heartbeat},
		wake: make(chan struct{}, 1), jobs: map[teardown.Step]string{}, began: time.Now(),
	}
	e.watchMachine.Do(func() {})
	e.watchNode.Do(func() {})
	e.recheck.Do(func() {})
	return &Execution{e}
}

// Pass makes one pass. A nil error ends the activity with the result, and any other asks for another pass.
func (x *Execution) Pass(ctx context.Context) (teardown.StepResult, error) {
	e := x.e
	result, err := e.once(ctx, steered(byPart(e.step, leadingSteps()[e.step])))
	if stop, ok := errors.AsType[*teardown.Stop](err); ok {
		result.Outcome, result.Stop, err = teardown.Skip(stop.Why), true, nil
	}
	if result.Unfinished != nil {
		return result, nil
	}
	result.Outcome.Step, result.Outcome.WasBlockedBy = e.step, e.progress.snapshot().WasBlockedBy
	return result, err
}

// Observe makes the plan of an observed run.
func (a *Activities) Observe(ctx context.Context, in teardown.Observation) (teardown.Plan, error) {
	return a.lookAtObserved(ctx, in)
}
