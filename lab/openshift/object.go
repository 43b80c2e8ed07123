package openshift

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ExcludeDrainAnnotation on a Machine skips its drain and its pre-drain hooks, whatever the value.
const ExcludeDrainAnnotation = "machine.openshift.io/exclude-node-draining"

const (
	machineVersion   = "machine.openshift.io/v1beta1"
	machineFinalizer = "machine.machine.openshift.io"
	roleLabel        = "machine.openshift.io/cluster-api-machine-role"
	masterNodeLabel  = "node-role.kubernetes.io/master"

	master = "master"
	worker = "worker"
)

// Phase is the phase of a Machine.
type Phase string

// A Machine that has Failed is never built again.
const (
	Provisioning Phase = "Provisioning"
	Provisioned  Phase = "Provisioned"
	Running      Phase = "Running"
	Failed       Phase = "Failed"
	Deleting     Phase = "Deleting"
)

// Object is a Machine object.
type Object = Resource[ObjectSpec, ObjectStatus]

// ObjectSpec is a Machine's spec.
type ObjectSpec struct {
	Hooks        Hooks  `json:"lifecycleHooks"`
	ProviderID   string `json:"providerID,omitempty"`
	ProviderSpec struct {
		Value awsConfig `json:"value"`
	} `json:"providerSpec"`
}

// Hooks are a Machine's lifecycle hooks.
type Hooks struct {
	PreDrain     []Hook `json:"preDrain,omitempty"`
	PreTerminate []Hook `json:"preTerminate,omitempty"`
}

// Hook holds a deletion up until its owner removes it.
type Hook struct {
	Name  string `json:"name"`
	Owner string `json:"owner"`
}

// OperatorHook is the etcd operator's pre-drain hook.
func OperatorHook() Hook { return Hook{Name: "EtcdQuorumOperator", Owner: "clusteroperator/etcd"} }

// ObjectStatus is a Machine's status.
type ObjectStatus struct {
	Phase          Phase                   `json:"phase,omitempty"`
	NodeRef        *corev1.ObjectReference `json:"nodeRef,omitempty"`
	Addresses      []corev1.NodeAddress    `json:"addresses,omitempty"`
	Conditions     []metav1.Condition      `json:"conditions,omitempty"`
	ProviderStatus *awsStatus              `json:"providerStatus,omitempty"`
}

func (s *ObjectStatus) setCondition(kind string, holds bool, reasonIfNot string) {
	condition := metav1.Condition{Type: kind, Status: metav1.ConditionTrue}
	if !holds {
		condition.Status, condition.Reason = metav1.ConditionFalse, reasonIfNot
	}
	meta.SetStatusCondition(&s.Conditions, condition)
}

func deleting(o *Object) bool { return o.DeletionTimestamp != nil }

func isMaster(o *Object) bool { return o.Labels[roleLabel] == master }

func hooked(o *Object) bool { return slices.Contains(o.Spec.Hooks.PreDrain, OperatorHook()) }

func drained(o *Object) bool { return meta.IsStatusConditionTrue(o.Status.Conditions, "Drained") }

func newObject(name string) *Object {
	return &Object{
		TypeMeta:   metav1.TypeMeta{APIVersion: machineVersion, Kind: "Machine"},
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name},
	}
}

func (c *Cluster) objects(ctx context.Context) ([]*Object, error) {
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion(machineVersion)
	list.SetKind("MachineList")
	if err := c.API.Client.List(ctx, list, client.InNamespace(Namespace)); err != nil {
		return nil, fmt.Errorf("list the Machines: %w", err)
	}
	objects := make([]*Object, len(list.Items))
	for i, item := range list.Items {
		objects[i] = &Object{}
		if err := objects[i].decode(&item); err != nil {
			return nil, fmt.Errorf("read Machine %s: %w", item.GetName(), err)
		}
	}
	return objects, nil
}

func (c *Cluster) masterNodes(ctx context.Context) ([]corev1.Node, error) {
	var nodes corev1.NodeList
	err := c.API.Client.List(ctx, &nodes, client.HasLabels{masterNodeLabel})
	return nodes.Items, err
}
