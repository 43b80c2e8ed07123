package capi

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/machines/follow"
	"github.com/decom/decom/internal/teardown"
)

// infraTimeout bounds the wait for a cache that may never fill, such as one that RBAC forbids.
const infraTimeout = 2 * time.Second

// follower turns changes to Machines, and to the objects around them, into calls of a handler.
type follower struct {
	api        *API
	cache      cache.Cache
	controller controller.Controller
	handle     machines.Handler
	// namespace, if set, is the only one in the cache.
	namespace string

	mu      sync.Mutex
	watched map[schema.GroupVersionKind]bool
}

// Follow implements machines.Source.
func (a *API) Follow(ctx context.Context, namespace string, handle machines.Handler) error {
	mgr, err := follow.NewManager(a.config, a.client.Scheme(), namespace, slim)
	if err != nil {
		return fmt.Errorf("setting up the Machine watch: %w", err)
	}
	f := &follower{api: a, cache: mgr.GetCache(), handle: handle, namespace: namespace, watched: map[schema.GroupVersionKind]bool{}}
	settingsChanged := builder.WithPredicates(predicate.Or(
		predicate.LabelChangedPredicate{}, predicate.AnnotationChangedPredicate{}, predicate.GenerationChangedPredicate{}))
	f.controller, err = builder.ControllerManagedBy(mgr).
		Named("starter").
		For(&clusterv1.Machine{}).
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(f.machinesOfCluster), settingsChanged).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(f.machinesOfNamespace), settingsChanged).
		WithOptions(follow.Options()).
		Build(f)
	if err != nil {
		return fmt.Errorf("setting up the Machine watch: %w", err)
	}
	return follow.Run(ctx, mgr)
}

// Reconcile implements reconcile.Reconciler.
func (f *follower) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	m, err := f.api.readMachine(ctx, f.cache, request.Namespace, request.Name)
	if err != nil || m.Gone {
		return reconcile.Result{}, err
	}
	if _, err := readCluster(ctx, f.cache, &m); err != nil {
		return reconcile.Result{}, err
	}
	// A provider's object that cannot be read must not keep its Machine from being held or served.
	var infraErr error
	if m.OptedIn() || m.Mode == teardown.ModeObserve || m.Held() || m.Revision != "" {
		infraErr = errors.Join(f.readInfra(ctx, &m), f.readRequest(ctx, &m))
	}
	again, err := f.handle(ctx, m)
	if err := errors.Join(err, infraErr); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: again}, nil
}

func (f *follower) readInfra(ctx context.Context, m *teardown.Machine) error {
	kind, err := f.api.servedKind(m.Infra.Ref)
	if err != nil {
		return err
	}
	infra := &metav1.PartialObjectMetadata{}
	infra.SetGroupVersionKind(kind)
	if err := f.watchOwned(kind, infra); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, infraTimeout)
	defer cancel()
	return f.api.readInfra(ctx, f.cache, m)
}

func (f *follower) readRequest(ctx context.Context, m *teardown.Machine) error {
	if served, err := f.api.servesRequests(*m); !served {
		return err
	}
	if err := f.watchOwned(v1alpha1.GroupVersion.WithKind(requestKind), &v1alpha1.MachineRemediation{}); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, infraTimeout)
	defer cancel()
	return f.api.readRequest(ctx, f.cache, m)
}

// watchOwned starts the watch on a kind that Machines own when it is first needed, since it may not be installed.
func (f *follower) watchOwned(kind schema.GroupVersionKind, example client.Object) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.watched[kind] {
		return nil
	}
	owner := handler.EnqueueRequestForOwner(f.api.client.Scheme(), f.api.client.RESTMapper(), &clusterv1.Machine{})
	if err := f.controller.Watch(source.Kind(f.cache, example, owner)); err != nil {
		return fmt.Errorf("watching %s: %w", kind.Kind, err)
	}
	f.watched[kind] = true
	return nil
}

func (f *follower) machinesOfCluster(ctx context.Context, cluster client.Object) []reconcile.Request {
	return f.machinesIn(ctx, cluster.GetNamespace(), func(m *clusterv1.Machine) bool { return m.Spec.ClusterName == cluster.GetName() })
}

func (f *follower) machinesOfNamespace(ctx context.Context, namespace client.Object) []reconcile.Request {
	if f.namespace != "" && f.namespace != namespace.GetName() {
		return nil
	}
	return f.machinesIn(ctx, namespace.GetName(), func(*clusterv1.Machine) bool { return true })
}

func (f *follower) machinesIn(ctx context.Context, namespace string, wanted func(*clusterv1.Machine) bool) []reconcile.Request {
	var list clusterv1.MachineList
	if err := f.cache.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "Listing Machines failed")
		return nil
	}
	var requests []reconcile.Request
	for i := range list.Items {
		if machine := &list.Items[i]; wanted(machine) {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(machine)})
		}
	}
	return requests
}
