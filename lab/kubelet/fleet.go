package kubelet

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/pki"
)

// StopAfterAnnotation sets how long after its deletion a Pod stops, as a Go duration. It may be changed meanwhile.
const StopAfterAnnotation = "lab.decom.dev/stop-after"

// ExitCodeAnnotation ends a running Pod that is never restarted, such as a Job's, with that exit code.
const ExitCodeAnnotation = "lab.decom.dev/exit-code"

const (
	defaultStopAfter = time.Second
	retryAfter       = 200 * time.Millisecond
	callTimeout      = 5 * time.Second
)

// Fleet is all the kubelets of a cluster. They share one watch on Pods.
type Fleet struct {
	client  kubernetes.Interface
	ca      *pki.Authority
	journal *journal.Journal
	pods    cache.SharedIndexInformer
	queue   workqueue.TypedDelayingInterface[string]

	mu        sync.Mutex
	kubelets  map[string]*Kubelet
	deletedAt map[types.UID]time.Time
	// containers are by their Pod's key, and outlast a reboot, so that no Pod runs twice.
	containers map[string]*container
	replyHook  ReplyHook
	etcdRoute  EtcdRoute
}

// NewFleet returns a fleet with no kubelets, which writes what it sees of Nodes and Pods to the journal.
func NewFleet(api kubernetes.Interface, ca *pki.Authority, journal *journal.Journal) *Fleet {
	return &Fleet{
		client: api, ca: ca, journal: journal,
		pods:     coreinformers.NewPodInformer(api, metav1.NamespaceAll, 0, nil),
		kubelets: map[string]*Kubelet{}, deletedAt: map[types.UID]time.Time{}, containers: map[string]*container{},
	}
}

// Watch serves Pods until ctx ends. It must be called before the first Start, and returns once the watches are open.
func (f *Fleet) Watch(ctx context.Context) error {
	f.queue = workqueue.NewTypedDelayingQueue[string]()
	context.AfterFunc(ctx, f.queue.ShutDown)
	nodes := coreinformers.NewNodeInformer(f.client, 0, nil)
	_, podErr := f.pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(pod any) { f.podChanged(pod.(*corev1.Pod)) },
		UpdateFunc: func(_, pod any) { f.podChanged(pod.(*corev1.Pod)) },
		DeleteFunc: func(pod any) { f.podGone(lastState(pod).(*corev1.Pod)) },
	})
	_, nodeErr := nodes.AddEventHandler(cache.ResourceEventHandlerFuncs{
		UpdateFunc: func(old, node any) { f.nodeChanged(old.(*corev1.Node), node.(*corev1.Node)) },
		DeleteFunc: func(node any) {
			f.journal.Add(journal.Entry{Kind: journal.NodeDeleted, Node: lastState(node).(*corev1.Node).Name})
		},
	})
	if err := errors.Join(podErr, nodeErr); err != nil {
		return err
	}
	go f.pods.RunWithContext(ctx)
	go nodes.RunWithContext(ctx)
	go f.work(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), f.pods.HasSynced, nodes.HasSynced) {
		return context.Cause(ctx)
	}
	return nil
}

func lastState(object any) any {
	if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		return tombstone.Obj
	}
	return object
}

func (f *Fleet) nodeChanged(old, node *corev1.Node) {
	switch {
	case node.Spec.Unschedulable && !old.Spec.Unschedulable:
		f.journal.Add(journal.Entry{Kind: journal.NodeCordoned, Node: node.Name})
	case old.Spec.Unschedulable && !node.Spec.Unschedulable:
		f.journal.Add(journal.Entry{Kind: journal.NodeUncordoned, Node: node.Name})
	}
}

func (f *Fleet) podChanged(pod *corev1.Pod) {
	if pod.DeletionTimestamp != nil {
		f.deletionBegan(pod)
	}
	f.queue.Add(key(pod))
}

func (f *Fleet) podGone(pod *corev1.Pod) {
	f.deletionBegan(pod)
	f.journal.Add(journal.Entry{Kind: journal.PodGone, Node: pod.Spec.NodeName, Pod: key(pod)})
	f.queue.Add(key(pod))
}

// deletionBegan keeps a clock of its own, because deletionTimestamp is rounded to seconds.
func (f *Fleet) deletionBegan(pod *corev1.Pod) time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, seen := f.deletedAt[pod.UID]; !seen {
		f.deletedAt[pod.UID] = time.Now()
		f.journal.Add(journal.Entry{Kind: journal.PodDeletionBegan, Node: pod.Spec.NodeName, Pod: key(pod)})
	}
	return f.deletedAt[pod.UID]
}

func (f *Fleet) enqueuePodsOf(node string) {
	for _, object := range f.pods.GetStore().List() {
		if pod := object.(*corev1.Pod); pod.Spec.NodeName == node {
			f.queue.Add(key(pod))
		}
	}
}

func key(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

func (f *Fleet) work(ctx context.Context) {
	for {
		key, shutdown := f.queue.Get()
		if shutdown {
			return
		}
		go func() {
			defer f.queue.Done(key)
			ctx, cancel := context.WithTimeout(ctx, callTimeout)
			defer cancel()
			if err := f.sync(ctx, key); client.IgnoreNotFound(err) != nil {
				f.queue.AddAfter(key, retryAfter)
			}
		}()
	}
}

func (f *Fleet) sync(ctx context.Context, key string) error {
	object, exists, err := f.pods.GetStore().GetByKey(key)
	if !exists {
		return errors.Join(err, f.reap(ctx, key, nil))
	}
	pod := object.(*corev1.Pod).DeepCopy()
	if err := f.reap(ctx, key, pod); err != nil {
		return err
	}
	f.mu.Lock()
	kubelet := f.kubelets[pod.Spec.NodeName]
	f.mu.Unlock()
	pods := f.client.CoreV1().Pods(pod.Namespace)
	switch {
	case !kubelet.working():
	case !kubelet.reachesAPI(ctx):
		return errNoAPI
	case pod.DeletionTimestamp != nil:
		if left := stopAfter(pod) - time.Since(f.deletionBegan(pod)); left > 0 {
			f.queue.AddAfter(key, left)
			return nil
		}
		err = pods.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
		})
	case pod.Status.Phase == corev1.PodSucceeded, pod.Status.Phase == corev1.PodFailed:
	case kubelet.host.Runtime.runs(pod):
		if f.containerOf(pod, kubelet).report(pod) {
			_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		}
	case pod.Status.Phase == corev1.PodPending:
		markReady(pod, kubelet.host, time.Now())
		_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	case pod.Spec.RestartPolicy == corev1.RestartPolicyNever && metav1.HasAnnotation(pod.ObjectMeta, ExitCodeAnnotation):
		markExited(pod, kubelet.host)
		_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	}
	return err
}

func stopAfter(pod *corev1.Pod) time.Duration {
	if duration, err := time.ParseDuration(pod.Annotations[StopAfterAnnotation]); err == nil {
		return duration
	}
	return defaultStopAfter
}
