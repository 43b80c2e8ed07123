package activities

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/decom/decom/internal/teardown"
)

const (
	// signalInterval keeps a blocker that passes at once out of the history.
	signalInterval = time.Second
	signalTimeout  = 10 * time.Second
)

// signals tells the workflow when its step's blocker changes, since a workflow cannot follow heartbeats.
type signals struct {
	heartbeat *heartbeat
	step      teardown.Step
	// muted is set under a pause, of which the workflow knows.
	muted bool
	log   *slog.Logger

	sending sync.Mutex
}

func (s *signals) sendIfDue(ctx context.Context) {
	s.sending.Lock()
	defer s.sending.Unlock()
	state, now := s.heartbeat.progress(), time.Now().UTC()
	if s.muted || !state.Signalled.Due(state.Blocker, now) {
		return
	}
	signalled, run := state.Signalled.After(state.Blocker, now), activity.GetInfo(ctx).WorkflowExecution
	call, cancel := context.WithTimeout(ctx, signalTimeout)
	defer cancel()
	err := activity.GetClient(ctx).SignalWorkflow(call, run.ID, run.RunID, teardown.BlockerSignal, teardown.BlockerUpdate{Step: s.step, Blocker: state.Blocker})
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		// The signal may have arrived all the same, so it counts towards the back-off.
		signalled.Digest = "unknown"
		s.log.Debug("Could not tell the workflow of the blocker", "error", err.Error())
	}
	s.heartbeat.update(func(state *teardown.Progress) { state.Signalled = signalled })
}
