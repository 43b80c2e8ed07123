package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/server"
)

// crowdWatch is how long the blocked runs are left to themselves, before and after a worker is killed.
const crowdWatch = time.Minute

func measureCrowd(ctx context.Context, t *trial) error {
	if err := t.useOwnTemporal(ctx, server.OnPostgreSQL); err != nil {
		return err
	}
	env, err := t.newEnvironment(ctx, lab.ClusterSpec{ControlPlanes: 1, Mode: lab.Enforce})
	if err != nil {
		return err
	}
	doomed := env.worker
	if err := env.startWorker(ctx); err != nil {
		return err
	}
	b, err := env.newBlockade(ctx, "web", t.Crowd)
	if err != nil {
		return err
	}
	t.logf("decom begins on %d", t.Crowd)
	if err := errors.Join(b.delete(ctx), b.awaitBlocked(ctx)); err != nil {
		return err
	}
	t.logf("it took %.0f s to block them", time.Since(b.began).Seconds())
	t.figure(fmt.Sprintf("Until %d drains are blocked", t.Crowd), Seconds, samples{decom: {time.Since(b.began).Seconds()}})

	before, beforeErr := t.count(ctx)
	sleepErr := sleep(ctx, crowdWatch)
	after, afterErr := t.count(ctx)
	killedPeak, peakErr := peakMemory(doomed)
	doomed.Kill()
	if err := errors.Join(beforeErr, sleepErr, afterErr, peakErr, sleep(ctx, crowdWatch)); err != nil {
		return err
	}
	t.figure("Temporal's actions a minute meanwhile", Count, samples{decom: {after.since(before).actions / crowdWatch.Minutes()}})

	t.logf("a worker is killed, and the other begins on the rest")
	took, err := b.liftAndFinish(ctx)
	if err != nil {
		return err
	}
	t.logf("it took %.0f s to remove them", took.seconds())
	if err := (&costMeter{trial: t}).addRemovals(ctx, b.began, t.Crowd); err != nil {
		return err
	}
	t.figure("From the budget's end until all are gone, with one worker", Seconds, samples{decom: {took.seconds()}}).setVerdict("all finish", true)
	peak, err := peakMemory(env.worker)
	if err == nil {
		t.addWorkerMemory("Peak memory of the worker that was killed", killedPeak)
		t.addWorkerMemory("Peak memory of the other", peak)
	}
	return err
}
