package capi

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/decom/decom/internal/machines"
)

// apply carries out the part of an edit that is made of Cluster API's annotations.
func apply(edit machines.Edit, object *clusterv1.Machine) error {
	machine := &object.ObjectMeta
	claim := func(key string) {
		if !metav1.HasAnnotation(*machine, key) {
			metav1.SetMetaDataAnnotation(machine, key, ours)
		}
	}
	if edit.Status != "" {
		claim(blockMoveAnnotation)
	}
	if edit.SkipRemediation {
		claim(clusterv1.MachineSkipRemediationAnnotation)
	}
	for _, key := range []string{blockMoveAnnotation, clusterv1.MachineSkipRemediationAnnotation} {
		if edit.Unmark && machine.Annotations[key] == ours {
			delete(machine.Annotations, key)
		}
	}
	if edit.Hold || edit.HoldDrain {
		metav1.SetMetaDataAnnotation(machine, drainHook, hookValue)
	}
	if edit.Hold || edit.HoldTerminate {
		metav1.SetMetaDataAnnotation(machine, terminateHook, hookValue)
	}
	if edit.SkipNativeDrain {
		claim(clusterv1.ExcludeNodeDrainingAnnotation)
		claim(clusterv1.ExcludeWaitForNodeVolumeDetachAnnotation)
	}
	if edit.ReleaseDrain {
		delete(machine.Annotations, drainHook)
	}
	if edit.ReleaseTerminate {
		delete(machine.Annotations, terminateHook)
	}
	return nil
}
