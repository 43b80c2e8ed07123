package activities

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/decom/decom/internal/teardown"
)

const (
	heartbeatInterval = 1500 * time.Millisecond
	blockersKept      = 5
	// newsInterval keeps a blocker that passes at once out of the history.
	newsInterval  = time.Second
	signalTimeout = 10 * time.Second
)

// progress is a step's heartbeat, which `decom status` and the Temporal UI show.
type progress struct {
	// activity outlives each attempt, as it must: the SDK sends a held-back heartbeat under an earlier one's context.
	activity context.Context
	log      *slog.Logger

	publish func(teardown.Progress)

	mu    sync.Mutex
	state teardown.Progress
}

func resumeProgress(ctx context.Context, log *slog.Logger) *progress {
	p := &progress{activity: ctx, log: log}
	if activity.HasHeartbeatDetails(ctx) && activity.GetHeartbeatDetails(ctx, &p.state) != nil {
		p.state = teardown.Progress{}
	}
	return p
}

func (p *progress) snapshot() teardown.Progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

func (p *progress) update(change func(*teardown.Progress)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.state)
	if p.publish != nil {
		p.publish(p.state)
		return
	}
	activity.RecordHeartbeat(p.activity, p.state)
}

func (p *progress) beat(ctx context.Context) {
	for ticks := time.Tick(heartbeatInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			p.update(func(*teardown.Progress) {})
		}
	}
}

// tellWorkflow signals changes of the blocker, since a workflow cannot read heartbeats. No attempt waits for it.
func (p *progress) tellWorkflow(ctx context.Context, step teardown.Step) {
	for ticks := time.Tick(newsInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		state, now := p.snapshot(), time.Now().UTC()
		if !state.Signalled.Due(state.Blocker, now) {
			continue
		}
		told, run := state.Signalled.After(state.Blocker, now), activity.GetInfo(ctx).WorkflowExecution
		call, cancel := context.WithTimeout(ctx, signalTimeout)
		err := activity.GetClient(ctx).SignalWorkflow(call, run.ID, run.RunID, teardown.BlockerSignal, teardown.BlockerUpdate{Step: step, Blocker: state.Blocker})
		cancel()
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			// It may have arrived all the same, so it counts towards the back-off.
			told.Digest = "unknown"
			p.log.Debug("Could not tell the workflow of the blocker", "error", err.Error())
		}
		p.update(func(state *teardown.Progress) { state.Signalled = told })
	}
}

// report publishes why an attempt did not end the step.
func (p *progress) report(err error, blocker *teardown.Blocker) {
	if err == nil {
		return
	}
	p.update(func(state *teardown.Progress) {
		last := state.Blocker
		if state.Detail, state.Blocker = "", blocker; blocker == nil {
			state.Detail = err.Error()
			return
		}
		blocker.Since = time.Now().UTC().Truncate(time.Second)
		sameReason := last != nil && last.Reason == blocker.Reason
		if sameReason {
			blocker.Since = last.Since
		}
		if last == nil || last.What != blocker.What {
			p.log.Warn("Step is blocked", "reason", blocker.Reason, "what", blocker.What, "fix", blocker.Fix)
		}
		if entry := string(blocker.Reason) + ": " + teardown.Clip(blocker.What, 300); !sameReason && !slices.Contains(state.WasBlockedBy, entry) {
			kept := state.WasBlockedBy[max(0, len(state.WasBlockedBy)+1-blockersKept):]
			state.WasBlockedBy = append(slices.Clone(kept), entry)
		}
	})
}

// asBlocker returns nil for a wait that needs nobody.
func asBlocker(err error) *teardown.Blocker {
	var waiting *teardown.Waiting
	var blocker *teardown.Blocker
	switch {
	case errors.As(err, &waiting):
		return nil
	case errors.As(err, &blocker):
		return &teardown.Blocker{Reason: blocker.Reason, What: teardown.Clip(blocker.What, 1500), Fix: blocker.Fix}
	}
	return &teardown.Blocker{Reason: teardown.ReasonUnexpected, What: teardown.Clip(err.Error(), 500), Fix: "read the worker's log"}
}
