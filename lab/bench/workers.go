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
	waves                     = 3
	eventsTarget, callsTarget = 45, 50
	// stockDrainInterval is how long Cluster API waits between two checks of a drain.
	stockDrainInterval = 20 * time.Second
	// decom's runs are sharedReadsLife apart, so that none is spared a read by the one before it.
	sharedReadsLife = 5 * time.Second
)

func measureEmpty(ctx context.Context, t *trial) error {
	took, err := t.timeDeletions(ctx, "an empty worker")
	if err != nil {
		return err
	}
	if !t.NoStock {
		slower := median(took[decom]) - median(took[stock])
		t.figure("Slower than stock", Seconds, samples{decom: {slower}}).setVerdict("at most 2 s", slower <= 2)
	}
	cost := t.Costs[0]
	t.figure("History events", Count, samples{decom: {cost.HistoryEvents}}).setVerdict(fmt.Sprint(eventsTarget), cost.HistoryEvents <= eventsTarget)
	t.figure("Management calls", Count, samples{decom: {cost.ManagementCalls}}).setVerdict(fmt.Sprint(callsTarget), cost.ManagementCalls <= callsTarget)
	return nil
}

func measureDrain(ctx context.Context, t *trial) error {
	took, err := t.timeDeletions(ctx, fmt.Sprintf("a worker with %d Pods", t.Pods), lab.PodSpec{App: waveApp(0), Count: t.Pods})
	if err == nil {
		t.compareSpeed(took, 7.9)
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
		t.compareSpeed(took, 13)
	}
	return err
}

func (t *trial) compareSpeed(took samples, target float64) {
	if !t.NoStock {
		faster := median(took[stock]) / median(took[decom])
		t.figure("Faster than stock", Times, samples{decom: {faster}}).setVerdict(fmt.Sprintf("%.3g times", target), faster >= target)
	}
}

func waveApp(wave int) string { return fmt.Sprintf("wave%d", wave+1) }

// orderWaves has the Pods of each wave after the first wait for those before.
func (env *environment) orderWaves(ctx context.Context, count int) error {
	for wave := 1; wave < count; wave++ {
		if err := env.lab.Management.Client.Create(ctx, &clusterv1.MachineDrainRule{
			ObjectMeta: metav1.ObjectMeta{Namespace: env.cluster.Namespace, Name: waveApp(wave)},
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

// timeDeletions times each side's deletions of worker machines that run these Pods, a wave for each spec.
func (t *trial) timeDeletions(ctx context.Context, what string, pods ...lab.PodSpec) (samples, error) {
	env, err := t.newEnvironment(ctx, lab.ClusterSpec{ControlPlanes: 1})
	if err != nil {
		return nil, err
	}
	if err := env.orderWaves(ctx, len(pods)); err != nil {
		return nil, err
	}
	meter, err := env.newMeter(ctx)
	if err != nil {
		return nil, err
	}
	took := samples{}
	for _, who := range t.sides() {
		workers, err := env.addWorkers(ctx, t.Runs, pods...)
		if err != nil {
			return nil, err
		}
		if err := env.selectSide(ctx, who); err != nil {
			return nil, err
		}
		together := 1
		if who == stock && len(pods) > 0 {
			together = max(int(stockDrainInterval/stagger(t.Pods)), 1)
		}
		for batch := range slices.Chunk(workers, together) {
			if who == decom {
				if err := sleep(ctx, sharedReadsLife); err != nil {
					return nil, err
				}
			}
			seconds, err := env.timeStaggered(ctx, who, meter, batch)
			if err != nil {
				return nil, err
			}
			took[who] = append(took[who], seconds...)
		}
	}
	t.figure("From the deletion of "+what+" until it is gone", Seconds, took)
	return took, meter.addMeanToRow(ctx, "Deletion of "+what)
}

// stagger is longer than stock takes to evict this many Pods, which it does one after another. If runs begin this
// far apart, and all within stockDrainInterval, each run evicts while the others wait.
func stagger(pods int) time.Duration { return time.Second + time.Duration(pods)*100*time.Millisecond }

func (env *environment) timeStaggered(ctx context.Context, who side, meter *costMeter, workers []*lab.Machine) ([]float64, error) {
	began, seconds := time.Now(), make([]float64, len(workers))
	group, running := errgroup.WithContext(ctx)
	for i, worker := range workers {
		group.Go(func() error {
			if err := sleep(running, time.Duration(i)*stagger(env.Pods)); err != nil {
				return err
			}
			took, err := env.remove(running, worker)
			seconds[i] = took.seconds()
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	env.logf("%s took %.2f s", who, seconds)
	return seconds, env.finishRemoval(ctx, who, began, meter, workers...)
}
