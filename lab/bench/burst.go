package bench

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/decom/decom/lab"
)

const (
	burstTarget        = 1.25
	workerMemoryTarget = 400
	busyDetachTarget   = 2
)

func measureBurst(ctx context.Context, t *trial) error {
	env, err := t.newEnvironment(ctx, lab.ClusterSpec{ControlPlanes: 1})
	if err != nil {
		return err
	}
	for i, size := range t.Burst {
		var other *environment
		if i == len(t.Burst)-1 {
			// The other cluster runs under both sides, and only decom has to remove its control planes meanwhile.
			if other, err = t.newNeighbour(ctx, lab.ClusterSpec{ControlPlanes: controlPlanes, Mode: lab.Enforce}); err != nil {
				return err
			}
		}
		took, err := env.timeBurst(ctx, size, other)
		t.figure(fmt.Sprintf("Until %d are gone", size), Seconds, took).setVerdict("all finish", len(took[decom]) > 0)
		if err != nil {
			return err
		}
		if !t.NoStock {
			times := took[decom][0] / took[stock][0]
			t.figure(fmt.Sprintf("Time for %d over stock's", size), Times, samples{decom: {times}}).
				setVerdict(fmt.Sprintf("at most %.3g times", burstTarget), times <= burstTarget)
		}
	}
	peak, err := peakMemory(env.worker)
	if err == nil {
		t.addWorkerMemory("Peak memory of the worker", peak)
	}
	return err
}

func (t *trial) addWorkerMemory(measure string, peak float64) {
	t.figure(measure, Mebibytes, samples{decom: {peak}}).setVerdict(fmt.Sprintf("under %d MiB", workerMemoryTarget), peak < workerMemoryTarget)
}

// timeBurst returns the times of the sides that finished, also with an error.
func (env *environment) timeBurst(ctx context.Context, size int, other *environment) (samples, error) {
	took := samples{}
	meter, err := env.newMeter(ctx)
	if err != nil {
		return took, err
	}
	for _, who := range env.sides() {
		// The side is selected first, because decom adds its hooks faster while the Machines are created than afterwards.
		if err := env.selectSide(ctx, who); err != nil {
			return took, err
		}
		workers, err := env.addWorkers(ctx, size, lab.PodSpec{})
		if err != nil {
			return took, err
		}
		if err := env.tracker.awaitStable(ctx, who == decom); err != nil {
			return took, err
		}
		env.logf("%s begins on %d", who, size)
		var burst span
		_, goneBefore := env.tracker.progress()
		group, running := errgroup.WithContext(ctx)
		group.Go(func() (err error) {
			if burst, err = env.remove(running, workers...); err == nil {
				env.logf("%s took %.1f s for %d", who, burst.seconds(), size)
			}
			return err
		})
		if who == decom && other != nil {
			group.Go(func() error { return other.timeDetachesDuring(running, env.tracker, goneBefore, size) })
		}
		if err := group.Wait(); err != nil {
			return took, err
		}
		if err := env.finishRemoval(ctx, who, burst.from, meter, workers...); err != nil {
			return took, err
		}
		took.add(who, burst.seconds())
	}
	return took, meter.addMeanToRow(ctx, fmt.Sprintf("Deletion among %d at once", size))
}

// timeDetachesDuring removes one control plane as soon as all the worker machines of a burst are deleting, and another
// when the first of them is gone.
func (env *environment) timeDetachesDuring(ctx context.Context, burst *tracker, goneBefore, size int) error {
	var detaches []float64
	for i, due := range []func(deleting, gone int) bool{
		func(deleting, gone int) bool { return deleting+gone >= size },
		func(_, gone int) bool { return gone > 0 },
	} {
		if err := until(ctx, "the burst to be under way", func() error {
			if deleting, gone := burst.progress(); !due(deleting, gone-goneBefore) {
				return fmt.Errorf("%d Machines are deleting, and %d are gone", deleting, gone-goneBefore)
			}
			return nil
		}); err != nil {
			return err
		}
		removed, err := env.removeStandAlone(ctx, env.cluster.ControlPlane(i+1))
		if err != nil {
			return err
		}
		detaches = append(detaches, removed.detached.Sub(removed.took.from).Seconds())
		env.logf("a control plane was detached after %.2f s", detaches[i])
		if err := sleep(ctx, etcdSettleTime-time.Since(removed.took.to)); err != nil {
			return err
		}
	}
	env.figure("From the deletion of another cluster's control plane meanwhile to the detach call", Seconds, samples{decom: detaches}).
		setVerdict(fmt.Sprintf("%d s", busyDetachTarget), slices.Max(detaches) <= busyDetachTarget)
	return nil
}
