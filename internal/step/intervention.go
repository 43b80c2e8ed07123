package step

import (
	"context"
	"errors"
	"time"

	"github.com/decom/decom/internal/teardown"
)

// errApproved ends an activity whose intervention is carried out, but whose step is still to be done.
var errApproved = errors.New("the request is approved")

// decide puts what an operator has asked for before the step itself.
func (e *Execution) decide(ctx context.Context, v *View) Decision {
	asked := e.input.Intervention
	switch {
	case e.name == teardown.Finish:
		return e.step.Decide(ctx, v)
	case asked != nil && asked.Action == teardown.ActionApprove:
		return approve(v, *asked)
	case e.input.Pause != nil:
		return e.stayPaused(ctx, v)
	case v.Machine.Record.Paused && !v.Machine.Gone:
		return e.resume(ctx, v)
	case asked != nil && e.step.Skip == nil:
		return Wait(teardown.NeverSkipped(e.name, v.Machine.Target))
	case asked != nil:
		return e.step.Skip(ctx, v, "skipped by "+asked.By())
	}
	return e.step.Decide(ctx, v)
}

func approve(v *View, approval teardown.Intervention) Decision {
	if err := teardown.MayApprove(v.Machine, approval.At); err != nil {
		return Wait(err)
	}
	request := v.Machine.Health.Request
	return Do(Record(func(r *teardown.Record) { r.Approved = request })).AndWait(errApproved)
}

// stayPaused lets other machines go on while this one is paused.
func (e *Execution) stayPaused(ctx context.Context, v *View) Decision {
	// A clock measures an unbroken observation, and a paused run observes nothing.
	*v.Clocks, e.progress.AwaitedSince = teardown.Clocks{}, time.Time{}
	paused := Wait(teardown.PausedBy(*e.input.Pause, e.input.Machine))
	if e.step.KeepsLeases != nil && e.step.KeepsLeases(ctx, v) {
		return paused
	}
	// The record comes first, since it is what makes the run ask for its turn again.
	return paused.After(Record(func(r *teardown.Record) { r.Paused = true }), ReleaseLeases())
}

func (e *Execution) resume(ctx context.Context, v *View) Decision {
	if e.step.Readmit != nil {
		if d := e.step.Readmit(ctx, v); d.Decided() {
			return d
		}
	}
	return Do(Record(func(r *teardown.Record) { r.Paused = false }))
}

// answerOperator refuses an intervention that meets any obstacle. One that waited could take effect long after its
// sender has left.
func (e *Execution) answerOperator(err error) teardown.StepResult {
	result := e.Unfinished()
	if !errors.Is(err, errApproved) {
		result.Refused = teardown.Clip(err.Error(), 700)
	}
	e.log.Info("Answered an operator", "action", e.input.Intervention.Action, "who", e.input.Intervention.Who, "refused", result.Refused)
	return result
}
