package bench

import (
	"context"
	"fmt"

	"github.com/decom/decom/lab"
)

const (
	// burstSlack is how much worse than in proportion the time may grow: 12 times for 10 times the machines.
	burstSlack   = 1.2
	workerMemory = 400
)

func measureBurst(ctx context.Context, t *trial) error {
	g, err := t.newGround(ctx, lab.ClusterSpec{ControlPlanes: 1})
	if err != nil {
		return err
	}
	growth := samples{}
	for _, size := range t.Burst {
		took, err := g.timeBurst(ctx, size)
		figure := t.figure(fmt.Sprintf("Until %d are gone", size), Seconds, took)
		if figure.judge("all finish", len(took[decom]) > 0); err != nil {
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
			judge(fmt.Sprintf("at most %.3g times", limit), growth[decom][0] <= limit)
	}
	peak, err := peakMemory(g.worker)
	if err == nil {
		t.figure("Peak memory of the worker", Mebibytes, samples{decom: {peak}}).judge(fmt.Sprintf("under %d MiB", workerMemory), peak < workerMemory)
	}
	return err
}

// timeBurst returns the times of the sides that finished, also with an error.
func (g *ground) timeBurst(ctx context.Context, size int) (samples, error) {
	took, bill := samples{}, &bill{trial: g.trial}
	for _, who := range g.sides() {
		// Holds that are placed as the Machines come take less time than holds placed afterwards.
		if err := g.handTo(ctx, who); err != nil {
			return took, err
		}
		workers, err := g.addWorkers(ctx, size, lab.PodSpec{})
		if err != nil {
			return took, err
		}
		if err := g.tracker.awaitStill(ctx, who == decom); err != nil {
			return took, err
		}
		g.say("%s begins on %d", who, size)
		burst, err := g.remove(ctx, workers...)
		if err != nil {
			return took, err
		}
		g.say("%s took %.1f s for %d", who, burst.seconds(), size)
		if err := g.conclude(ctx, who, burst.from, bill, workers...); err != nil {
			return took, err
		}
		took.add(who, burst.seconds())
	}
	return took, bill.settle(fmt.Sprintf("Deletion among %d at once", size))
}
