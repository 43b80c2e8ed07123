package registry

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// Find implements machines.API. Where two machine APIs have the name, one that decom has marked comes first.
func (r *Registry) Find(ctx context.Context, namespace, name string) (teardown.Machine, error) {
	best := teardown.Machine{Target: teardown.Target{Namespace: namespace, Name: name}, Gone: true}
	for _, e := range r.listable(ctx, namespace) {
		m, err := e.Find(ctx, namespace, name)
		if err != nil || m.Held() || m.Marked {
			return m, err
		}
		if best.Gone && !m.Gone {
			best = m
		}
	}
	return best, nil
}

// Claimant implements machines.API.
func (r *Registry) Claimant(ctx context.Context, instanceID string, self teardown.Target) (*teardown.Target, error) {
	for _, e := range r.listable(ctx, "") {
		if other, err := e.Claimant(ctx, instanceID, self); other != nil || err != nil {
			return other, err
		}
	}
	return nil, nil
}

// Follow implements machines.Source.
func (r *Registry) Follow(ctx context.Context, namespace string, handle machines.Handler) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, e := range r.listable(ctx, namespace) {
		group.Go(func() error { return e.Follow(ctx, namespace, handle) })
	}
	return group.Wait()
}

// All implements machines.API.
func (r *Registry) All(ctx context.Context, namespace string) ([]teardown.Machine, error) {
	return gather(ctx, r, machines.Adapter.All, namespace)
}

// Paused implements machines.API.
func (r *Registry) Paused(ctx context.Context, namespace string) ([]teardown.Infra, error) {
	return gather(ctx, r, machines.Adapter.Paused, namespace)
}

// OptedIn implements machines.Clusters.
func (r *Registry) OptedIn(ctx context.Context, namespace string) ([]teardown.ClusterRef, error) {
	return gather(ctx, r, machines.Adapter.OptedIn, namespace)
}

// gather joins the lists of all machine APIs.
func gather[Item any](ctx context.Context, r *Registry, list func(machines.Adapter, context.Context, string) ([]Item, error), namespace string) ([]Item, error) {
	var all []Item
	for _, e := range r.listable(ctx, namespace) {
		items, err := list(e.Adapter, ctx, namespace)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
	}
	return all, nil
}
