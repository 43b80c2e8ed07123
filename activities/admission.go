package activities

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/slot"
	"github.com/decom/decom/internal/teardown"
)

// admit returns nil when this control plane may be disrupted now: its guard passes, it is its turn, and it
// has the slot. A run that must wait for either of the first two gives the slot up, or it would block the run
// that it waits for.
func (a *attempt) admit(ctx context.Context, guard, turn error) error {
	refusal := turn
	var waiting *teardown.Waiting
	if guard != nil && (refusal == nil || errors.As(refusal, &waiting)) {
		refusal = guard
	}
	if refusal != nil {
		if err := a.freeSlot(ctx); err != nil {
			return err
		}
		return refusal
	}
	if a.step == teardown.MarkDeleting || a.step == teardown.Assess {
		return slot.Take(ctx, a.Management, a.machine.Target, isOpen)
	}
	// Later steps act on their guard, which counts only if it passed under the slot: the last holder may have
	// taken a voter away since.
	if held, err := slot.Held(ctx, a.Management, a.machine.Target); held || err != nil {
		return err
	}
	return cmp.Or(slot.Take(ctx, a.Management, a.machine.Target, isOpen), teardown.ErrChanged)
}

func isOpen(ctx context.Context, workflowID string) (bool, error) {
	return runs.IsOpen(ctx, activity.GetClient(ctx), workflowID)
}

func (a *attempt) freeSlot(ctx context.Context) error {
	return slot.Free(ctx, a.Management, a.input.Machine)
}

// yieldSlot is for a run that waits for others, who may in turn wait for an earlier deletion that needs the slot.
func (a *attempt) yieldSlot(ctx context.Context) error {
	if !a.machine.ControlPlane || teardown.Turn(a.machine, time.Now()) == nil {
		return nil
	}
	return a.freeSlot(ctx)
}

func (a *attempt) admitVoter(ctx context.Context, s seat) error {
	d := a.departure(s)
	return a.admit(ctx, d.Guard(), d.Turn(time.Now()))
}

// admitRemoval is the wait before a control plane's first disruptive step.
func (a *attempt) admitRemoval(ctx context.Context) error {
	m := a.machine
	if !m.ControlPlane || m.ClusterEnding() != "" || a.input.Trigger != teardown.Deletion {
		return nil
	}
	if m.NoEtcd() != "" {
		if m.Escaped() {
			return nil
		}
		return a.admit(ctx, nil, teardown.Turn(m, time.Now()))
	}
	s, err := a.findSeat(ctx)
	switch {
	case m.Escaped():
		// Waiting protects nothing, and would only delay the detach.
		return nil
	case err != nil:
		// Not knowing the quorum is a wait for quorum too.
		return errors.Join(err, a.freeSlot(ctx))
	case !s.taken || s.expendable:
		return nil
	}
	if err := a.save(ctx); err != nil {
		return err
	}
	return a.admitVoter(ctx, s)
}
