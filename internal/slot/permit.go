package slot

import (
	"context"
	"errors"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// permitLabel marks the Leases that are reboot permits.
const permitLabel = "decom.dev/reboot-permit"

// TakePermit returns nil when the target has one of its cluster's limit reboot permits.
func TakePermit(ctx context.Context, c client.Client, target teardown.Target, limit int, isOpen IsOpen) error {
	return findPermit(ctx, c, target, limit, func(lease *coordinationv1.Lease) error { return claim(ctx, c, lease, target, isOpen) })
}

// PeekPermit returns the refusal that TakePermit would give now. It writes nothing.
func PeekPermit(ctx context.Context, c client.Client, target teardown.Target, limit int, isOpen IsOpen) error {
	return findPermit(ctx, c, target, limit, func(lease *coordinationv1.Lease) error { return available(ctx, lease, target, isOpen) })
}

// findPermit tries each permit until one is not another run's.
func findPermit(ctx context.Context, c client.Client, target teardown.Target, limit int, try func(*coordinationv1.Lease) error) error {
	if held, err := permitsOf(ctx, c, target); err != nil || len(held) > 0 {
		return err
	}
	for i := range limit {
		lease, err := get(ctx, c, target.Namespace, fmt.Sprintf("decom-reboot-%d-%s", i, target.Cluster))
		if err != nil {
			return err
		}
		lease.Labels = map[string]string{permitLabel: ""}
		if err := try(lease); !teardown.HasReason(err, teardown.ReasonSlot) {
			return err
		}
	}
	return teardown.Block(teardown.ReasonStorm, fmt.Sprintf("the cluster has %s under way, which is the limit", teardown.Count(limit, "reboot")),
		"wait, or raise --max-concurrent-reboots")
}

// FreePermit gives up the target's reboot permit, if it has one.
func FreePermit(ctx context.Context, c client.Client, target teardown.Target) error {
	held, err := permitsOf(ctx, c, target)
	for _, lease := range held {
		err = errors.Join(err, drop(ctx, c, lease, target))
	}
	return err
}

func permitsOf(ctx context.Context, c client.Client, target teardown.Target) ([]*coordinationv1.Lease, error) {
	var permits coordinationv1.LeaseList
	if err := c.List(ctx, &permits, client.InNamespace(target.Namespace), client.HasLabels{permitLabel}); err != nil {
		return nil, kube.Failed("listing the reboot permits", err)
	}
	var held []*coordinationv1.Lease
	for i := range permits.Items {
		if heldBy(&permits.Items[i], target) {
			held = append(held, &permits.Items[i])
		}
	}
	return held, nil
}
