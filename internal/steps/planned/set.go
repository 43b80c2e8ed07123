// Package planned has the steps that a Maintenance asks for: the reboot of a healthy machine, and its replacement.
//
// Nothing forces such a run, so it gives way to anything that is urgent. It then records its result, passes over its
// remaining steps, and puts the machine back as it was.
package planned

import (
	"context"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
)

// RebootSet returns the steps of a planned reboot.
func RebootSet() (step.Set, error) {
	entries := map[teardown.Step]step.Step{
		teardown.Admit:    {Decide: admit},
		teardown.DetachLB: {Decide: beforeRestart(detach), Skip: balancer().SkipDetach},
		teardown.Drain:    {Decide: beforeRestart(drain), Skip: steps.SkipOnly},
		teardown.Reboot:   {Decide: reboot, Skip: steps.SkipOnly},
		teardown.Restore:  {Decide: restore, Skip: steps.SkipRestore},
		teardown.Finish:   {Decide: finish},
	}
	return step.NewSet(teardown.PlannedReboot, step.KeepingOrder(keepPause, step.KeepingLeases(steps.RestartUnderWay, entries)))
}

// ReplacementSet returns the steps that come before a replaced Machine's deletion.
func ReplacementSet() (step.Set, error) {
	return step.NewSet(teardown.Replacement, map[teardown.Step]step.Step{
		teardown.Admit:   {Decide: admit},
		teardown.Replace: {Decide: replace, TakenOver: replaced},
		teardown.Finish:  {Decide: finish},
	})
}

func keepPause(_ context.Context, v *step.View) step.Decision {
	if result, _ := v.Machine.GivesWay(); result != "" || v.Step == teardown.Admit || v.Machine.Record.Maintenance.Result != "" {
		return step.Decision{}
	}
	return steps.KeepPause(v)
}

// conclude records the run's result. Its steps then only undo.
func conclude(v *step.View, result teardown.Result, why string) step.Decision {
	return step.Do(step.Mark(v, func(record *teardown.Record) {
		record.Maintenance.Result, record.Maintenance.Why = result, teardown.Clip(why, 500)
	}))
}

// unlessOver lets its caller go on only while the machine is still to be disrupted.
func unlessOver(v *step.View) step.Decision {
	if state := v.Machine.Record.Maintenance; state.Result != "" {
		return step.Skip(state.Why)
	}
	if result, why := v.Machine.GivesWay(); result != "" {
		return conclude(v, result, why)
	}
	return step.Decision{}
}
