package openshift

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/proc"
	"github.com/decom/decom/lab/server"
)

// HoldLearnerAnnotation on a Machine keeps the etcd operator from promoting its member.
const HoldLearnerAnnotation = "lab.decom.dev/hold-learner"

// MachineSpec describes a Machine to create.
type MachineSpec struct {
	Name        string
	Master      bool
	Annotations map[string]string
	Hooks       Hooks
}

// Machine is the instance of a Machine object, with what runs on it.
type Machine struct {
	Name, NodeName, InstanceID string
	Master                     bool
	IP                         netip.Addr

	cluster   *Cluster
	workspace server.Workspace
	host      host
	// replaced belongs to the machine controller's goroutine.
	replaced bool
}

// Machines returns every machine that was launched, deleted or not, oldest first.
func (c *Cluster) Machines() []*Machine {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.machines)
}

// Master returns NAME-master-n; n counts from 0.
func (c *Cluster) Master(n int) *Machine { return c.machineNamed(c.nameOf(master, n)) }

// AddMachine creates a Machine, and returns once it is Running. A master's member joins later.
func (c *Cluster) AddMachine(ctx context.Context, spec MachineSpec) (*Machine, error) {
	if err := c.createMachine(ctx, spec); err != nil {
		return nil, err
	}
	err := proc.Await(ctx, "Machine "+spec.Name+" to run", func(ctx context.Context) error {
		object := newObject(spec.Name)
		if err := object.get(ctx, c.API.Client); err != nil || object.Status.Phase == Running {
			return err
		}
		return fmt.Errorf("its phase is %q", object.Status.Phase)
	})
	return c.machineNamed(spec.Name), err
}

// Replacement describes a Machine of the same role and failure domain.
func (m *Machine) Replacement() MachineSpec {
	index := m.Name[strings.LastIndex(m.Name, "-")+1:]
	return MachineSpec{Name: strings.Join([]string{m.cluster.Name, roleOf(m.Master), rand.String(5), index}, "-"), Master: m.Master}
}

// Get reads the Machine object.
func (m *Machine) Get(ctx context.Context) (*Object, error) {
	object := newObject(m.Name)
	return object, object.get(ctx, m.cluster.API.Client)
}

// Edit changes the Machine's metadata or spec, and starts over if another writer was faster.
func (m *Machine) Edit(ctx context.Context, change func(*Object)) error {
	return retry.RetryOnConflict(wait.Backoff{Steps: 50, Duration: 20 * time.Millisecond, Jitter: 1}, func() error {
		object, err := m.Get(ctx)
		if err != nil {
			return err
		}
		return object.edit(ctx, m.cluster.API.Client, func() { change(object) })
	})
}

// Delete does what kubectl delete machine --wait=false does.
func (m *Machine) Delete(ctx context.Context) error {
	return newObject(m.Name).send("delete", func(raw *unstructured.Unstructured) error { return m.cluster.API.Client.Delete(ctx, raw) })
}

// DeleteNode deletes the Node, if there is one. No kubelet of the lab registers twice.
func (m *Machine) DeleteNode(ctx context.Context) error {
	return client.IgnoreNotFound(m.cluster.API.Client.Delete(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.NodeName}}))
}

// Events returns the machine's entries in the journal: all, or those of the given kinds.
func (m *Machine) Events(kinds ...journal.Kind) []journal.Entry {
	return m.cluster.Journal.Of(m.NodeName, kinds...)
}

func roleOf(isMaster bool) string {
	if isMaster {
		return master
	}
	return worker
}

func (c *Cluster) nameOf(role string, n int) string { return fmt.Sprintf("%s-%s-%d", c.Name, role, n) }

func (c *Cluster) createMachine(ctx context.Context, spec MachineSpec) error {
	object, role := newObject(spec.Name), roleOf(spec.Master)
	object.Labels = map[string]string{
		"machine.openshift.io/cluster-api-cluster": c.Name, roleLabel: role, "machine.openshift.io/cluster-api-machine-type": role,
	}
	object.Annotations, object.Spec.Hooks, object.Spec.ProviderSpec.Value = spec.Annotations, spec.Hooks, c.awsConfig(spec)
	return object.create(ctx, c.API.Client)
}

// machineWhere returns the newest match, or nil.
func (c *Cluster) machineWhere(match func(*Machine) bool) *Machine {
	for _, m := range slices.Backward(c.Machines()) {
		if match(m) {
			return m
		}
	}
	return nil
}

func (c *Cluster) machineNamed(name string) *Machine {
	return c.machineWhere(func(m *Machine) bool { return m.Name == name })
}

func (c *Cluster) machineAt(ip netip.Addr) *Machine {
	return c.machineWhere(func(m *Machine) bool { return m.IP == ip })
}
