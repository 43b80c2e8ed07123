package activities

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// errApproved ends an activity whose order is carried out, but whose step is still to be done.
var errApproved = errors.New("the request is approved")

// steered puts what an operator has asked for before the step itself. Like any attempt, it is authorised first.
func steered(try stepFunc) stepFunc {
	return func(ctx context.Context, a *attempt) (teardown.Outcome, error) {
		order := a.input.Intervention
		switch {
		case a.step == teardown.Finish:
			return try(ctx, a)
		case order != nil && order.Action == teardown.ActionApprove:
			return teardown.Outcome{}, cmp.Or(a.approve(ctx, *order), errApproved)
		case a.input.Pause != nil:
			return teardown.Outcome{}, cmp.Or(a.standBack(ctx), teardown.PausedBy(*a.input.Pause, a.input.Machine))
		}
		if err := a.rejoin(ctx); err != nil {
			return teardown.Outcome{}, err
		}
		if order != nil {
			return a.skip(ctx, *order)
		}
		return try(ctx, a)
	}
}

// answerOrder refuses an order that meets any obstacle. One that waited could take effect long after its sender has left.
func (e *execution) answerOrder(err error) teardown.StepResult {
	result := e.unfinished()
	if !errors.Is(err, errApproved) {
		result.Refused = teardown.Clip(err.Error(), 700)
	}
	e.log.Info("Answered an operator", "action", e.input.Intervention.Action, "who", e.input.Intervention.Who, "refused", result.Refused)
	return result
}

func (e *execution) unfinished() teardown.StepResult {
	return teardown.StepResult{Inventory: e.known, Unfinished: new(e.progress.snapshot())}
}

// interrupted hands the step's progress to the workflow, if that is who ended the activity.
func (e *execution) interrupted(ctx context.Context, err error) error {
	if temporal.IsCanceledError(context.Cause(ctx)) {
		return temporal.NewCanceledError(e.unfinished())
	}
	return err
}

func (a *attempt) approve(ctx context.Context, order teardown.Intervention) error {
	if err := teardown.MayApprove(a.machine, order.At); err != nil {
		return err
	}
	record := a.machine.Record
	record.Approved = a.machine.Health.Request
	return a.edit(ctx, machines.Edit{Record: &record})
}

// awaitApproval returns nil if the policy lets the remediation disrupt the machine. Nobody waits behind one that may not.
func (a *attempt) awaitApproval(ctx context.Context, noReboot string) error {
	plan := "reboot it, and have it replaced if that does not help"
	if noReboot != "" {
		plan = "have it replaced, since " + noReboot
	}
	if unapproved := teardown.AwaitApproval(a.machine, plan); unapproved != nil {
		return cmp.Or(a.freeTurn(ctx), unapproved)
	}
	return nil
}

// standBack lets other machines go on while this one is paused. It keeps its turn only while something that it has
// set off may still take a voter away, which another machine's guard would not see coming.
func (a *attempt) standBack(ctx context.Context) error {
	m := a.machine
	if a.input.Trigger == teardown.Remediation && m.Record.Remediation.UnderWay(time.Now()) {
		return nil
	}
	if a.step == teardown.LeaveEtcd && m.NoEtcd() == "" && !m.Holds.Terminate {
		if s, err := a.findSeat(ctx); err != nil || s.taken {
			return nil //nolint:nilerr // Not knowing keeps the turn, and the pause stays the blocker to show.
		}
	}
	// The record comes first, since it is what makes the run ask for its turn again.
	if err := a.notePaused(ctx, true); err != nil {
		return err
	}
	if a.input.Trigger == teardown.Remediation {
		return a.freeTurn(ctx)
	}
	if m.ControlPlane {
		return a.freeSlot(ctx)
	}
	return nil
}

// rejoin takes back what a pause gave up, for the steps that count on an earlier one's admission.
func (a *attempt) rejoin(ctx context.Context) error {
	m := a.machine
	if !m.Record.Paused {
		return nil
	}
	var err error
	switch remediation := a.input.Trigger == teardown.Remediation; {
	case remediation && a.step == teardown.DetachLB && m.Record.Remediation.Detached && m.Health.Request != "":
		vm, _ := a.inspect(ctx)
		err = a.admitReboot(ctx, vm)
	case !remediation && m.Target.API == teardown.ClusterAPI && (a.step == teardown.DetachLB || a.step == teardown.Reboot || a.step == teardown.Drain):
		err = a.admitRemoval(ctx)
	}
	if err != nil {
		return err
	}
	return a.notePaused(ctx, false)
}

func (a *attempt) notePaused(ctx context.Context, paused bool) error {
	record := a.machine.Record
	record.Paused = paused
	return a.edit(ctx, machines.Edit{Record: &record})
}
