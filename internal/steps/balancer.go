package steps

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// recheckInterval is how often later steps make sure that the provider has not put the machine back.
const recheckInterval = 2 * time.Second

// Balancer is how one set of steps keeps a control plane out of its API load balancers.
type Balancer struct {
	// Serves reports whether the API server on a peer's Node can take requests.
	Serves func(ctx context.Context, v *step.View, nodeName string) (bool, error)
	// Unneeded, if set, says why this run needs no detach, or returns "".
	Unneeded func(v *step.View) string
	// KeepsStoppedVM leaves the last backend in even if its VM is down, since it is about to be started.
	KeepsStoppedVM bool
}

// ServesAPI is the Balancer's Serves where decom can read the API server's Pod.
func ServesAPI(ctx context.Context, v *step.View, nodeName string) (bool, error) {
	return v.ServesAPI(ctx, nodeName)
}

// HasBalancer reports whether the machine may be in a load balancer that still matters.
func HasBalancer(v *step.View) bool {
	return len(v.Inventory.Instance.Balancers) > 0 && v.Machine.ClusterEnding() == ""
}

// NoDetach ends the step where there is nothing to detach the machine from.
func (b Balancer) NoDetach(ctx context.Context, v *step.View) step.Decision {
	switch m := v.Machine; {
	case m.Gone:
		return step.Skip("the Machine is gone")
	case !m.ControlPlane:
		return step.Skip("a worker machine is in no API load balancer")
	case m.ClusterEnding() != "":
		return step.Skip(m.ClusterEnding())
	case b.Unneeded != nil && b.Unneeded(v) != "":
		return step.Skip(b.Unneeded(v))
	}
	switch instance, err := v.Instance(ctx); {
	case err != nil:
		return step.Wait(err)
	case instance.ID == "":
		return step.End(LeftToProvider(v))
	case len(instance.Balancers) == 0:
		return step.Skip(instance.NoBalancer)
	case !v.Authorised():
		return step.End(LeftTo("the provider", v.Machine.Infra.Ref.String()+" is gone, and the run has no authority that names its VM"))
	}
	return step.Decision{}
}

// Detach takes the machine out of every API load balancer, and watches it stay out.
func (b Balancer) Detach(ctx context.Context, v *step.View) step.Decision {
	if d := b.NoDetach(ctx, v); d.Decided() {
		return d
	}
	pools, d := b.EnsureDetached(ctx, v)
	switch escaped := v.Machine.Escaped(); {
	case escaped && teardown.HasReason(d.Waits(), teardown.ReasonLastBackend):
		return step.Skip(teardown.Cause(d.Waits()) + ", and nothing holds its provider")
	case d.Decided():
		return d
	case len(pools) == 0:
		return step.Skip("the load balancer no longer exists")
	case !escaped:
		// A pause does not stop a pass of the provider's that is under way.
		rest := v.DetachSettle - time.Since(v.Clocks.Detached)
		settling := v.Obstacle(&teardown.Waiting{For: "proof that the machine stays out of the load balancer", AtMost: rest})
		if rest > 0 && settling != nil {
			return step.Wait(settling)
		}
	}
	var ids []string
	for _, pool := range pools {
		ids = append(ids, pool.ID)
	}
	outcome := teardown.Did(teardown.Decom, "left load balancer "+teardown.Some(ids))
	if v.Actor() == teardown.Native {
		outcome = teardown.Did(teardown.Native, "was not in load balancer "+teardown.Some(ids))
	}
	if wait := cmp.Or(v.Traits().DrainLimit, drainTime(v, pools)); wait > 0 {
		return step.End(outcome).Saying(fmt.Sprintf("give its old connections up to %s before its API server ends", wait))
	}
	return step.End(outcome)
}

// drainTime is how long after the detach the load balancers may still be finishing the machine's old connections.
func drainTime(v *step.View, pools []teardown.Pool) (longest time.Duration) {
	limit := v.Traits().DrainLimit
	for _, pool := range pools {
		if pool.Draining {
			return limit
		}
		longest = max(longest, pool.DrainsFor)
	}
	return min(longest, cmp.Or(limit, longest))
}

// EnsureDetached lets its caller go on only after a reading in which no pool has the machine.
func (b Balancer) EnsureDetached(ctx context.Context, v *step.View) ([]teardown.Pool, step.Decision) {
	pools, err := v.Pools(ctx)
	if err != nil {
		return nil, step.Wait(err)
	}
	if resuming := v.HasJob(teardown.DetachLB); resuming || teardown.AnyAttached(pools) {
		v.Clocks.Detached, v.Inventory.DetachedAt = time.Time{}, time.Time{}
		if v.PoolsChanged() {
			return pools, step.Wait(&teardown.Waiting{For: "the load balancer to drop the machine",
				Fix: "find out what keeps putting it back in " + teardown.Some(teardown.AttachedIDs(pools)) + ", and stop that"})
		}
		if !resuming {
			if refusal := v.Obstacle(b.guard(ctx, v, pools)); refusal != nil {
				return pools, step.Wait(refusal)
			}
		}
		// The record must forget an earlier detach, or the wait for old connections would count from that one.
		return pools, step.Do(step.Save(), step.Detach(pools))
	}
	v.Clocks.DetachChecked = time.Now().UTC()
	teardown.Elapsed(&v.Clocks.Detached)
	if v.Inventory.DetachedAt.IsZero() && drainTime(v, pools) > 0 {
		v.Inventory.DetachedAt = time.Now().UTC()
		return pools, step.Do(step.Save())
	}
	return pools, step.Decision{}
}

