package starter

import (
	"context"
	"sync"
	"time"

	"github.com/decom/decom/internal/installation"
	"github.com/decom/decom/internal/teardown"
)

// claims remembers who serves each cluster, so that a burst of deletions does not read one Lease for each Machine. An
// answer may be some seconds old, since a run asks for itself before it acts.
type claims struct {
	*starter
	// clusters has the *claim of each teardown.Target that names only a cluster.
	clusters sync.Map
}

type claim struct {
	mu sync.Mutex
	// asked is zero until the first answer. rival is nil if this starter serves the cluster.
	asked time.Time
	rival *installation.Claim
}

func newClaims(s *starter) *claims { return &claims{starter: s} }

// of returns the locked entry of a Machine's cluster.
func (c *claims) of(machine teardown.Target) *claim {
	entry, _ := c.clusters.LoadOrStore(installation.ClusterOf(machine), &claim{})
	entry.(*claim).mu.Lock()
	return entry.(*claim)
}

// known reports whether the starter has asked who serves a Machine's cluster.
func (c *claims) known(machine teardown.Target) bool {
	entry := c.of(machine)
	defer entry.mu.Unlock()
	return !entry.asked.IsZero()
}

// own reports whether this starter served a Machine's cluster when it last asked.
func (c *claims) own(machine teardown.Target) bool {
	entry := c.of(machine)
	defer entry.mu.Unlock()
	return !entry.asked.IsZero() && entry.rival == nil
}

// take claims a Machine's cluster, and returns nil or the rival that has it. Of one installation's starters in
// different Temporal namespaces, the one that began last serves, so that a move to another needs no further step.
func (c *claims) take(ctx context.Context, machine teardown.Target) (*installation.Claim, error) {
	entry := c.of(machine)
	defer entry.mu.Unlock()
	if time.Since(entry.asked) < openRunCheck {
		return entry.rival, nil
	}
	rival, err := c.installation.Claim(ctx, machine, c.id.Temporal, entry.asked.IsZero())
	if err != nil {
		return nil, err
	}
	if rival != nil && (entry.rival == nil || *rival != *entry.rival) {
		c.Logger.Warn("Leaving a cluster alone: "+rival.String()+". Fix: "+rival.Fix(), "cluster", machine.Namespace+"/"+machine.Cluster)
	}
	entry.asked, entry.rival = time.Now(), rival
	return rival, nil
}

// drop gives a cluster up, and reports whether it did. It keeps a claim that is so new that its first hold may still
// be on its way.
func (c *claims) drop(ctx context.Context, cluster teardown.Target) (bool, error) {
	entry := c.of(cluster)
	defer entry.mu.Unlock()
	if time.Since(entry.asked) < openRunCheck {
		return false, nil
	}
	c.clusters.Delete(cluster)
	return true, c.installation.DropClaim(ctx, cluster)
}
