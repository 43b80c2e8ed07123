package installed

import (
	"context"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// OptedIn implements machines.Clusters.
func (s *Set) OptedIn(ctx context.Context, namespace string) ([]teardown.ClusterRef, error) {
	return gather(s.permitted(ctx, namespace), func(m member) ([]teardown.ClusterRef, error) { return m.OptedIn(ctx, namespace) })
}

// ReadControlPlane implements machines.Clusters.
func (s *Set) ReadControlPlane(ctx context.Context, cluster teardown.ClusterRef) (teardown.ControlPlane, error) {
	adapter, err := s.Adapter(cluster.API)
	if err != nil {
		return teardown.ControlPlane{}, err
	}
	return adapter.ReadControlPlane(ctx, cluster)
}

// Announce implements machines.Clusters.
func (s *Set) Announce(ctx context.Context, cluster teardown.ClusterRef, event machines.Event) error {
	adapter, err := s.Adapter(cluster.API)
	if err != nil {
		return err
	}
	return adapter.Announce(ctx, cluster, event)
}
