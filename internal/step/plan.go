package step

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/decom/decom/internal/teardown"
)

const (
	// planStepTimeout keeps one system that hangs from using up the time of the steps that need another.
	planStepTimeout = 25 * time.Second
	planTries       = 3
)

// Plan returns what each step of the Machine's deletion would do now, whether or not it has opted in.
// It needs no Temporal, and changes nothing.
func (r *Runner) Plan(ctx context.Context, target teardown.Target) (teardown.Plan, error) {
	return r.planRequest(ctx, teardown.Request{Machine: target, Trigger: teardown.Deletion}, teardown.Assignment{})
}

func (r *Runner) planRequest(ctx context.Context, request teardown.Request, asked teardown.Assignment) (teardown.Plan, error) {
	return r.makePlan(ctx, request, func(ctx context.Context, v *View) error {
		if v.Machine.Assignment = asked; asked.Trigger != "" && v.Machine.Record.Open != "" && !v.Machine.Deleting() {
			v.forecast.note(fmt.Sprintf("Machine %s has an open run for its %s, which would end first.", request.Machine.Name, v.Machine.Record.Open))
			v.Machine.Record, v.Machine.Health.Request = teardown.NewRecord(request.Machine.UID), ""
		}
		if v.Machine.Gone {
			return fmt.Errorf("there is no Machine %s any more", request.Machine)
		}
		if m := v.Machine; !m.OptedIn() && !m.Pooled {
			v.forecast.note("decom is not in charge of this Machine. This is what it would do with the label decom.dev/mode=enforce.")
		}
		return planRun(ctx, v)
	})
}

// makePlan begins again if an object changes between two readings.
func (r *Runner) makePlan(ctx context.Context, request teardown.Request, fill func(context.Context, *View) error) (teardown.Plan, error) {
	for try := 1; ; try++ {
		v, err := r.openPlan(ctx, request)
		if err == nil {
			err = fill(ctx, v)
		}
		v.close()
		if try == planTries || !errors.Is(err, teardown.ErrChanged) {
			return v.forecast.plan, err
		}
	}
}

// openPlan returns the View on which all steps of a plan decide.
func (r *Runner) openPlan(ctx context.Context, request teardown.Request) (v *View, err error) {
	plan := teardown.NewPlan(request)
	v = r.beginPlanned(plan.Steps[0].Step, teardown.StepInput{Request: request}).newView()
	v.forecast = &forecast{plan: plan, shown: map[string]bool{}}
	if r.Namespace != "" && request.Machine.Namespace != r.Namespace {
		return v, fmt.Errorf("this worker serves only namespace %s, and not Machine %s", r.Namespace, request.Machine)
	}
	ctx, cancel := context.WithTimeout(ctx, planStepTimeout)
	defer cancel()
	if v.Machine, err = r.Machines.Read(ctx, request.Machine); err == nil && v.Machine.Record.Open != "" {
		_, err = v.execution.recall(ctx, &v.Machine)
	}
	return v, err
}

func (r *Runner) beginPlanned(name teardown.Step, in teardown.StepInput) *Execution {
	return r.Begin(name, in, teardown.Progress{}, func(teardown.Progress) {})
}

// planRun fills in the plan for the run that the Machine would get in mode enforce.
func planRun(ctx context.Context, v *View) error {
	plan := &v.forecast.plan
	if v.Machine.Pooled {
		plan.Abandon("the Machine belongs to a pool, whose scaling group ends it regardless of holds")
		return nil
	}
	v.Machine = v.Machine.AsEnforced(v.Trigger, time.Now())
	refusal := teardown.Authorise(v.Machine, v.Trigger)
	if stop, ok := errors.AsType[*teardown.Stop](refusal); ok {
		plan.Abandon(stop.Why)
		return nil
	}
	if err := v.takeInventory(ctx); refusal == nil {
		refusal = err
	}
	if err := planSteps(ctx, v, forecastStep); err != nil {
		return err
	}
	if refusal != nil {
		plan.BlockAtStart(refusal)
	}
	// One reading cannot show that a wait has stalled, but the open run has seen that.
	if at, stall := teardown.StallIn(v.Machine.Status, v.Machine.Target); stall != nil && plan.FirstBlocked() == nil && plan.Outcome(at) != nil {
		plan.Outcome(at).State, plan.Outcome(at).Blocker = teardown.Blocked, stall
	}
	return nil
}

// planSteps goes through the steps in the workflow's order, and passes on what the workflow would.
func planSteps(ctx context.Context, v *View, planStep func(context.Context, *View) (teardown.Outcome, error)) error {
	f, input := v.forecast, v.Input()
	for i := 0; i < len(f.plan.Steps); i++ {
		planned := f.plan.Steps[i]
		next := v.runner().beginPlanned(planned.Step, input)
		next.standing = v.execution.standing
		v.attach(next)
		outcome, err := f.later, error(nil)
		if outcome.State == "" {
			bounded, cancel := context.WithTimeout(ctx, planStepTimeout)
			outcome, err = planStep(bounded, v)
			cancel()
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			return err
		}
		outcome.Step = planned.Step
		f.plan.Steps[i] = outcome
		if planned.Step == teardown.MarkDeleting {
			f.plan.AddCustomSteps(v.Inventory.CustomSteps)
		}
		if vm := v.FinalVM(); vm != "" {
			input.VM = vm
		}
	}
	return nil
}
