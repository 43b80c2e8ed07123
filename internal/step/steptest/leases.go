package steptest

import (
	"context"
	"errors"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var leaseResource = coordinationv1.Resource("leases")

// leaseClient is a client of the management cluster that stores only Leases. Any other use panics.
type leaseClient struct {
	client.Client
	w *World
}

func (w *World) leaseIndex(name string) int {
	return slices.IndexFunc(w.leases, func(lease *coordinationv1.Lease) bool { return lease.Name == name })
}

// Leases returns the names of the Leases that exist.
func (w *World) Leases() []string {
	var names []string
	for _, lease := range w.leases {
		names = append(names, lease.Name)
	}
	return names
}

func (w *World) holdsSlot(m *Machine) bool {
	i := w.leaseIndex("decom-slot-" + clusterName)
	return i >= 0 && *w.leases[i].Spec.HolderIdentity == m.WorkflowID()
}

func holderOf(lease *coordinationv1.Lease) string {
	return strings.Split(*lease.Spec.HolderIdentity, ":")[2]
}

func (c leaseClient) Get(ctx context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	if err := c.w.call(ctx, ReadLease); err != nil {
		return err
	}
	if a := c.w.current; a != nil {
		a.sawSlot = c.w.holdsSlot(a.run.Machine)
	}
	i := c.w.leaseIndex(key.Name)
	if i < 0 {
		return apierrors.NewNotFound(leaseResource, key.Name)
	}
	c.w.leases[i].DeepCopyInto(object.(*coordinationv1.Lease))
	return nil
}

func (c leaseClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if err := c.w.call(ctx, ReadLease); err != nil {
		return err
	}
	leases := list.(*coordinationv1.LeaseList)
	for _, lease := range c.w.leases {
		selector := new(client.ListOptions).ApplyOptions(options).LabelSelector
		if selector == nil || selector.Matches(labels.Set(lease.Labels)) {
			leases.Items = append(leases.Items, *lease.DeepCopy())
		}
	}
	return nil
}

func (c leaseClient) Create(ctx context.Context, object client.Object, _ ...client.CreateOption) error {
	w, lease := c.w, object.(*coordinationv1.Lease)
	if err := w.write(ctx, WriteLease); err != nil {
		return err
	}
	if w.leaseIndex(lease.Name) >= 0 {
		return apierrors.NewAlreadyExists(leaseResource, lease.Name)
	}
	lease.UID, lease.ResourceVersion = types.UID(w.serial("lease")), w.serial("version")
	w.leases = append(w.leases, lease.DeepCopy())
	w.tentative(decom, "takes Lease %s for %s", lease.Name, holderOf(lease))
	return w.reply(WriteLease)
}

func (c leaseClient) Update(ctx context.Context, object client.Object, _ ...client.UpdateOption) error {
	w, lease := c.w, object.(*coordinationv1.Lease)
	i, err := c.find(ctx, lease.Name, &metav1.Preconditions{ResourceVersion: &lease.ResourceVersion})
	if err != nil {
		return err
	}
	last := holderOf(w.leases[i])
	lease.ResourceVersion = w.serial("version")
	w.leases[i] = lease.DeepCopy()
	w.change(decom, "takes Lease %s from %s for %s", lease.Name, last, holderOf(lease))
	return w.reply(WriteLease)
}

func (c leaseClient) Delete(ctx context.Context, object client.Object, options ...client.DeleteOption) error {
	w := c.w
	i, err := c.find(ctx, object.GetName(), new(client.DeleteOptions).ApplyOptions(options).Preconditions)
	if err != nil {
		return err
	}
	w.tentative(decom, "frees Lease %s of %s", object.GetName(), holderOf(w.leases[i]))
	w.leases = slices.Delete(w.leases, i, i+1)
	return w.reply(WriteLease)
}

// find begins a write to a Lease that must exist and meet the preconditions.
func (c leaseClient) find(ctx context.Context, name string, must *metav1.Preconditions) (int, error) {
	if err := c.w.write(ctx, WriteLease); err != nil {
		return 0, err
	}
	i := c.w.leaseIndex(name)
	if i < 0 {
		return 0, apierrors.NewNotFound(leaseResource, name)
	}
	if lease := c.w.leases[i]; must != nil &&
		(must.UID != nil && *must.UID != lease.UID || must.ResourceVersion != nil && *must.ResourceVersion != lease.ResourceVersion) {
		return 0, apierrors.NewConflict(leaseResource, name, errors.New("the object has been modified"))
	}
	return i, nil
}
