package capi

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// slim drops from an object, on its way into the starter's cache, the large parts that no reading uses.
// That cache has every Machine and InfraMachine, and nothing is ever written back from it.
func slim(object any) (any, error) {
	switch object := object.(type) {
	case *clusterv1.Machine:
		slimMachine(object)
	case *metav1.PartialObjectMetadata:
		object.Labels = only(object.Labels, clusterv1.MachineControlPlaneLabel)
		object.Annotations = only(object.Annotations, clusterv1.PausedAnnotation, deleteForMoveAnnotation)
	case *clusterv1.Cluster:
		object.Status = clusterv1.ClusterStatus{}
	}
	if object, ok := object.(metav1.Object); ok {
		object.SetManagedFields(nil)
		object.SetFinalizers(nil)
		delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	}
	return object, nil
}

func slimMachine(machine *clusterv1.Machine) {
	read := []string{
		clusterv1.MachineDeletingCondition, clusterv1.MachineHealthCheckSucceededCondition, clusterv1.MachineOwnerRemediatedCondition,
		clusterv1.MachineUpToDateCondition,
	}
	var conditions []metav1.Condition
	for _, condition := range machine.Status.Conditions {
		if slices.Contains(read, condition.Type) {
			conditions = append(conditions, condition)
		}
	}
	machine.Status.Conditions, machine.Status.Deprecated = conditions, nil
	if info := machine.Status.NodeInfo; info != nil {
		*info = corev1.NodeSystemInfo{BootID: info.BootID}
	}
	machine.Labels = only(machine.Labels, clusterv1.MachineControlPlaneLabel, clusterv1.MachinePoolNameLabel, clusterv1.MachineDeploymentNameLabel)
	machine.Spec.Bootstrap, machine.Spec.ReadinessGates = clusterv1.Bootstrap{}, nil
}

// only makes a new map, since one that keys are deleted from keeps its size.
func only(all map[string]string, keys ...string) (some map[string]string) {
	for _, key := range keys {
		if value, ok := all[key]; ok {
			if some == nil {
				some = map[string]string{}
			}
			some[key] = value
		}
	}
	return some
}
