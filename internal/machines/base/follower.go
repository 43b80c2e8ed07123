package base

import (
	"context"
	"fmt"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines"
)

// Follower is the starter's controller for one machine API. It turns changes to Machines, and to the labels of their
// Namespaces, into calls of a handler.
type Follower[Object client.Object] struct {
	Cache cache.Cache
	// Controller takes an adapter's further watches.
	Controller controller.Controller

	adapter *Machines[Object]
	mgr     manager.Manager
	// namespace, if set, is the only one in the cache.
	namespace string
	handle    machines.Handler
	// refusals has the text of the last error for each Machine whose edit admission control refuses.
	refusals sync.Map
}

// NewFollower returns a Follower of one namespace, or of all if that is empty. Objects pass through slim on their way
// into its cache.
func (b *Machines[Object]) NewFollower(namespace string, slim toolscache.TransformFunc) (*Follower[Object], error) {
	mgr, err := newManager(b.Config, b.Client.Scheme(), namespace, slim)
	if err != nil {
		return nil, fmt.Errorf("setting up the watch on the Machines of %s: %w", b.Kind.Group, err)
	}
	f := &Follower[Object]{Cache: mgr.GetCache(), adapter: b, mgr: mgr, namespace: namespace}
	f.Controller, err = builder.ControllerManagedBy(mgr).
		Named(strings.TrimSuffix("starter-"+string(b.API), "-")).
		For(b.NewObject()).
		Watches(b.NewObject(), handler.Funcs{UpdateFunc: f.putFirstIfUrgent}).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(f.machinesOfNamespace),
			builder.WithPredicates(predicate.LabelChangedPredicate{})).
		WithOptions(controllerOptions()).
		Build(reconcile.Func(f.reconcile))
	if err != nil {
		return nil, fmt.Errorf("setting up the watch on the Machines of %s: %w", b.Kind.Group, err)
	}
	return f, nil
}

// Run calls handle with what each Machine object itself shows, and again after each change, until ctx ends.
func (f *Follower[Object]) Run(ctx context.Context, handle machines.Handler) error {
	f.handle = handle
	return runManager(ctx, f.mgr)
}

func (f *Follower[Object]) reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	m, err := f.adapter.FindIn(ctx, f.Cache, request.Namespace, request.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	again, err := f.handle(ctx, m)
	if kube.Refused(err) == nil {
		f.refusals.Delete(request)
	} else if last, _ := f.refusals.Swap(request, err.Error()); last == err.Error() {
		// A refusal can last until a person mends its cause, so it is logged once. The edit is still due when it ends.
		return reconcile.Result{RequeueAfter: longestRetry}, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: again}, nil
}

// putFirstIfUrgent keeps a control plane, or a machine that has failed, from waiting behind hundreds of worker machines.
func (f *Follower[Object]) putFirstIfUrgent(_ context.Context, change event.UpdateEvent, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) {
	ordered, ok := queue.(priorityqueue.PriorityQueue[reconcile.Request])
	if m, err := f.adapter.Convert(change.ObjectNew.(Object)); ok && err == nil && (m.ControlPlane || m.Health.CheckFailed) {
		ordered.AddWithOpts(priorityqueue.AddOpts{Priority: new(1)}, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(change.ObjectNew)})
	}
}

func (f *Follower[Object]) machinesOfNamespace(ctx context.Context, namespace client.Object) []reconcile.Request {
	if f.namespace != "" && f.namespace != namespace.GetName() {
		return nil
	}
	return f.Requests(ctx, namespace.GetName(), func(Object) bool { return true })
}

// Requests returns a request for each cached Machine of a namespace that is wanted. wanted must not change the Machine.
func (f *Follower[Object]) Requests(ctx context.Context, namespace string, wanted func(Object) bool) []reconcile.Request {
	var requests []reconcile.Request
	list := f.adapter.NewList()
	err := f.Cache.List(ctx, list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	if err == nil {
		err = meta.EachListItem(list, func(item runtime.Object) error {
			if machine := item.(Object); wanted(machine) {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(machine)})
			}
			return nil
		})
	}
	if err != nil {
		log.FromContext(ctx).Error(err, "Listing Machines failed")
	}
	return requests
}