// guard returns nil if every pool keeps a serving backend without the machine.
func (b Balancer) guard(ctx context.Context, v *step.View, pools []teardown.Pool) error {
	refusal := b.lastBackend(ctx, v, pools)
	if refusal != nil && !b.KeepsStoppedVM {
		if vm, _ := v.VM(ctx); vm.Down() {
			return nil
		}
	}
	if teardown.HasReason(refusal, teardown.ReasonLastBackend) && v.Trigger == teardown.Deletion && v.Traits().ProviderDetaches {
		return teardown.Block(teardown.ReasonLastBackend,
			teardown.Cause(refusal)+"; its provider takes a deleting Machine out all the same, and the cluster's endpoint then stops answering",
			"bring another control-plane machine into the load balancer before you delete this one, or delete the whole Cluster")
	}
	return refusal
}

func (b Balancer) lastBackend(ctx context.Context, v *step.View, pools []teardown.Pool) error {
	m := v.Machine
	var everyPeer, serving []string
	for _, peer := range m.Peers {
		everyPeer = append(everyPeer, peer.Name)
	}
	// A machine that got past the holds is about to die, so the cloud's word on the others has to do.
	if refusal := teardown.GuardDetach(pools, m.Peers, everyPeer); refusal != nil || m.Escaped() {
		return refusal
	}
	for _, peer := range m.Peers {
		serves, err := b.peerServes(ctx, v, peer)
		if err != nil {
			return err
		}
		if serves {
			serving = append(serving, peer.Name)
		}
	}
	return teardown.GuardDetach(pools, m.Peers, serving)
}

func (b Balancer) peerServes(ctx context.Context, v *step.View, peer teardown.Peer) (bool, error) {
	cluster := v.Machine.Cluster
	switch {
	case peer.Deleting() && cluster.Owner().Removes == teardown.OnDeletion:
		return false, nil
	case peer.NodeName == "" && cluster.Hosted:
		// No such machine ever gets a Node, so the balancer's own word has to do.
		return true, nil
	}
	return b.Serves(ctx, v, peer.NodeName)
}

// StayDetached repeats the detach if the provider has undone it. It lets its caller go on once the load balancer has
// also finished the machine's old connections.
func (b Balancer) StayDetached(ctx context.Context, v *step.View) step.Decision {
	if d := b.NoDetach(ctx, v); d.Decided() {
		return step.Wait(d.Waits())
	}
	if slices.Contains(v.Input().Skipped, teardown.DetachLB) {
		// An operator left the machine in, which does not let the last backend go.
		_, refusal := b.guardStaying(ctx, v)
		return step.Wait(refusal)
	}
	pools, d := b.EnsureDetached(ctx, v)
	if wait := drainTime(v, pools); !d.Decided() && time.Since(v.Inventory.DetachedAt) < wait {
		return step.Wait(v.Obstacle(&teardown.Waiting{For: "the load balancer to finish the machine's connections", StallsAfter: wait + time.Minute,
			Fix: "find out what keeps putting the machine back in its load balancer"}))
	}
	return d
}

// WatchDetached is StayDetached, now and then, for a step that has other work. Its faults can wait for the step that
// takes the machine down, which does not go on without StayDetached.
func (b Balancer) WatchDetached(ctx context.Context, v *step.View) step.Decision {
	if !HasBalancer(v) {
		return step.Decision{}
	}
	v.KeepLooking(recheckInterval)
	if time.Since(v.Clocks.DetachChecked) < max(recheckInterval/2, 3*v.Traits().PollInterval) {
		return step.Decision{}
	}
	d := b.StayDetached(ctx, v)
	v.Clocks.DetachChecked = time.Now().UTC()
	return d.BestEffort()
}

// guardStaying returns a nil error if the machine may end while it is still in its load balancers.
func (b Balancer) guardStaying(ctx context.Context, v *step.View) ([]teardown.Pool, error) {
	if d := b.NoDetach(ctx, v); d.Decided() {
		return nil, d.Waits()
	}
	pools, err := v.Pools(ctx)
	if err != nil || !teardown.AnyAttached(pools) {
		return pools, err
	}
	return pools, b.guard(ctx, v, pools)
}
