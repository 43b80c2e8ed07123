package drain

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	capidrain "sigs.k8s.io/cluster-api/core/reconcilers/machine/drain"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

const (
	// podsOwnGrace leaves each Pod its own grace period. Zero would kill it at once.
	podsOwnGrace = -1
	// unreachableGrace, in seconds, is all that a Pod gets when no kubelet will confirm its end.
	unreachableGrace = 1
)

// NextWave returns the Pods that go next. It is empty once the Node is drained.
func (n Node) NextWave(ctx context.Context) (Wave, error) {
	due, pass, err := n.nextWave(ctx, n.Cluster.Client)
	if err != nil {
		return Wave{}, err
	}
	wave := Wave{Evict: due, Later: slices.Concat(pass.PodsToTriggerEvictionLater, pass.PodsToWaitCompletedLater)}
	// Cluster API takes the Pods that are due for evicted, so only the Pod itself tells whether it is terminating.
	for _, pod := range slices.Concat(pass.PodsDeletionTimestampSet, pass.PodsToWaitCompletedNow) {
		switch {
		case pod.DeletionTimestamp != nil:
			wave.Terminating = append(wave.Terminating, pod)
		case !slices.Contains(due, pod):
			wave.Completing = append(wave.Completing, pod)
		}
	}
	return wave, nil
}

// nextWave returns the Pods to evict now. Cluster API picks them, and would evict them one after another.
func (n Node) nextWave(ctx context.Context, remote client.Client) ([]*corev1.Pod, capidrain.EvictionResult, error) {
	wave := &waveCollector{Client: remote}
	rules, pods, err := n.classify(ctx, wave)
	if err != nil {
		return nil, capidrain.EvictionResult{}, err
	}
	pass := rules.EvictPods(logr.NewContext(ctx, logr.Discard()), pods)
	// Cluster API would wait for the object of a Pod that has completed, which nothing else may ever delete.
	for _, pod := range pass.PodsToWaitCompletedNow {
		if finished(pod) && pod.DeletionTimestamp == nil {
			wave.pods = append(wave.pods, pod)
		}
	}
	return wave.pods, pass, nil
}

func (n Node) classify(ctx context.Context, remote client.Client) (*capidrain.Helper, *capidrain.PodDeleteList, error) {
	management, workload := &failedReads{Client: n.Management}, &failedReads{Client: remote}
	rules := &capidrain.Helper{Client: management, RemoteClient: workload, GracePeriodSeconds: podsOwnGrace}
	if n.Unreachable() {
		rules.GracePeriodSeconds, rules.SkipWaitForDeleteTimeoutSeconds = unreachableGrace, unreachableGrace
	}
	// MachineDrainRules select by namespace and labels only.
	target := n.Machine.Target
	pods, err := rules.GetPodsForEviction(logr.NewContext(ctx, logr.Discard()),
		&clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: target.Namespace, Name: target.Cluster, Labels: n.Machine.Cluster.Labels}},
		&clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: target.Namespace, Name: target.Name, Labels: n.Machine.Labels}},
		n.Object.Name)
	switch action := "sorting the Pods of Node " + n.Object.Name; {
	case workload.err != nil:
		return nil, nil, n.Cluster.Failed(action, workload.err)
	case management.err != nil:
		return nil, nil, kube.Failed("listing the MachineDrainRules of namespace "+target.Namespace, management.err)
	case err != nil:
		return nil, nil, teardown.Block(teardown.ReasonBadInput, fmt.Sprintf("%s: %v", action, err),
			"correct the MachineDrainRules in namespace "+target.Namespace)
	}
	return rules, pods, nil
}

// failedReads keeps the error of a read. Cluster API's drain reads from two clusters without saying which failed, and
// would evict the Pod of a DaemonSet that it could not read.
type failedReads struct {
	client.Client
	err error
}

func (f *failedReads) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	err := f.Client.Get(ctx, key, object, options...)
	f.err = cmp.Or(f.err, client.IgnoreNotFound(err))
	return err
}

func (f *failedReads) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	err := f.Client.List(ctx, list, options...)
	f.err = cmp.Or(f.err, err)
	return err
}

// finished reports whether the Pod is in a phase that it never leaves.
func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func podName(pod *corev1.Pod) string { return cache.MetaObjectToName(pod).String() }

// waveCollector notes the Pods that Cluster API's drain asks to evict, and evicts none.
type waveCollector struct {
	client.Client
	pods []*corev1.Pod
}

func (w *waveCollector) SubResource(name string) client.SubResourceClient {
	return evictionCollector{SubResourceClient: w.Client.SubResource(name), wave: w}
}

type evictionCollector struct {
	client.SubResourceClient
	wave *waveCollector
}

func (e evictionCollector) Create(_ context.Context, object, _ client.Object, _ ...client.SubResourceCreateOption) error {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return fmt.Errorf("cannot evict a %T", object)
	}
	e.wave.pods = append(e.wave.pods, pod)
	return nil
}
