package activities

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// passGate returns a nil error when a control plane meets the condition, and has the slot if it needs it.
// While it waits for anything but the slot, it does not hold that.
func (a *attempt) passGate(ctx context.Context, condition func(teardown.OpenShiftRemoval) error) (teardown.OpenShiftRemoval, error) {
	exit, err := a.gatedExit(ctx)
	if err != nil {
		return exit, errors.Join(err, a.freeSlot(ctx))
	}
	if err := a.save(ctx); err != nil {
		return exit, err
	}
	if refusal := condition(exit); refusal != nil {
		return exit, cmp.Or(a.freeSlot(ctx), refusal)
	}
	if !exit.NeedsSlot() {
		return exit, nil
	}
	return exit, a.admit(ctx, exit.DrainTurn(), nil)
}

// gatedExit only reads.
func (a *attempt) gatedExit(ctx context.Context) (exit teardown.OpenShiftRemoval, err error) {
	exit.Machine = a.machine
	if a.machine.NoEtcd() == "" {
		s, err := a.findSeat(ctx)
		if err != nil {
			return exit, err
		}
		exit.Membership, exit.Member, exit.Listed = s.Membership, s.member, s.taken
	}
	if exit.Member.Health != teardown.Healthy {
		// Without the cloud's word the VM counts as running, which only makes the gates stricter.
		exit.VM, _ = a.inspect(ctx)
	}
	if exit.Node, err = a.gatedNode(ctx, a.machine.NodeName); err != nil {
		return exit, err
	}
	for _, peer := range a.machine.Peers {
		node, err := a.gatedNode(ctx, peer.NodeName)
		if err != nil {
			return exit, err
		}
		exit.PeerNodes = append(exit.PeerNodes, node)
	}
	return exit, nil
}

func (a *attempt) gatedNode(ctx context.Context, name string) (teardown.ControlPlaneNode, error) {
	cluster, err := a.workloadCluster(ctx)
	if err != nil {
		return teardown.ControlPlaneNode{}, err
	}
	node, err := cluster.Node(ctx, name)
	if node == nil {
		return teardown.ControlPlaneNode{}, err
	}
	return teardown.ControlPlaneNode{Name: name, Ready: workload.Readiness(node) == corev1.ConditionTrue, Cordoned: node.Spec.Unschedulable}, nil
}
