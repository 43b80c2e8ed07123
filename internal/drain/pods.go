package drain

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	capidrain "sigs.k8s.io/cluster-api/core/reconcilers/machine/drain"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/teardown"
)

const (
	concurrentEvictions = 32
	// podsOwnGrace leaves each Pod its own grace period. Zero would kill it at once.
	podsOwnGrace = -1
	// unreachableGrace, in seconds, is all that a Pod gets when no kubelet will confirm its end.
	unreachableGrace = 1
)

// Wave is the Pods that go together. The next wave begins when all of them have ended.
type Wave struct {
	// Evict are the Pods whose eviction is due.
	Evict []*corev1.Pod
	// Pending names every Pod of the wave, also those that are terminating or are left to complete.
	Pending []string
}

// NextWave returns the Pods that go next. It is empty once the Node is drained.
func (n Node) NextWave(ctx context.Context) (Wave, error) {
	pods, pass, err := n.nextWave(ctx, n.Cluster.Client)
	if err != nil || pass.DrainCompleted() {
		return Wave{}, err
	}
	return Wave{Evict: pods, Pending: podNames(slices.Concat(pass.PodsDeletionTimestampSet, pass.PodsToWaitCompletedNow))}, nil
}

// Await returns nil for an empty wave, and otherwise the wait for its Pods.
func (w Wave) Await() error {
	if len(w.Pending) == 0 {
		return nil
	}
	return teardown.Wait("%s to end: %s", teardown.Count(len(w.Pending), "Pod"), teardown.Some(w.Pending))
}

// Evict starts to evict each Pod, and returns how many were accepted. Its error names the others.
func (n Node) Evict(ctx context.Context, wave []*corev1.Pod) (accepted int, _ error) {
	failures := make([]error, len(wave))
	var evictions errgroup.Group
	evictions.SetLimit(concurrentEvictions)
	for i, pod := range wave {
		evictions.Go(func() error {
			failures[i] = n.evict(ctx, pod)
			return nil
		})
	}
	_ = evictions.Wait()

	var refused []string
	for i, failure := range failures {
		if failure != nil {
			refused = append(refused, fmt.Sprintf("Pod %s (%s)", podName(wave[i]), refusal(failure)))
		}
	}
	if len(refused) > 0 {
		return len(wave) - len(refused), cannotEvict(refused)
	}
	return len(wave), nil
}

// nextWave returns the Pods to evict now. Cluster API picks them, and would evict them one after another.
func (n Node) nextWave(ctx context.Context, remote client.Client) ([]*corev1.Pod, capidrain.EvictionResult, error) {
	wave := &waveCollector{Client: remote}
	rules, pods, err := n.classify(ctx, wave)
	if err != nil {
		return nil, capidrain.EvictionResult{}, err
	}
	pass := rules.EvictPods(logr.NewContext(ctx, logr.Discard()), pods)
	return wave.pods, pass, nil
}

func cannotEvict(refused []string) error {
	return teardown.Block(teardown.ReasonEviction, "cannot evict "+teardown.Some(refused),
		"give the budget room by adding healthy replicas or relaxing it, or set the Machine's spec.deletion.nodeDrainTimeoutSeconds")
}

func (n Node) classify(ctx context.Context, remote client.Client) (*capidrain.Helper, *capidrain.PodDeleteList, error) {
	rules := &capidrain.Helper{Client: n.Management, RemoteClient: remote, GracePeriodSeconds: podsOwnGrace}
	if n.Unreachable() {
		rules.GracePeriodSeconds, rules.SkipWaitForDeleteTimeoutSeconds = unreachableGrace, unreachableGrace
	}
	// MachineDrainRules select by namespace and labels only.
	target := n.Machine.Target
	pods, err := rules.GetPodsForEviction(logr.NewContext(ctx, logr.Discard()),
		&clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: target.Namespace, Name: target.Cluster, Labels: n.Machine.Cluster.Labels}},
		&clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: target.Namespace, Name: target.Name, Labels: n.Machine.Labels}},
		n.Object.Name)
	var status apierrors.APIStatus
	var transport *url.Error
	if err != nil && !errors.As(err, &status) && !errors.As(err, &transport) {
		return nil, nil, teardown.Block(teardown.ReasonBadInput, fmt.Sprintf("sorting the Pods of Node %s: %v", n.Object.Name, err),
			"correct the MachineDrainRules in namespace "+target.Namespace)
	}
	return rules, pods, n.Cluster.Failed("sorting the Pods of Node "+n.Object.Name, err)
}

func (n Node) evict(ctx context.Context, pod *corev1.Pod) error {
	// The UID keeps a late eviction from hitting a StatefulSet's next Pod of the same name.
	options := &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	if n.Unreachable() {
		options.GracePeriodSeconds = ptr.To[int64](unreachableGrace)
	}
	// The typed client would sit out a budget's Retry-After, ten times over.
	err := n.Cluster.Policy.RESTClient().Post().AbsPath("/api/v1").
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: options}).
		MaxRetries(0).Do(ctx).Error()
	if n.Force && apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) {
		err = n.Cluster.Core.Pods(pod.Namespace).Delete(ctx, pod.Name, *options)
	}
	if apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return err
}

// refusal prefers the cause, which names the budget, to the message, which does not.
func refusal(err error) string {
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return cause.Message
	}
	return teardown.Clip(err.Error(), 200)
}

func podName(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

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
