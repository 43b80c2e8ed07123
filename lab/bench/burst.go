package bench

import (
	"context"
	"fmt"

	"github.com/decom/decom/lab"
)

const (
	// burstSlack is how much worse than in proportion the time may grow: 12 times for 10 times the machines.
	burstSlack         = 1.2
	workerMemoryTarget = 400
)

func measureBurst(ctx context.Context, t *trial) error {
	env, err := t.newEnvironment(ctx, lab.ClusterSpec{ControlPlanes: 1})
	if err != nil {
		return err
	}
	growth := samples{}
	for _, size := range t.Burst {
		took, err := env.timeBurst(ctx, size)
		figure := t.figure(fmt.Sprintf("Until %d are gone", size), Seconds, took)
		figure.setVerdict("all finish", len(took[decom]) > 0)
		if err != nil {
			return err
		}
		for who, seconds := range took {
			growth.add(who, seconds[0])
		}
	}
	if last := len(t.Burst) - 1; last > 0 {
		for who, seconds := range growth {
			growth[who] = []float64{seconds[last] / seconds[0]}
		}
		limit := burstSlack * float64(t.Burst[last]) / float64(t.Burst[0])
		t.figure(fmt.Sprintf("Time for %d over time for %d", t.Burst[last], t.Burst[0]), Times, growth).
			setVerdict(fmt.Sprintf("at most %.3g times", limit), growth[decom][0] <= limit)
	}
	peak, err := peakMemory(env.worker)
	if err == nil {
		t.figure("Peak memory of the worker", Mebibytes, samples{decom: {peak}}).setVerdict(fmt.Sprintf("under %d MiB", workerMemoryTarget), peak < workerMemoryTarget)
	}
	return err
}

// timeBurst returns the times of the sides that finished, also with an error.
func (env *environment) timeBurst(ctx context.Context, size int) (samples, error) {
	took, meter := samples{}, &costMeter{trial: env.trial}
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
		burst, err := env.remove(ctx, workers...)
		if err != nil {
			return took, err
		}
		env.logf("%s took %.1f s for %d", who, burst.seconds(), size)
		if err := env.finishRemoval(ctx, who, burst.from, meter, workers...); err != nil {
			return took, err
		}
		took.add(who, burst.seconds())
	}
	return took, meter.addMeanToRow(fmt.Sprintf("Deletion among %d at once", size))
}
