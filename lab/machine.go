package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/google/uuid"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/kubelet"
	"github.com/decom/decom/lab/proc"
	"github.com/decom/decom/lab/provider"
)

// Machine is a Machine object with its InfraMachine, its VM and what runs on that VM.
type Machine struct {
	// MachineSpec has VMName filled in.
	MachineSpec
	IP netip.Addr
	// VMID is empty at stage NoVM.
	VMID string
	// Disks are those that the VM was deployed with: the root disk, then its own data disk if it has one.
	Disks []cloudstack.Volume

	cluster *Cluster
	guest   guest
}

// AddMachine adds a Machine to a running cluster, and returns once it has reached its stage.
func (c *Cluster) AddMachine(ctx context.Context, spec MachineSpec) (*Machine, error) {
	if spec.Stage == Joined && (spec.ControlPlane || c.NeverUp) {
		return nil, fmt.Errorf("add Machine %s: only a worker can join, and only a cluster that came up", spec.Name)
	}
	m := c.newMachine(spec)
	if spec.Stage == Joined {
		if err := m.startKubelet(ctx); err != nil {
			return nil, err
		}
	}
	return m, m.register(ctx)
}

// Key is the namespace and name of the Machine object.
func (m *Machine) Key() client.ObjectKey { return m.cluster.key(m.Name) }

// Object returns an empty Machine object with this machine's key, for a client to get, patch or delete.
func (m *Machine) Object() *clusterv1.Machine {
	return &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: m.cluster.Namespace, Name: m.Name}}
}

// InfraObject is like Object, for the CloudStackMachine or PlainMachine.
func (m *Machine) InfraObject() *unstructured.Unstructured {
	return m.ref().Kind.Object(m.ref().ObjectKey)
}

// Get reads the Machine object.
func (m *Machine) Get(ctx context.Context) (*clusterv1.Machine, error) {
	object := m.Object()
	return object, m.cluster.lab.Management.Client.Get(ctx, m.Key(), object)
}

// Delete does what kubectl delete machine --wait=false does.
func (m *Machine) Delete(ctx context.Context) error {
	return m.cluster.lab.Management.Client.Delete(ctx, m.Object())
}

// AwaitGone waits until the Machine object no longer exists.
func (m *Machine) AwaitGone(ctx context.Context) error {
	return proc.Await(ctx, "Machine "+m.Name+" to go", func(ctx context.Context) error {
		object, err := m.Get(ctx)
		switch {
		case apierrors.IsNotFound(err):
			return nil
		case err != nil:
			return err
		}
		if deleting := meta.FindStatusCondition(object.Status.Conditions, clusterv1.MachineDeletingCondition); deleting != nil {
			return fmt.Errorf("%s: %s", deleting.Reason, deleting.Message)
		}
		return errors.New("it still exists")
	})
}

// VM is the cloud's ground truth about the machine's first VM.
func (m *Machine) VM() cloudstack.VM { return m.cluster.lab.Cloud.VM(m.VMID) }

// Reconcile makes the provider pass over the InfraMachine, as a restart of its controller would.
func (m *Machine) Reconcile() { m.cluster.lab.provider.Reconcile(m.ref()) }

// StallReconcile starts a pass of the provider, and holds it just after its pause check.
func (m *Machine) StallReconcile() *provider.Gate {
	defer m.Reconcile()
	return m.cluster.lab.provider.StallReconcile(m.ref())
}

// HoldDelete holds the provider's delete path, when it comes, before it calls the cloud.
func (m *Machine) HoldDelete() *provider.Gate { return m.cluster.lab.provider.HoldDelete(m.ref()) }

func (m *Machine) ref() provider.Ref {
	ref := provider.Ref{Kind: provider.CloudStackMachine, ObjectKey: m.cluster.key(m.VMName)}
	if m.cluster.Provider == Plain {
		ref.Kind = provider.PlainMachine
	}
	return ref
}

