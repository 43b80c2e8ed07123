package activities

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/decom/decom/internal/flow"
	"github.com/decom/decom/internal/metrics"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

const (
	// An intervention reaches a step with the answer to a heartbeat, so longestBeat holds under any heartbeat timeout.
	longestBeat = 3 * time.Second
	// beatGap merges a burst of changes into one heartbeat.
	beatGap = 300 * time.Millisecond
	// longestHoldUp is how long a request waits for the heartbeat that announces it.
	longestHoldUp = time.Second
)

// heartbeat carries a step's progress to `decom status`, the Temporal UI and the activity's next attempt.
type heartbeat struct {
	// activity is the SDK's own context.
	activity context.Context
	end      context.CancelFunc
	timeout  time.Duration
	gate     *flow.Gate
	temporal client.Client
	// soon asks for a heartbeat. now is received only while none is under way, and what it passes is closed after the next.
	soon chan struct{}
	now  chan chan struct{}
	// sending keeps an older heartbeat from overtaking a newer one.
	sending sync.Mutex

	mu sync.Mutex
	// stored is what Temporal has.
	state, stored teardown.Progress
}

// startHeartbeat goes on from the last attempt's progress, or in a first attempt from the given one. The context ends
// when Temporal no longer wants the attempt.
func (a *Activities) startHeartbeat(activityCtx context.Context, first teardown.Progress) (context.Context, *heartbeat) {
	info := activity.GetInfo(activityCtx)
	ctx, end := context.WithCancel(activityCtx)
	h := &heartbeat{
		activity: activityCtx, end: end, timeout: cmp.Or(info.HeartbeatTimeout, teardown.DefaultHeartbeatTimeout), gate: a.gate(), temporal: a.Temporal,
		soon: make(chan struct{}, 1), now: make(chan chan struct{}),
	}
	if !activity.HasHeartbeatDetails(ctx) {
		h.state, h.state.Parked = first, teardown.Parking{}
	} else if activity.GetHeartbeatDetails(ctx, &h.state) != nil {
		h.state = teardown.Progress{}
	}
	h.stored, h.state = h.state, step.Resume(h.state, info.Attempt)
	metrics.Show(ctx, h.state)
	go h.beat(ctx)
	return ctx, h
}

func (h *heartbeat) stop() { h.end() }

func (h *heartbeat) progress() teardown.Progress {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.state
}

func (h *heartbeat) update(change func(*teardown.Progress)) (before, after teardown.Progress) {
	h.mu.Lock()
	defer h.mu.Unlock()
	before = h.state
	change(&h.state)
	return before, h.state
}

// publish takes the step's progress, apart from what has been told of it, which the attempt keeps. Most changes go with the next
// regular heartbeat, so that a short step sends few and a parked one none.
func (h *heartbeat) publish(progress teardown.Progress) {
	before, after := h.update(func(state *teardown.Progress) {
		progress.Signalled, progress.Notices = state.Signalled, state.Notices
		*state = progress
	})
	metrics.Show(h.activity, after)
	parked := !after.Parked.At.IsZero()
	// A blocked drain asks for the same evictions in every pass.
	evicts := len(after.Evicting) > 0 && !slices.Equal(after.Evicting, before.Evicting) && after.Blocker == nil && !parked
	switch {
	case evicts || after.Acted != before.Acted || after.Forced != before.Forced || len(after.Deleted) != len(before.Deleted):
		h.announce()
	case !parked && teardown.SignalOf(after.Blocker) != teardown.SignalOf(before.Blocker):
		h.hurry()
	}
}

func (h *heartbeat) hurry() {
	select {
	case h.soon <- struct{}{}:
	default:
	}
}

// announce sends the progress before the request that it tells of, unless a heartbeat has only just gone.
func (h *heartbeat) announce() {
	sent := make(chan struct{})
	select {
	case h.now <- sent:
		select {
		case <-sent:
		case <-time.After(longestHoldUp):
		}
	default:
		h.hurry()
	}
}

func (h *heartbeat) beat(ctx context.Context) {
	interval := min(h.timeout/4, longestBeat)
	wait := interval
	if !h.progress().Parked.At.IsZero() {
		// A parked attempt needs a heartbeat only if its one pass hangs.
		wait = min(h.timeout/2, longestBeat)
	}
	for {
		sent := make(chan struct{})
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		case <-h.soon:
		case sent = <-h.now:
		}
		began := time.Now()
		h.send(ctx)
		close(sent)
		select {
		case <-ctx.Done():
			return
		case <-time.After(beatGap):
		}
		wait = interval - time.Since(began)
	}
}

// flush sends what the next attempt must know, unless Temporal has that already.
func (h *heartbeat) flush(ctx context.Context) {
	h.mu.Lock()
	state, _ := json.Marshal(h.state.Lasting())
	stored, _ := json.Marshal(h.stored.Lasting())
	h.mu.Unlock()
	if ctx.Err() == nil && !bytes.Equal(state, stored) {
		h.send(ctx)
	}
}

func (h *heartbeat) send(ctx context.Context) {
	h.sending.Lock()
	defer h.sending.Unlock()
	call, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	info, state, began := activity.GetInfo(ctx), h.progress(), time.Now()
	if h.temporal == nil {
		activity.RecordHeartbeat(h.activity, state)
		return
	}
	err := h.temporal.RecordActivityHeartbeatWithOptions(call, client.RecordActivityHeartbeatOptions{
		TaskToken: info.TaskToken, Details: []any{state},
		WorkflowID: info.WorkflowExecution.ID, WorkflowType: info.WorkflowType.Name, ActivityType: info.ActivityType.Name, TaskQueue: info.TaskQueue,
	})
	switch {
	case ctx.Err() != nil:
	case err == nil:
		// The SDK has sat out any throttling meanwhile.
		h.gate.Answered(flow.Temporal, time.Since(began))
		h.mu.Lock()
		h.stored = state
		h.mu.Unlock()
	case temporal.IsCanceledError(err), errors.Is(err, activity.ErrActivityPaused), errors.Is(err, activity.ErrActivityReset):
		// The SDK reports the attempt's end as Temporal expects only if it has heard the request itself.
		activity.RecordHeartbeat(h.activity, state)
		h.end()
	case errors.As(err, new(*serviceerror.NotFound)), errors.As(err, new(*serviceerror.NamespaceNotFound)), errors.As(err, new(*serviceerror.NamespaceNotActive)):
		h.end()
	default:
		h.gate.PushBack()
	}
}
