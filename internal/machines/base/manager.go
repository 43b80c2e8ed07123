package base

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	concurrentReconciles = 16
	firstRetry           = 100 * time.Millisecond
	longestRetry         = 10 * time.Second
	// stopTimeout is short because controller-runtime's priority queue can deadlock when it is shut down while busy.
	// Its default of 30 s would use up a Pod's grace period, and the leader would be killed with its Lease still held.
	stopTimeout = 2 * time.Second
)

// newManager returns a manager whose cache has one namespace, or all if that is empty, as slim leaves them.
func newManager(config *rest.Config, scheme *runtime.Scheme, namespace string, slim toolscache.TransformFunc) (manager.Manager, error) {
	cached := cache.Options{DefaultTransform: slim}
	if namespace != "" {
		cached.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	}
	return manager.New(config, manager.Options{
		Scheme: scheme, Cache: cached, Metrics: metricsserver.Options{BindAddress: "0"}, GracefulShutdownTimeout: ptr.To(stopTimeout),
	})
}

// controllerOptions are those of the manager's controller.
func controllerOptions() controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: concurrentReconciles,
		SkipNameValidation:      ptr.To(true),
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, longestRetry),
	}
}

// runManager runs the manager until ctx ends. Handlers that outlast that are left behind: a starter may die at any moment.
func runManager(ctx context.Context, mgr manager.Manager) error {
	err := mgr.Start(ctx)
	if ctx.Err() != nil && errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return err
}
