package activities

import (
	"cmp"
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/decom/decom/internal/cloud/quota"
	"github.com/decom/decom/internal/flow"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

const (
	// patience is how long a step waits inside its activity, on watches, before it is parked.
	patience = time.Minute
	// Such a step costs heartbeats, passes and connections. So it has only shortPatience while the servers are strained, or
	// the worker has more than mostResidents of them.
	shortPatience = 3 * time.Second
	mostResidents = 200
	// latelyAge is how old an answer that authorises nothing may be.
	latelyAge = 5 * time.Second
)

func (a *Activities) gate() *flow.Gate { return cmp.Or(a.Gate, &a.ownGate) }

// urgent also goes by the activity's priority, since a run does not know its machine's role before its first pass.
func (s *attempt) urgent(ctx context.Context) bool {
	return s.input.Urgent() || s.execution.Inventory().ControlPlane || activity.GetInfo(ctx).Priority.PriorityKey == teardown.UrgentPriority
}

// admitPass returns the context for a pass. One that is not urgent waits for its turn at the Gate, gives way in its cloud
// account's budget, and shares with others what authorises nothing.
func (s *attempt) admitPass(ctx context.Context) (_ context.Context, leave func(), _ error) {
	if s.urgent(ctx) {
		// A step that has long been waiting gains nothing from having the servers to itself.
		if info := activity.GetInfo(ctx); info.Attempt == 1 && time.Since(info.StartedTime) < shortPatience {
			s.gate().GiveWay()
		}
		return ctx, func() {}, nil
	}
	s.initLately.Do(func() { s.lately.MaxAge = latelyAge })
	leave, err := s.gate().Enter(ctx, s.input.Machine.FairnessKey())
	return s.lately.Offer(quota.LowPriority(s.gate().Context(ctx))), leave, err
}

// park returns nil, or the failure with which a step that has waited for long leaves its worker. Temporal starts the next
// attempt after the failure's delay, and adds no event for that.
func (s *attempt) park(ctx context.Context) error {
	if err := ctx.Err(); err != nil || !s.input.MayPark {
		return err
	}
	terms := step.ParkingTerms{Patience: patience, Attempt: activity.GetInfo(ctx).Attempt}
	if !s.urgent(ctx) {
		terms.Busy = s.gate().Busy()
		if s.gate().Strained() || s.residents.Load() > mostResidents {
			terms.Patience = shortPatience
		}
	}
	delay := s.execution.Park(terms)
	if delay == 0 {
		return nil
	}
	s.tellIfDue(ctx)
	progress := s.heartbeat.progress()
	why := progress.Detail
	if progress.Blocker != nil {
		why = "blocked: " + progress.Blocker.What
	}
	return temporal.NewApplicationErrorWithOptions(teardown.Clip(why, 300), teardown.Parked, temporal.ApplicationErrorOptions{
		Category: temporal.ApplicationErrorCategoryBenign, NextRetryDelay: delay,
		Details: []any{teardown.Progress{Detail: progress.Detail, Blocker: progress.Blocker}},
	})
}
