// Package slot allows one control-plane disruption per cluster, and only so many reboots.
//
// The slot is a Lease beside the Cluster, so that it outlives Temporal's database and can be freed without
// it. It never expires: a holder that is slow may still be acting.
package slot

import (
	"context"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// IsOpen reports whether the workflow with this ID has an open run.
type IsOpen func(ctx context.Context, workflowID string) (bool, error)

// Take returns nil when the slot is the target's. It takes one whose holder has no open run.
func Take(ctx context.Context, c client.Client, target teardown.Target, isOpen IsOpen) error {
	lease, err := get(ctx, c, target.Namespace, slotName(target))
	if err != nil {
		return err
	}
	return claim(ctx, c, lease, target, isOpen)
}

// Held reports whether the slot is the target's already.
func Held(ctx context.Context, c client.Client, target teardown.Target) (bool, error) {
	lease, err := get(ctx, c, target.Namespace, slotName(target))
	return err == nil && heldBy(lease, target), err
}

// Peek returns the slot's holder, and the refusal that Take would give now. It writes nothing.
func Peek(ctx context.Context, c client.Client, target teardown.Target, isOpen IsOpen) (holder string, _ error) {
	lease, err := get(ctx, c, target.Namespace, slotName(target))
	if err != nil {
		return "", err
	}
	return ptr.Deref(lease.Spec.HolderIdentity, ""), available(ctx, lease, target, isOpen)
}

func slotName(target teardown.Target) string { return "decom-slot-" + target.Cluster }

// available returns nil unless another open run has the Lease.
func available(ctx context.Context, lease *coordinationv1.Lease, target teardown.Target, isOpen IsOpen) error {
	holder := ptr.Deref(lease.Spec.HolderIdentity, "")
	if holder == "" || heldBy(lease, target) {
		return nil
	}
	open, err := isOpen(ctx, holder)
	if err != nil {
		return teardown.Block(teardown.ReasonSlot, fmt.Sprintf("cannot tell whether run %s still holds the slot: %v", holder, err), "restore Temporal")
	}
	if open {
		return teardown.Block(teardown.ReasonSlot, fmt.Sprintf("run %s is disrupting this control plane", holder),
			fmt.Sprintf("wait for it; `decom list -n %s` shows how far it is", target.Namespace))
	}
	return nil
}

func claim(ctx context.Context, c client.Client, lease *coordinationv1.Lease, target teardown.Target, isOpen IsOpen) error {
	err := available(ctx, lease, target, isOpen)
	if err != nil || heldBy(lease, target) {
		return err
	}
	lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: ptr.To(target.WorkflowID()), AcquireTime: ptr.To(metav1.NowMicro())}
	if lease.ResourceVersion == "" {
		err = c.Create(ctx, lease)
	} else {
		err = c.Update(ctx, lease)
	}
	if apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) {
		return teardown.ErrChanged
	}
	return kube.Failed("writing Lease "+lease.Name, err)
}

// Free gives the slot up if it is the target's.
func Free(ctx context.Context, c client.Client, target teardown.Target) error {
	lease, err := get(ctx, c, target.Namespace, slotName(target))
	if err != nil {
		return err
	}
	return drop(ctx, c, lease, target)
}

func heldBy(lease *coordinationv1.Lease, target teardown.Target) bool {
	return ptr.Deref(lease.Spec.HolderIdentity, "") == target.WorkflowID()
}

func drop(ctx context.Context, c client.Client, lease *coordinationv1.Lease, target teardown.Target) error {
	if !heldBy(lease, target) {
		return nil
	}
	err := c.Delete(ctx, lease, client.Preconditions{UID: &lease.UID, ResourceVersion: &lease.ResourceVersion})
	return kube.Failed("deleting Lease "+lease.Name, client.IgnoreNotFound(err))
}

// get returns a Lease, or one that is yet to be created.
func get(ctx context.Context, c client.Client, namespace, name string) (*coordinationv1.Lease, error) {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	err := c.Get(ctx, client.ObjectKeyFromObject(lease), lease)
	return lease, kube.Failed("reading Lease "+lease.Name, client.IgnoreNotFound(err))
}
