// Package base is what the adapters of all machine APIs share: reading, marking and watching Machines.
package base

import (
	"cmp"
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/machines/marks"
	"github.com/decom/decom/internal/teardown"
)

// Machines reads and marks the Machines of one kind. An adapter embeds a pointer to it, and adds the rest of
// machines.Adapter.
type Machines[Object client.Object] struct {
	Config *rest.Config
	// Client is uncached.
	Client client.WithWatch
	Kind   schema.GroupVersionKind
	API    teardown.MachineAPI
	// Namespace, if set, is the only one whose Machines count.
	Namespace string
	// NewObject and NewList return empty objects to read into.
	NewObject func() Object
	NewList   func() client.ObjectList
	// Describe adds what is the machine API's own to a reading that has the metadata and decom's marks already.
	Describe func(machine Object, m *teardown.Machine) error
	// Apply carries out what an edit asks beyond the record and the status.
	Apply func(edit machines.Edit, machine Object) error

	// namespaceIsCluster is set for a machine API that has no Cluster object.
	namespaceIsCluster bool
	claims             sharedList
}

// Covers reports whether a namespace, or "" for all, can have Machines that count.
func (b *Machines[Object]) Covers(namespace string) bool {
	return b.Namespace == "" || namespace == "" || namespace == b.Namespace
}

// Find implements machines.API.
func (b *Machines[Object]) Find(ctx context.Context, namespace, name string) (teardown.Machine, error) {
	return b.FindIn(ctx, b.Client, namespace, name)
}

// FindIn is Find through another reader, such as a cache.
func (b *Machines[Object]) FindIn(ctx context.Context, reader client.Reader, namespace, name string) (teardown.Machine, error) {
	key := client.ObjectKey{Namespace: namespace, Name: name}
	gone := teardown.Machine{Target: b.target(key), Gone: true}
	if b.Namespace != "" && namespace != b.Namespace {
		return gone, nil
	}
	machine := b.NewObject()
	err := reader.Get(ctx, key, machine)
	if apierrors.IsNotFound(err) {
		return gone, nil
	}
	if err != nil {
		return teardown.Machine{}, kube.Failed("reading Machine "+key.String(), err)
	}
	return b.Convert(machine)
}

// All implements machines.API.
func (b *Machines[Object]) All(ctx context.Context, namespace string) ([]teardown.Machine, error) {
	if !b.Covers(namespace) {
		return nil, nil
	}
	list := b.NewList()
	if err := b.Client.List(ctx, list, client.InNamespace(cmp.Or(b.Namespace, namespace))); err != nil {
		return nil, kube.Failed("listing Machines of "+b.Kind.Group, err)
	}
	all := make([]teardown.Machine, 0, meta.LenList(list))
	err := meta.EachListItem(list, func(item runtime.Object) error {
		m, err := b.Convert(item.(Object))
		all = append(all, m)
		return err
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// Convert returns all that the Machine object itself shows.
func (b *Machines[Object]) Convert(machine Object) (teardown.Machine, error) {
	m := teardown.Machine{Target: b.target(client.ObjectKeyFromObject(machine)), Labels: machine.GetLabels(), DeletedAt: DeletedAt(machine)}
	m.Target.UID = string(machine.GetUID())
	m.Reason = teardown.ReasonIn(machine.GetAnnotations())
	if owner := metav1.GetControllerOf(machine); owner != nil && owner.Kind != "Cluster" {
		group := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group
		m.Controller = teardown.ObjectRef{Group: group, Kind: owner.Kind, Namespace: machine.GetNamespace(), Name: owner.Name, UID: string(owner.UID)}
		m.TopOwner = owner.Kind + " " + owner.Name
	}
	marks.Describe(machine, &m)
	err := b.Describe(machine, &m)
	return m, err
}

func (b *Machines[Object]) target(key client.ObjectKey) teardown.Target {
	target := teardown.Target{Namespace: key.Namespace, Name: key.Name, API: b.API}
	if b.namespaceIsCluster {
		target.Cluster = key.Namespace
	}
	return target
}

// DeletedAt returns when an object's deletion was requested, or the zero time.
func DeletedAt(object metav1.Object) time.Time {
	return ptr.Deref(object.GetDeletionTimestamp(), metav1.Time{}).Time
}

// NewPeer returns what the metadata of any Machine says of it as a peer.
func NewPeer(machine metav1.Object) teardown.Peer {
	peer := teardown.Peer{Name: machine.GetName(), DeletedAt: DeletedAt(machine)}
	// A record that cannot be read says nothing to other Machines, and blocks the run of its own.
	record, _ := teardown.ParseRecord(machine.GetAnnotations()[marks.RecordAnnotation], string(machine.GetUID()))
	return peer.WithRecord(record)
}