// newMachine deploys the VM ahead of the provider, which then adopts it.
func (c *Cluster) newMachine(spec MachineSpec) *Machine {
	spec.VMName = cmp.Or(spec.VMName, spec.Name)
	m := &Machine{MachineSpec: spec, IP: c.lab.addresses.next(), cluster: c}
	if spec.Stage != NoVM {
		vm := cloudstack.VMSpec{Name: spec.VMName, DisplayName: spec.Name, Owner: c.owner(), NICs: []cloudstack.NIC{c.nic(m.IP)}}
		if spec.DataDisk {
			vm.DiskOfferingID = uuid.NewString()
		}
		m.VMID = c.lab.Cloud.AddVM(vm).ID
		m.Disks = c.lab.Cloud.Disks(m.VMID)
	}
	c.mu.Lock()
	c.machines = append(c.machines, m)
	c.mu.Unlock()
	c.cleanups.add(m.powerOff)
	if spec.ControlPlane && spec.Stage <= NoNode && c.RuleID != "" {
		c.lab.Cloud.Attach(c.RuleID, m.VMID)
	}
	return m
}

// register creates the machine's objects, and waits until Cluster API has caught up with its stage.
func (m *Machine) register(ctx context.Context) error {
	c, ref := m.cluster, m.ref()
	if err := create(ctx, c.lab.Management.Client, ref.Kind, m.infraMachine()); err != nil {
		return err
	}
	machine := &clusterv1.Machine{
		ObjectMeta: m.meta(m.Name),
		Spec: clusterv1.MachineSpec{
			ClusterName: c.Name, Version: kubelet.Version, InfrastructureRef: ref.Kind.Reference(ref.Name),
			Bootstrap: clusterv1.Bootstrap{DataSecretName: new(m.Name + "-bootstrap")},
			Deletion: clusterv1.MachineDeletionSpec{
				NodeDrainTimeoutSeconds: seconds(m.DrainTimeout), NodeVolumeDetachTimeoutSeconds: seconds(m.VolumeDetachTimeout),
				// The default of Cluster API's webhook, which the lab does not register.
				NodeDeletionTimeoutSeconds: seconds(10 * time.Second),
			},
		},
	}
	machine.Finalizers = []string{clusterv1.MachineFinalizer}
	if err := c.lab.Management.Client.Create(ctx, machine); err != nil {
		return fmt.Errorf("create Machine %s: %w", m.Name, err)
	}
	return proc.Await(ctx, "Machine "+m.Name, m.reachedStage)
}

func (m *Machine) meta(name string) metav1.ObjectMeta {
	object := m.cluster.meta(name)
	if m.ControlPlane {
		object.Labels[clusterv1.MachineControlPlaneLabel] = ""
	}
	return object
}

func (m *Machine) infraMachine() *provider.Machine {
	kind := m.ref().Kind
	infra := &provider.Machine{ObjectMeta: m.meta(m.VMName), Spec: provider.MachineSpec{FailureDomainName: failureDomain}}
	if len(m.Disks) > 1 {
		infra.Spec.DiskOffering = &provider.DiskOffering{ID: m.Disks[1].DiskOfferingID, MountPath: "/data"}
	}
	if m.Stage < NoVM {
		infra.Finalizers = []string{kind.Finalizer()}
	}
	if m.Stage < NoInstanceID {
		infra.Spec.InstanceID = m.VMID
	}
	if m.Stage >= NoProviderID {
		infra.Annotations = map[string]string{provider.StuckAnnotation: ""}
	}
	return infra
}

func (m *Machine) reachedStage(ctx context.Context) error {
	machine, err := m.Get(ctx)
	switch {
	case err != nil:
		return err
	case m.Stage == Joined && !machine.Status.NodeRef.IsDefined():
		return errors.New("it has no nodeRef")
	case m.Stage <= NoNode && (machine.Spec.ProviderID == "" || len(machine.Status.Addresses) == 0):
		return errors.New("it has no provider ID or no address")
	}
	infra := m.InfraObject()
	if err := m.cluster.lab.Management.Client.Get(ctx, m.ref().ObjectKey, infra); err != nil {
		return err
	}
	if !metav1.IsControlledBy(infra, machine) {
		return errors.New("it does not own its InfraMachine")
	}
	return nil
}

func seconds(duration time.Duration) *int32 {
	if duration == 0 {
		return nil
	}
	return new(int32((duration + time.Second - 1) / time.Second))
}
