package flow

import (
	"context"
	"time"

	"go.temporal.io/sdk/worker"
)

const (
	// roomCheck is how often a poll that is held back looks for room.
	roomCheck = 20 * time.Millisecond
	// A poll is let through every longestPollGap even without room, so that the steps which wait in this worker cannot
	// keep all others out.
	longestPollGap = time.Second
)

// Tuner makes a Temporal worker ask for a new activity only when few passes wait at the Gate. The backlog then stays in
// Temporal, where it needs no heartbeats, any worker can take it, and priorities order it.
func (g *Gate) Tuner(tuner worker.WorkerTuner) worker.WorkerTuner { return gatedTuner{tuner, g} }

type gatedTuner struct {
	worker.WorkerTuner
	gate *Gate
}

func (t gatedTuner) GetActivityTaskSlotSupplier() worker.SlotSupplier {
	return gatedSlots{t.WorkerTuner.GetActivityTaskSlotSupplier(), t.gate}
}

type gatedSlots struct {
	worker.SlotSupplier
	gate *Gate
}

func (s gatedSlots) ReserveSlot(ctx context.Context, info worker.SlotReservationInfo) (*worker.SlotPermit, error) {
	for !s.gate.mayPoll() {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(roomCheck):
		}
	}
	return s.SlotSupplier.ReserveSlot(ctx, info)
}

// mayPoll lets the polls through one by one while the Gate is full, since it takes a moment until each one's activity
// counts.
func (g *Gate) mayPoll() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch gap := time.Since(g.polled); {
	case g.hasRoom(), len(g.lanes) == 0 && gap >= 2*roomCheck, gap >= longestPollGap:
		g.polled = time.Now()
		return true
	}
	return false
}
