package step

import (
	"context"
	"time"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

const (
	// settleTime is how long what remains after the Machine gets to follow it, and endingTime how long a VM gets that the
	// cloud is destroying.
	settleTime = 15 * time.Second
	endingTime = 10 * time.Minute
	// orderGap is the time between the readings of etcd and the load balancers while either may change at any moment.
	orderGap = 500 * time.Millisecond
	// watchGap is the least time between any other two passes for a control plane, and workerGap for a worker machine.
	watchGap  = 2 * time.Second
	workerGap = 5 * time.Second
)

// ReadBack makes one pass at following a deletion that decom only observes, and changes nothing but watch. It returns
// the result, or else the least time until the next pass.
func (r *Runner) ReadBack(ctx context.Context, in teardown.Observation, watch *teardown.Watch) (*teardown.Aftermath, time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, PassTimeout)
	defer cancel()
	v, err := r.openPlan(ctx, in.Request)
	defer v.close()
	m := v.Machine
	switch {
	case err != nil:
		return nil, watchGap, err
	case m.Cluster.Gone:
		return &teardown.Aftermath{NotSeen: []string{"the Cluster is gone, and its credentials with it"}}, 0, nil
	case m.Mode != teardown.ModeObserve:
		return &teardown.Aftermath{NotSeen: []string{"the cluster is not in mode observe"}}, 0, nil
	case !m.Gone && !m.Deleting():
		return &teardown.Aftermath{NotSeen: []string{"the Machine is not deleting"}}, 0, nil
	case m.Gone:
		v.Machine = in.Snapshot.Restore(m)
	}
	if watch.Inventory.Instance.ID == "" {
		if err := v.takeInventory(ctx); err != nil {
			return nil, watchGap, err
		}
		v.Inventory.EtcdCluster, v.Inventory.EtcdMember = watch.Inventory.EtcdCluster, watch.Inventory.EtcdMember
	} else {
		// The provider's objects may be gone by now, so the VM is not located again.
		v.Inventory, v.cloud.located = watch.Inventory, known(struct{}{})
	}
	defer func() { watch.Inventory = v.Inventory }()
	if !m.Gone {
		return nil, followDeletion(ctx, v, watch), nil
	}
	waited, last := teardown.Elapsed(&watch.GoneAt), sight(ctx, v)
	after := watch.Aftermath(in.Machine, last, time.Now())
	if waited < settleTime && len(after.Leftovers)+len(after.NotSeen) > 0 && v.HasAdapter() || waited < endingTime && last.VM == teardown.PowerEnding {
		return nil, max(settleTime/3, v.Traits().PollInterval), nil
	}
	return &after, 0, nil
}

// followDeletion records what the machine consists of while that can still be seen, and which it leaves first: etcd or
// its load balancers.
func followDeletion(ctx context.Context, v *View, watch *teardown.Watch) time.Duration {
	m := v.Machine
	if v.Inventory.Instance.Observed.Endpoint == "" {
		// The last pass says what could not be read.
		_, _ = v.VM(ctx)
	}
	if m.NoEtcd() != "" {
		return workerGap
	}
	// No owner takes a member out during its drain, which can last for hours.
	draining := m.Holds.Draining && !m.Holds.Drained
	if watch.Order != "" || v.Inventory.EtcdMember != "" && (draining || len(v.Inventory.Instance.Balancers) == 0) {
		return watchGap
	}
	if watch.Order = readOrder(ctx, v); watch.Order == "" && len(m.Holds.OthersTerminate) <= 1 && len(m.Holds.OthersDrain) <= 1 {
		return max(orderGap, v.Traits().PollInterval)
	}
	return max(watchGap, v.Traits().PollInterval)
}

// readOrder returns "" if the order is still open. Two readings prove one only if the later finds the machine still there.
func readOrder(ctx context.Context, v *View) teardown.Order {
	before, beforeErr := v.Pools(ctx)
	switch member, err := v.Member(ctx); {
	case err != nil || beforeErr != nil || len(before) == 0 && member.Listed:
		return ""
	case member.Owned != nil || len(before) == 0 || v.Inventory.EtcdMember == "" && v.Machine.NodeName == "":
		return teardown.OrderNotSeen
	case member.Listed && teardown.AnyAttached(before):
		return ""
	case member.Listed:
		return teardown.BalancerFirst
	}
	v.cloud.pools = reading[[]teardown.Pool]{}
	switch after, err := v.Pools(ctx); {
	case err != nil:
		return ""
	case teardown.AnyAttached(after):
		return teardown.MemberFirst
	}
	return teardown.OrderNotSeen
}

// sight reads what remains of a machine whose Machine is gone.
func sight(ctx context.Context, v *View) (last teardown.Sighted) {
	read := func(what string, err error) bool {
		if err != nil {
			last.NotSeen = append(last.NotSeen, what+": "+teardown.Clip(teardown.Cause(err), 300))
		}
		return err == nil
	}
	var err error
	if last.VM, err = v.VM(ctx); read("the VM", err) && last.VM == "" {
		last.NotSeen = append(last.NotSeen, "the VM: "+v.Inventory.Instance.NoID)
	}
	if last.VM.Removed() {
		// An Operation without Confirm only looks.
		last.Disks, err = askCloud(ctx, v, &v.cloud.disks, func(s cloud.Session) ([]string, error) { return s.DeleteDisks(ctx, &cloud.Operation{}) })
		last.DisksRead = read("its disks", err)
		last.NICs, err = askCloud(ctx, v, &v.cloud.nics, func(s cloud.Session) ([]string, error) { return s.DeleteNICs(ctx, &cloud.Operation{}) })
		last.NICsRead = read("its NICs", err)
	}
	m := v.Machine
	if m.ClusterEnding() != "" {
		return last
	}
	if len(v.Inventory.Instance.Balancers) > 0 {
		pools, err := v.Pools(ctx)
		last.BalancersRead, last.Balancers = read("its load balancers", err), teardown.AttachedIDs(pools)
	}
	if m.NoEtcd() == "" {
		member, err := v.Member(ctx)
		last.MemberRead, last.MemberListed = read("etcd", err) && member.Owned == nil, member.Listed
	}
	if m.NodeName != "" && m.Target.API != teardown.Gardener {
		node, err := v.Node(ctx, m.NodeName)
		last.HasNode = read("its Node", err) && node != nil && node.Spec.ProviderID == m.ProviderID
	}
	return last
}
