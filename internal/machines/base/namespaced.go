package base

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/machines/marks"
	"github.com/decom/decom/internal/teardown"
)

// Namespaced is the base of a machine API that has no Cluster object. The Namespace stands for the cluster and carries
// the opt-in label, Machines are read as unstructured data, and decom's finalizer holds them.
type Namespaced struct {
	*Machines[*unstructured.Unstructured]
	unread [][]string
}

// Definition is what differs between the machine APIs that have no Cluster object.
type Definition struct {
	Kind schema.GroupVersionKind
	API  teardown.MachineAPI
	// Namespace and Describe are as in Machines.
	Namespace string
	Describe  func(machine *unstructured.Unstructured, m *teardown.Machine) error
	// Apply, if set, carries out what an edit asks beyond the record, the status and the finalizer.
	Apply func(edit machines.Edit, machine *unstructured.Unstructured) error
	// Unread lists the paths of large fields that Describe ignores, which Follow then keeps out of its cache.
	Unread [][]string
}

// NewNamespaced returns the base for a machine API in the cluster that c reads uncached.
func NewNamespaced(config *rest.Config, c client.WithWatch, d Definition) Namespaced {
	return Namespaced{unread: d.Unread, Machines: &Machines[*unstructured.Unstructured]{
		Config: config, Client: c, Kind: d.Kind, API: d.API, Namespace: d.Namespace, namespaceIsCluster: true,
		NewObject: d.newObject, NewList: d.newList, Describe: d.Describe, Apply: d.apply,
	}}
}

func (d Definition) newObject() *unstructured.Unstructured {
	machine := &unstructured.Unstructured{}
	machine.SetGroupVersionKind(d.Kind)
	return machine
}

func (d Definition) newList() client.ObjectList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(listKind(d.Kind))
	return list
}

func (d Definition) apply(edit machines.Edit, machine *unstructured.Unstructured) error {
	marks.Finalize(edit, machine)
	if d.Apply == nil {
		return nil
	}
	return d.Apply(edit, machine)
}

// Read implements machines.API, without Peers.
func (n Namespaced) Read(ctx context.Context, target teardown.Target) (teardown.Machine, error) {
	m, err := n.Find(ctx, target.Namespace, target.Name)
	if err != nil {
		return m, err
	}
	if m.Gone || m.Target.UID != target.UID {
		m = teardown.Machine{Target: target, Gone: true}
	}
	err = ReadNamespace(ctx, n.Client, &m)
	return m, err
}

// ReadNamespace fills in the Mode and the Cluster from the Namespace of m.Target.
func ReadNamespace(ctx context.Context, reader client.Reader, m *teardown.Machine) error {
	var namespace corev1.Namespace
	if err := reader.Get(ctx, client.ObjectKey{Name: m.Target.Namespace}, &namespace); err != nil {
		m.Cluster.Gone = apierrors.IsNotFound(err)
		return kube.Failed("reading Namespace "+m.Target.Namespace, client.IgnoreNotFound(err))
	}
	m.Mode = teardown.Mode(namespace.Labels[marks.ModeLabel])
	m.Cluster.UID, m.Cluster.Labels = string(namespace.UID), namespace.Labels
	m.Cluster.Deleting = namespace.DeletionTimestamp != nil
	return nil
}

// ReadInfra implements machines.API. Here nothing of a provider's outlives its Machine.
func (Namespaced) ReadInfra(_ context.Context, infra teardown.ObjectRef) (teardown.Infra, error) {
	return teardown.Infra{Ref: infra, Gone: true}, nil
}

// Paused implements machines.API.
func (Namespaced) Paused(context.Context, string) ([]teardown.Infra, error) { return nil, nil }

// Pause implements machines.API. These machine APIs have no provider's object to pause.
func (Namespaced) Pause(_ context.Context, infra teardown.ObjectRef) error {
	return fmt.Errorf("%s cannot be paused", infra)
}

// Unpause implements machines.API.
func (Namespaced) Unpause(context.Context, teardown.ObjectRef) error { return nil }

// Announce implements machines.Clusters. The event is about the Namespace, and is stored in it.
func (n Namespaced) Announce(ctx context.Context, cluster teardown.ClusterRef, event machines.Event) error {
	return RecordEvent(ctx, n.Client, corev1.ObjectReference{
		APIVersion: "v1", Kind: "Namespace", Namespace: cluster.Namespace, Name: cluster.Namespace, UID: types.UID(cluster.UID),
	}, event)
}

// Follow implements machines.Source.
func (n Namespaced) Follow(ctx context.Context, namespace string, handle machines.Handler) error {
	if !n.Covers(namespace) {
		<-ctx.Done()
		return nil
	}
	f, err := n.NewFollower(cmp.Or(n.Namespace, namespace), n.slim)
	if err != nil {
		return err
	}
	return f.Run(ctx, func(ctx context.Context, m teardown.Machine) (time.Duration, error) {
		if m.Gone {
			return handle(ctx, m)
		}
		if err := ReadNamespace(ctx, f.Cache, &m); err != nil {
			return 0, err
		}
		return handle(ctx, m)
	})
}

// slim drops what no reading uses before an object enters the cache.
func (n Namespaced) slim(object any) (any, error) {
	if machine, ok := object.(*unstructured.Unstructured); ok {
		for _, path := range n.unread {
			unstructured.RemoveNestedField(machine.Object, path...)
		}
	}
	return cache.TransformStripManagedFields()(object)
}
