package machines

import (
	"context"

	"github.com/decom/decom/internal/teardown"
)

// Clusters reads control planes as a whole. No read is cached.
type Clusters interface {
	// OptedIn lists the Clusters that decom is in charge of, in one namespace or in all.
	OptedIn(ctx context.Context, namespace string) ([]teardown.ClusterRef, error)
	// ReadControlPlane returns the Cluster as it is now. One with another UID counts as gone.
	ReadControlPlane(ctx context.Context, cluster teardown.ClusterRef) (teardown.ControlPlane, error)
	// Announce records an event on the Cluster. A repeat of the same message is counted, not added.
	Announce(ctx context.Context, cluster teardown.ClusterRef, event Event) error
}

// Event is something that `kubectl describe` should show.
type Event struct {
	Warning         bool
	Reason, Message string
}
