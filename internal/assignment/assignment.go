// Package assignment is a run's side of a Maintenance: it reads what that asks for one Machine, and answers with the result.
package assignment

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// Get returns the Maintenance of this name, or nil if there is none.
func Get(ctx context.Context, c client.Reader, namespace, name string) (*v1alpha1.Maintenance, error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, nil
	}
	var object v1alpha1.Maintenance
	switch err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &object); {
	case meta.IsNoMatchError(err):
		return nil, nil
	case err != nil:
		return nil, kube.Failed("reading Maintenance "+namespace+"/"+name, client.IgnoreNotFound(err))
	}
	return &object, nil
}

// List returns the Maintenances of one namespace or of all. A cluster without their CRD has none.
func List(ctx context.Context, c client.Reader, namespace string) ([]v1alpha1.Maintenance, error) {
	var list v1alpha1.MaintenanceList
	if err := c.List(ctx, &list, client.InNamespace(namespace)); err != nil && !meta.IsNoMatchError(err) {
		return nil, kube.Failed("listing Maintenances", client.IgnoreNotFound(err))
	}
	return list.Items, nil
}

// Of returns what a Maintenance would ask for a machine, before that has a try.
func Of(object *v1alpha1.Maintenance) teardown.Assignment {
	assignment := teardown.Assignment{
		AssignmentID: teardown.AssignmentID{Name: object.Name, UID: string(object.UID)},
		Trigger:      teardown.PlannedReboot, Timeout: ptr.Deref(object.Spec.MachineTimeout, metav1.Duration{}).Duration,
		Reason: teardown.OneLine(object.Spec.Reason),
	}
	if object.Spec.Action == v1alpha1.Replace {
		assignment.Trigger = teardown.Replacement
	}
	return assignment
}

// Read returns what the Maintenance of this name asks for the Machine now, which may be nothing.
func Read(ctx context.Context, c client.Reader, machine teardown.Target, name string) (teardown.Assignment, error) {
	object, err := Get(ctx, c, machine.Namespace, name)
	entry := begun(object, machine)
	if entry == nil || object.DeletionTimestamp != nil || object.Status.Phase == v1alpha1.MaintenanceCancelled {
		return teardown.Assignment{}, err
	}
	assignment := Of(object)
	assignment.Try = entry.Try
	return assignment, nil
}

func begun(object *v1alpha1.Maintenance, machine teardown.Target) *v1alpha1.MaintainedMachine {
	if object == nil || object.Spec.ClusterName != machine.Cluster {
		return nil
	}
	if entry := object.Status.Machine(machine.UID); entry != nil && entry.Phase == v1alpha1.MachineBegun {
		return entry
	}
	return nil
}

var phases = map[teardown.Result]v1alpha1.MachinePhase{
	teardown.ResultServed: v1alpha1.MachineDone, teardown.ResultPostponed: v1alpha1.MachineWaiting,
	teardown.ResultNeedless: v1alpha1.MachineSkipped, teardown.ResultFailed: v1alpha1.MachineFailed,
}

// Answer puts a run's result in its Maintenance's status, unless that try is over already.
func Answer(ctx context.Context, c client.Client, machine teardown.Target, state teardown.MaintenanceState) error {
	object, err := Get(ctx, c, machine.Namespace, state.Name)
	entry := begun(object, machine)
	phase, known := phases[state.Result]
	if entry == nil || !known || string(object.UID) != state.UID || entry.Try != state.Try {
		return err
	}
	entry.Move(phase, teardown.Clip(state.Why, 500))
	return kube.Failed("updating Maintenance "+machine.Namespace+"/"+state.Name, client.IgnoreNotFound(c.Status().Update(ctx, object)))
}
