package drain

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/teardown"
)

// Forecast returns what a drain would do now, and the blocker that its budgets would cause. It only reads.
func (n Node) Forecast(ctx context.Context) (facts teardown.DrainFacts, err error) {
	facts.Node = n.Object.Name
	var evicted []*corev1.Pod
	if !n.Machine.Drain.SkipPods {
		if evicted, err = n.forecastWaves(ctx, &facts); err != nil {
			return facts, err
		}
	}
	if !n.Machine.Drain.SkipVolumes {
		volumes, err := n.awaitedVolumes(ctx)
		if err != nil {
			return facts, err
		}
		facts.Volumes = slices.Compact(slices.Sorted(slices.Values(volumes)))
	}
	var refused obstacles
	facts.Budgets, refused, err = n.forecastBudgets(ctx, evicted)
	if err != nil || len(refused) == 0 {
		return facts, err
	}
	return facts, refused.cannotEvict()
}

// forecastWaves asks for one wave after another, each time as if the earlier ones had ended.
func (n Node) forecastWaves(ctx context.Context, facts *teardown.DrainFacts) (evicted []*corev1.Pod, _ error) {
	remote := withoutPods{Client: n.Cluster.Client, ended: sets.New[string]()}
	for {
		pods, pass, err := n.nextWave(ctx, remote)
		if err != nil {
			return nil, err
		}
		going := podNames(slices.Concat(pass.PodsDeletionTimestampSet, pass.PodsToWaitCompletedNow))
		if len(going) == 0 {
			facts.Staying = podNames(pass.PodsIgnored)
			return evicted, nil
		}
		remote.ended.Insert(going...)
		wave := teardown.Wave{Evict: podNames(pods)}
		for _, name := range going {
			if !slices.Contains(wave.Evict, name) {
				wave.Await = append(wave.Await, name)
			}
		}
		facts.Waves, evicted = append(facts.Waves, wave), append(evicted, pods...)
	}
}

func podNames(pods []*corev1.Pod) []string {
	var names []string
	for _, pod := range pods {
		names = append(names, podName(pod))
	}
	slices.Sort(names)
	return names
}

// withoutPods leaves some Pods out of every list.
type withoutPods struct {
	client.Client
	ended sets.Set[string]
}

func (w withoutPods) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	err := w.Client.List(ctx, list, options...)
	if pods, ok := list.(*corev1.PodList); ok {
		pods.Items = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return w.ended.Has(podName(&pod)) })
	}
	return err
}
