package bench

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/decom/decom/lab"
)

const (
	waves = 3
	// stockRest is how long Cluster API waits between two looks at a drain.
	stockRest = 20 * time.Second
)

func measureEmpty(ctx context.Context, t *trial) error {
	took, err := t.timeDeletions(ctx, "an empty worker")
	if err == nil && !t.NoStock {
		slower := median(took[decom]) - median(took[stock])
		t.figure("Slower than stock", Seconds, samples{decom: {slower}}).judge("at most 2 s", slower <= 2)
	}
	return err
}

func measureDrain(ctx context.Context, t *trial) error {
	took, err := t.timeDeletions(ctx, fmt.Sprintf("a worker with %d Pods", t.Pods), lab.PodSpec{App: waveApp(0), Count: t.Pods})
	if err == nil {
		t.compareSpeed(took, 6)
	}
	return err
}

func measureWaves(ctx context.Context, t *trial) error {
	var pods []lab.PodSpec
	for wave := range waves {
		pods = append(pods, lab.PodSpec{App: waveApp(wave), Count: (t.Pods + wave) / waves})
	}
	took, err := t.timeDeletions(ctx, fmt.Sprintf("a worker with %d Pods in %d waves", t.Pods, waves), pods...)
	if err == nil {
		t.compareSpeed(took, 10)
	}
	return err
}

func (t *trial) compareSpeed(took samples, target float64) {
	if !t.NoStock {
		faster := median(took[stock]) / median(took[decom])
		t.figure("Faster than stock", Times, samples{decom: {faster}}).judge(fmt.Sprintf("%.0f times", target), faster >= target)
	}
}

func waveApp(wave int) string { return fmt.Sprintf("wave%d", wave+1) }

// orderWaves has the Pods of each wave after the first wait for those before.
func (g *ground) orderWaves(ctx context.Context, count int) error {
	for wave := 1; wave < count; wave++ {
		if err := g.lab.Management.Client.Create(ctx, &clusterv1.MachineDrainRule{
			ObjectMeta: metav1.ObjectMeta{Namespace: g.cluster.Namespace, Name: waveApp(wave)},
			Spec: clusterv1.MachineDrainRuleSpec{
				Drain: clusterv1.MachineDrainRuleDrainConfig{Behavior: clusterv1.MachineDrainRuleDrainBehaviorDrain, Order: new(int32(wave))},
				Pods:  []clusterv1.MachineDrainRulePodSelector{{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": waveApp(wave)}}}},
			},
		}); err != nil {
			return err
		}
	}
	return nil
}

// timeDeletions times each side's deletions of workers that run these Pods, a wave for each spec.
func (t *trial) timeDeletions(ctx context.Context, what string, pods ...lab.PodSpec) (samples, error) {
	g, err := t.newGround(ctx, lab.ClusterSpec{ControlPlanes: 1})
	if err != nil {
		return nil, err
	}
	if err := g.orderWaves(ctx, len(pods)); err != nil {
		return nil, err
	}
	took, bill := samples{}, &bill{trial: t}
	for _, who := range t.sides() {
		workers, err := g.addWorkers(ctx, t.Runs, pods...)
		if err != nil {
			return nil, err
		}
		if err := g.handTo(ctx, who); err != nil {
			return nil, err
		}
		together := 1
		if who == stock && len(pods) > 0 {
			together = max(int(stockRest/stagger(t.Pods)), 1)
		}
		for batch := range slices.Chunk(workers, together) {
			seconds, err := g.timeStaggered(ctx, who, bill, batch)
			if err != nil {
				return nil, err
			}
			took[who] = append(took[who], seconds...)
		}
	}
	t.figure("From the deletion of "+what+" until it is gone", Seconds, took)
	return took, bill.settle("Deletion of " + what)
}

// stagger is longer than stock takes to evict this many Pods, which it does one after another. Runs that begin this
// far apart, and all within stockRest, each work while the others wait.
func stagger(pods int) time.Duration { return time.Second + time.Duration(pods)*100*time.Millisecond }

func (g *ground) timeStaggered(ctx context.Context, who side, bill *bill, workers []*lab.Machine) ([]float64, error) {
	began, seconds := time.Now(), make([]float64, len(workers))
	group, running := errgroup.WithContext(ctx)
	for i, worker := range workers {
		group.Go(func() error {
			if err := rest(running, time.Duration(i)*stagger(g.Pods)); err != nil {
				return err
			}
			took, err := g.remove(running, worker)
			seconds[i] = took.seconds()
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	g.say("%s took %.2f s", who, seconds)
	return seconds, g.conclude(ctx, who, began, bill, workers...)
}
