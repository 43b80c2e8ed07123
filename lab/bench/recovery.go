package bench

import (
	"context"
	"errors"
	"time"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
)

func measureRecovery(ctx context.Context, t *trial) error {
	env, err := t.newEnvironment(ctx, lab.ClusterSpec{ControlPlanes: 1})
	if err != nil {
		return err
	}
	if err := env.orderWaves(ctx, 2); err != nil {
		return err
	}
	workers, err := env.addWorkers(ctx, t.Runs, lab.PodSpec{App: waveApp(1)})
	if err != nil {
		return err
	}
	if err := env.selectSide(ctx, decom); err != nil {
		return err
	}
	took := samples{}
	for _, worker := range workers {
		gap, err := env.timeRecovery(ctx, worker)
		if err != nil {
			return err
		}
		took.add(decom, gap.seconds())
		t.logf("the new worker went on after %.2f s", gap.seconds())
	}
	t.figure("From a new worker's start to its first eviction", Seconds, took).setVerdict("10 s", median(took[decom]) <= 10)
	return nil
}

// timeRecovery kills decom's worker while the first wave of Pods holds up the drain, and then lets that wave stop. The new
// worker starts at once, which is the worst case: Temporal has yet to miss the old worker's heartbeats.
func (env *environment) timeRecovery(ctx context.Context, m *lab.Machine) (gap span, _ error) {
	first, err := m.AddPods(ctx, lab.PodSpec{App: waveApp(0), StopAfter: time.Hour})
	if err != nil {
		return gap, err
	}
	began := time.Now()
	if err := m.Delete(ctx); err != nil {
		return gap, err
	}
	if _, err := env.cluster.Journal.Await(ctx, m.NodeName, journal.PodDeletionBegan); err != nil {
		return gap, err
	}
	env.worker.Kill()
	if err := env.cluster.LetStop(ctx, first...); err != nil {
		return gap, err
	}
	gap.from = time.Now()
	if err := env.startWorker(ctx); err != nil {
		return gap, err
	}
	if _, err := env.tracker.awaitGone(ctx, m.Name); err != nil {
		return gap, err
	}
	evictions := env.cluster.Journal.Of(m.NodeName, journal.PodDeletionBegan)
	if len(evictions) != 2 || evictions[1].Time.Before(gap.from) {
		return gap, errors.New("the second wave was not the new worker's work")
	}
	gap.to = evictions[1].Time
	return gap, env.finishRemoval(ctx, decom, began, &costMeter{trial: env.trial}, m)
}
