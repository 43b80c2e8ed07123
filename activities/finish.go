package activities

import (
	"context"
	"slices"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// finish removes decom's marks, however the run ended. It needs no authority, since it only undoes.
func finish(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	m := a.machine
	remediation := a.input.Trigger == teardown.Remediation
	if m.ControlPlane || a.inventory.ControlPlane || remediation {
		if err := a.freeTurn(ctx); err != nil {
			return teardown.Outcome{}, err
		}
	}
	if m.Moving {
		return teardown.Skip("the move replaces the Machine's annotations"), nil
	}
	if err := a.unpause(ctx); err != nil {
		return teardown.Outcome{}, err
	}
	if m.Gone {
		return teardown.Did(teardown.Decom, "no mark remains"), a.uncordonSurvivor(ctx)
	}
	if err := a.retract(ctx); err != nil {
		return teardown.Outcome{}, err
	}
	edit := machines.Edit{Unmark: true}
	if record := m.Record; record.Open != "" {
		record.Open, record.Paused = "", false
		switch {
		case remediation:
			// The Machine may live for years, in which its Node and member can change.
			record.Inventory, record.Job = teardown.Inventory{}, teardown.Job{}
			if a.input.Completed || m.Health.Request == "" {
				record.Remediation = teardown.RemediationState{}
			}
		case a.input.Completed && !slices.Contains(record.Served, a.input.Trigger):
			record.Served = append(record.Served, a.input.Trigger)
		}
		edit.Record = &record
	}
	return teardown.Did(teardown.Decom, "no mark remains"), a.Machines.Edit(ctx, &a.machine, edit)
}

// uncordonSurvivor undoes the cordon if the Machine vanished while it was still held, as when its finalizers were
// stripped by hand.
func (a *attempt) uncordonSurvivor(ctx context.Context) error {
	m := a.machine
	if a.inventory.NodeName == "" || a.inventory.PastNoReturn || a.input.VM.Removed() || m.ClusterEnding() != "" || m.Paused != "" {
		return nil
	}
	node, own, err := a.ownNode(ctx)
	if err != nil || !own {
		return err
	}
	return node.Uncordon(ctx)
}
