package plain

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/machines/follow"
	"github.com/decom/decom/internal/teardown"
)

// Watch implements machines.API.
func (p *Machines) Watch(ctx context.Context, m teardown.Machine, changed func()) {
	go kube.Notify(ctx, func(ctx context.Context) (watch.Interface, error) {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(p.listKind())
		return p.Client.Watch(ctx, list, client.InNamespace(m.Target.Namespace), client.MatchingFields{"metadata.name": m.Target.Name}, kube.FromServerCache())
	}, changed)
}

// Follow implements machines.Source.
func (p *Machines) Follow(ctx context.Context, namespace string, handle machines.Handler) error {
	mgr, err := follow.NewManager(p.Config, p.Client.Scheme(), namespace, p.slim)
	if err != nil {
		return fmt.Errorf("setting up the watch on the Machines of %s: %w", p.Kind.Group, err)
	}
	f := &follower{machines: p, cache: mgr.GetCache(), namespace: namespace, handle: handle}
	err = builder.ControllerManagedBy(mgr).
		Named("starter-"+string(p.API)).
		For(p.empty()).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(f.machinesOfNamespace),
			builder.WithPredicates(predicate.LabelChangedPredicate{})).
		WithOptions(follow.Options()).
		Complete(f)
	if err != nil {
		return fmt.Errorf("setting up the watch on the Machines of %s: %w", p.Kind.Group, err)
	}
	return follow.Run(ctx, mgr)
}

// slim drops what no reading uses before an object enters the cache.
func (p *Machines) slim(object any) (any, error) {
	if machine, ok := object.(*unstructured.Unstructured); ok {
		for _, path := range p.Unread {
			unstructured.RemoveNestedField(machine.Object, path...)
		}
	}
	return cache.TransformStripManagedFields()(object)
}

// follower turns changes to Machines, and to the labels of their Namespaces, into calls of a handler.
type follower struct {
	machines  *Machines
	cache     cache.Cache
	namespace string
	handle    machines.Handler
}

// Reconcile implements reconcile.Reconciler.
func (f *follower) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	m, err := f.machines.find(ctx, f.cache, request.NamespacedName)
	if err != nil || m.Gone {
		return reconcile.Result{}, err
	}
	if err := ReadNamespace(ctx, f.cache, &m); err != nil {
		return reconcile.Result{}, err
	}
	again, err := f.handle(ctx, m)
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: again}, nil
}

func (f *follower) machinesOfNamespace(ctx context.Context, namespace client.Object) []reconcile.Request {
	if f.namespace != "" && f.namespace != namespace.GetName() {
		return nil
	}
	list := f.machines.emptyList()
	if err := f.cache.List(ctx, list, client.InNamespace(namespace.GetName()), client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "Listing Machines failed")
		return nil
	}
	requests := make([]reconcile.Request, len(list.Items))
	for i := range list.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&list.Items[i])
	}
	return requests
}
