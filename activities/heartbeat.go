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
	heartbeatInterval = 1500 * time.Millisecond
	// signalInterval keeps a blocker that passes at once out of the history.
	signalInterval = time.Second
	signalTimeout  = 10 * time.Second
)

// heartbeat carries a step's progress to `decom status`, the Temporal UI and the activity's next attempt.
type heartbeat struct {
	// activity outlives each pass, as it must: the SDK sends a held-back heartbeat under an earlier one's context.
	activity context.Context

	mu    sync.Mutex
	state teardown.Progress
}

// resumeHeartbeat goes on from the last attempt's progress. A first attempt starts from the given one.
func resumeHeartbeat(ctx context.Context, first teardown.Progress) *heartbeat {
	h := &heartbeat{activity: ctx}
	if !activity.HasHeartbeatDetails(ctx) {
		h.state = first
	} else if activity.GetHeartbeatDetails(ctx, &h.state) != nil {
		h.state = teardown.Progress{}
	}
	return h
}

func (h *heartbeat) progress() teardown.Progress {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.state
}

func (h *heartbeat) update(change func(*teardown.Progress)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.state)
	activity.RecordHeartbeat(h.activity, h.state)
}

// publish takes the step's progress, apart from the last signal, which signalBlockers keeps.
func (h *heartbeat) publish(progress teardown.Progress) {
	h.update(func(state *teardown.Progress) {
		progress.Signalled = state.Signalled
		*state = progress
	})
}

func (h *heartbeat) beat(ctx context.Context) {
	for ticks := time.Tick(heartbeatInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			h.update(func(*teardown.Progress) {})
		}
	}
}

// signalBlockers tells the workflow when the blocker changes, since a workflow cannot read heartbeats. No pass waits
// for it.
func (h *heartbeat) signalBlockers(ctx context.Context, name teardown.Step, log *slog.Logger) {
	for ticks := time.Tick(signalInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		state, now := h.progress(), time.Now().UTC()
		if !state.Signalled.Due(state.Blocker, now) {
			continue
		}
		signalled, run := state.Signalled.After(state.Blocker, now), activity.GetInfo(ctx).WorkflowExecution
		call, cancel := context.WithTimeout(ctx, signalTimeout)
		err := activity.GetClient(ctx).SignalWorkflow(call, run.ID, run.RunID, teardown.BlockerSignal, teardown.BlockerUpdate{Step: name, Blocker: state.Blocker})
		cancel()
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			// The signal may have arrived all the same, so it counts towards the back-off.
			signalled.Digest = "unknown"
			log.Debug("Could not tell the workflow of the blocker", "error", err.Error())
		}
		h.update(func(state *teardown.Progress) { state.Signalled = signalled })
	}
}
