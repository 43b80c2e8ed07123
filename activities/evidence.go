package activities

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/etcd"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// sweepView is one look at a cluster, with the connections on which it was taken.
type sweepView struct {
	teardown.Evidence
	workload *workload.Cluster
	etcd     *etcd.Cluster
}

func (v *sweepView) close() {
	if v.etcd != nil {
		v.etcd.Close()
	}
	v.workload.Close()
}

func (s *sweep) observe(ctx context.Context) (*sweepView, error) {
	if _, err := s.controlPlaneMachines(ctx); err != nil {
		return nil, err
	}
	target := s.cluster.Target()
	cluster, err := s.connectWorkload(ctx, target)
	if err != nil {
		return nil, err
	}
	view := &sweepView{workload: cluster}
	if view.etcd, err = s.openEtcd(ctx, target, cluster); err == nil {
		err = s.gather(ctx, view)
	}
	if err != nil {
		view.close()
		return nil, err
	}
	return view, nil
}

// gather reads etcd first, which is slow, so that Nodes and Machines are fresh when a removal follows.
func (s *sweep) gather(ctx context.Context, view *sweepView) (err error) {
	view.etcd.Settle()
	if view.Membership, err = view.etcd.Membership(ctx); err != nil {
		return err
	}
	if slices.ContainsFunc(view.Membership.Members, func(m teardown.Member) bool { return m.Health == teardown.Unreachable }) {
		connected, err := view.etcd.Connected(ctx)
		view.Connected, view.ConnectionsKnown = connected, err == nil
	}
	if view.Nodes, err = nodesOf(ctx, view.workload, view.Membership.Members); err != nil {
		return err
	}
	view.Machines, err = s.controlPlaneMachines(ctx)
	return err
}

func (s *sweep) controlPlaneMachines(ctx context.Context) ([]teardown.Peer, error) {
	controlPlane, err := s.Clusters.ReadControlPlane(ctx, s.cluster)
	if err != nil {
		return nil, err
	}
	if why := controlPlane.NoSweep(); why != "" {
		return nil, &teardown.Stop{Why: why}
	}
	return controlPlane.Machines, nil
}

// nodesOf lists all Nodes only when some member has none of its name.
func nodesOf(ctx context.Context, cluster *workload.Cluster, members []teardown.Member) ([]teardown.Peer, error) {
	var nodes []teardown.Peer
	add := func(node *corev1.Node) {
		peer := teardown.Peer{NodeName: node.Name}
		for _, address := range node.Status.Addresses {
			peer.Addresses = append(peer.Addresses, address.Address)
		}
		nodes = append(nodes, peer)
	}
	for _, member := range members {
		node, err := cluster.Node(ctx, member.Name)
		if err != nil {
			return nil, err
		}
		if node == nil {
			err := cluster.EachNode(ctx, add)
			return nodes, err
		}
		add(node)
	}
	return nodes, nil
}
