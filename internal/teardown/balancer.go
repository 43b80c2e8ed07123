package teardown

import (
	"path"
	"slices"
	"strings"
	"time"
)

// Pool is one reading of a load balancer, from the point of view of one instance.
type Pool struct {
	ID string
	// Attached means that the instance may get new connections.
	Attached bool
	// Draining means that it gets none, but the balancer still finishes old ones.
	Draining bool
	// DrainsFor is how long that goes on after a detach, in a cloud that does not show it.
	DrainsFor time.Duration
	// Others are the remaining backends that the cloud considers up.
	Others []Backend
}

// Backend is a member of a load balancer, by instance ID or by address.
type Backend struct {
	InstanceID string
	Address    string
}

// Is reports whether the backend is this Machine.
func (p Peer) Is(backend Backend) bool {
	return backend.InstanceID != "" && strings.EqualFold(path.Base(p.ProviderID), backend.InstanceID) ||
		ShareAddress(p.Addresses, []string{backend.Address})
}

// GuardDetach returns nil if each pool keeps a serving backend without the instance. A cloud counts a VM
// from the moment it boots, so a backend that is a Machine counts only if its name is in serving.
func GuardDetach(pools []Pool, peers []Peer, serving []string) error {
	serves := func(backend Backend) bool {
		i := slices.IndexFunc(peers, func(p Peer) bool { return p.Is(backend) })
		if i < 0 {
			// It is no Machine, unless it is one that has yet to learn its IDs.
			return !slices.ContainsFunc(peers, func(p Peer) bool { return p.ProviderID == "" && len(p.Addresses) == 0 && !p.Deleting() })
		}
		return slices.Contains(serving, peers[i].Name)
	}
	for _, pool := range pools {
		if pool.Attached && !slices.ContainsFunc(pool.Others, serves) {
			return Block(ReasonLastBackend, "this machine is the last serving backend of load balancer "+pool.ID,
				"bring another control-plane machine into the load balancer, or delete the whole Cluster")
		}
	}
	return nil
}

// AnyAttached reports whether some pool still sends the instance new connections.
func AnyAttached(pools []Pool) bool {
	return slices.ContainsFunc(pools, func(pool Pool) bool { return pool.Attached })
}

// AttachedIDs names the pools that still send the instance new connections.
func AttachedIDs(pools []Pool) []string {
	var ids []string
	for _, pool := range pools {
		if pool.Attached {
			ids = append(ids, pool.ID)
		}
	}
	return ids
}
