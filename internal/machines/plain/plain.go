// Package plain is the common part of the adapters for machine APIs that have no Cluster object: their Machines
// are read as unstructured data, and the Namespace stands for the cluster and carries the opt-in label.
package plain

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/machines/marks"
	"github.com/decom/decom/internal/teardown"
)

// Machines reads, marks and follows the Machines of one kind. An adapter embeds it, and adds the rest of
// machines.Adapter.
type Machines struct {
	Config *rest.Config
	// Client is uncached.
	Client client.WithWatch
	Kind   schema.GroupVersionKind
	API    teardown.MachineAPI
	// Describe adds what is the machine API's own to a reading that has the metadata and decom's marks already.
	Describe func(machine *unstructured.Unstructured, m *teardown.Machine) error
	// Apply, if set, carries out what an edit asks beyond the record, the status and the finalizer.
	Apply func(edit machines.Edit, machine *unstructured.Unstructured) error
	// Unread lists the paths of large fields that Describe ignores, which Follow then keeps out of its cache.
	Unread [][]string
}

// Read implements machines.API, without Peers.
func (p *Machines) Read(ctx context.Context, target teardown.Target) (teardown.Machine, error) {
	m, err := p.Find(ctx, target.Namespace, target.Name)
	if err != nil {
		return m, err
	}
	if m.Gone || m.Target.UID != target.UID {
		m = teardown.Machine{Target: target, Gone: true}
	}
	err = ReadNamespace(ctx, p.Client, &m)
	return m, err
}

// Find implements machines.API.
func (p *Machines) Find(ctx context.Context, namespace, name string) (teardown.Machine, error) {
	return p.find(ctx, p.Client, client.ObjectKey{Namespace: namespace, Name: name})
}

func (p *Machines) find(ctx context.Context, reader client.Reader, key client.ObjectKey) (teardown.Machine, error) {
	machine := p.empty()
	err := reader.Get(ctx, key, machine)
	if apierrors.IsNotFound(err) {
		return teardown.Machine{Target: p.target(key), Gone: true}, nil
	}
	if err != nil {
		return teardown.Machine{}, kube.Failed(fmt.Sprintf("reading Machine %s", key), err)
	}
	return p.describe(machine)
}

// All implements machines.API.
func (p *Machines) All(ctx context.Context, namespace string) ([]teardown.Machine, error) {
	return p.List(ctx, client.InNamespace(namespace))
}

// List returns the Machines that the options select, each as Find would.
func (p *Machines) List(ctx context.Context, options ...client.ListOption) ([]teardown.Machine, error) {
	list := p.emptyList()
	if err := p.Client.List(ctx, list, options...); err != nil {
		return nil, kube.Failed("listing the Machines of "+p.Kind.Group, err)
	}
	all := make([]teardown.Machine, len(list.Items))
	for i := range list.Items {
		var err error
		if all[i], err = p.describe(&list.Items[i]); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// Pause implements machines.API. These machine APIs have no provider's object to pause.
func (p *Machines) Pause(_ context.Context, infra teardown.ObjectRef) error {
	return fmt.Errorf("%s cannot be paused", infra)
}

// Unpause implements machines.API.
func (p *Machines) Unpause(context.Context, teardown.ObjectRef) error { return nil }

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

func (p *Machines) describe(machine *unstructured.Unstructured) (teardown.Machine, error) {
	m := teardown.Machine{
		Target: p.target(client.ObjectKeyFromObject(machine)), Labels: machine.GetLabels(),
		DeletedAt: ptr.Deref(machine.GetDeletionTimestamp(), metav1.Time{}).Time,
	}
	m.Target.UID = string(machine.GetUID())
	marks.Describe(machine, &m)
	err := p.Describe(machine, &m)
	return m, err
}

func (p *Machines) target(key client.ObjectKey) teardown.Target {
	return teardown.Target{Namespace: key.Namespace, Name: key.Name, Cluster: key.Namespace, API: p.API}
}

func (p *Machines) empty() *unstructured.Unstructured {
	machine := &unstructured.Unstructured{}
	machine.SetGroupVersionKind(p.Kind)
	return machine
}

func (p *Machines) emptyList() *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(p.listKind())
	return list
}

func (p *Machines) listKind() schema.GroupVersionKind {
	return p.Kind.GroupVersion().WithKind(p.Kind.Kind + "List")
}
