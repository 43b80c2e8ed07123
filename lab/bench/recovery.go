package bench

import (
	"context"
	"errors"
	"time"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
)

func measureRecovery(ctx context.Context, t *trial) error {
	g, err := t.newGround(ctx, lab.ClusterSpec{ControlPlanes: 1})
	if err != nil {
		return err
	}
	if err := g.orderWaves(ctx, 2); err != nil {
		return err
	}
	workers, err := g.addWorkers(ctx, t.Runs, lab.PodSpec{App: waveApp(1)})
	if err != nil {
		return err
	}
	if err := g.handTo(ctx, decom); err != nil {
		return err
	}
	took := samples{}
	for _, worker := range workers {
		gap, err := g.timeRecovery(ctx, worker)
		if err != nil {
			return err
		}
		took.add(decom, gap.seconds())
		t.say("the new worker went on after %.2f s", gap.seconds())
	}
	t.figure("From a new worker's start to its first eviction", Seconds, took).judge("10 s", median(took[decom]) <= 10)
	return nil
}

// timeRecovery kills the worker while a first wave holds up the drain, and takes that wave away. The successor
// starts at once, which is the worst case: Temporal has yet to miss the first one's heartbeats.
func (g *ground) timeRecovery(ctx context.Context, m *lab.Machine) (gap span, _ error) {
	first, err := m.AddPods(ctx, lab.PodSpec{App: waveApp(0), StopAfter: time.Hour})
	if err != nil {
		return gap, err
	}
	began := time.Now()
	if err := m.Delete(ctx); err != nil {
		return gap, err
	}
	if _, err := g.cluster.Journal.Await(ctx, m.NodeName, journal.PodDeletionBegan); err != nil {
		return gap, err
	}
	g.worker.Kill()
	if err := g.cluster.LetStop(ctx, first...); err != nil {
		return gap, err
	}
	gap.from = time.Now()
	if err := g.startWorker(ctx); err != nil {
		return gap, err
	}
	if _, err := g.tracker.awaitGone(ctx, m.Name); err != nil {
		return gap, err
	}
	evictions := g.cluster.Journal.Of(m.NodeName, journal.PodDeletionBegan)
	if len(evictions) != 2 || evictions[1].Time.Before(gap.from) {
		return gap, errors.New("the second wave was not the new worker's work")
	}
	gap.to = evictions[1].Time
	return gap, g.conclude(ctx, decom, began, &bill{trial: g.trial}, m)
}
