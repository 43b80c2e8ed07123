package flow

import (
	"context"
	"time"

	"go.temporal.io/sdk/worker"
)

const (
	// pollLane is the lane in which a worker's polls for new activities take their turn. No cluster has this name.
	pollLane = ""
	// longestPollDelay keeps a control plane's activity, which Temporal hands out first, from waiting behind a long queue.
	longestPollDelay = time.Second
)

// Tuner makes a Temporal worker ask for a new activity only when the Gate has a place. The backlog then stays in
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
	turn, cancel := context.WithTimeout(ctx, longestPollDelay)
	defer cancel()
	if leave, err := s.gate.Enter(turn, pollLane); err == nil {
		leave()
	}
	return s.SlotSupplier.ReserveSlot(ctx, info)
}
