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
	if refusal := refusalOf(guard, turn); refusal != nil {
		if err := a.freeSlot(ctx); err != nil {
			return err
		}
		return refusal
	}
	if a.step == teardown.MarkDeleting || a.step == teardown.Assess {
		return slot.Take(ctx, a.Management, a.machine.Target, a.isOpen)
	}
	// Later steps act on their guard, which counts only if it passed under the slot: the last holder may have
	// taken a voter away since.
	if held, err := slot.Held(ctx, a.Management, a.machine.Target); held || err != nil {
		return err
	}
	return cmp.Or(slot.Take(ctx, a.Management, a.machine.Target, a.isOpen), teardown.ErrChanged)
}

// refusalOf prefers a guard that fails to a turn that is about to come.
func refusalOf(guard, turn error) error {
	var waiting *teardown.Waiting
	if guard != nil && (turn == nil || errors.As(turn, &waiting)) {
		return guard
	}
	return turn
}

func (a *Activities) isOpen(ctx context.Context, workflowID string) (bool, error) {
	if a.IsOpen != nil {
		return a.IsOpen(ctx, workflowID)
	}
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
	terms, err := a.termsOfRemoval(ctx)
	switch {
	case err != nil:
		// Not knowing the quorum is a wait for quorum too.
		return errors.Join(err, a.freeSlot(ctx))
	case !terms.needsSlot:
		return nil
	}
	if a.machine.NoEtcd() == "" {
		if err := a.save(ctx); err != nil {
			return err
		}
	}
	return a.admit(ctx, terms.guard, terms.turn)
}

// removalTerms are the conditions of a control plane's first disruptive step. Without needsSlot there are none.
type removalTerms struct {
	needsSlot   bool
	guard, turn error
}

// termsOfRemoval only reads. Where decom does not lead there are none, and gated steps ask passGate at each attempt.
func (a *attempt) termsOfRemoval(ctx context.Context) (removalTerms, error) {
	m := a.machine
	if !m.ControlPlane || m.Target.API != teardown.ClusterAPI || m.ClusterEnding() != "" || a.input.Trigger != teardown.Deletion {
		return removalTerms{}, nil
	}
	if m.NoEtcd() != "" {
		return removalTerms{needsSlot: !m.Escaped(), turn: teardown.Turn(m, time.Now())}, nil
	}
	s, err := a.findSeat(ctx)
	switch {
	case m.Escaped():
		// Waiting protects nothing, and would only delay the detach.
		return removalTerms{}, nil
	case err != nil || !s.taken || s.expendable:
		return removalTerms{}, err
	}
	d := a.departure(s)
	return removalTerms{needsSlot: true, guard: d.Guard(), turn: d.Turn(time.Now())}, nil
}
