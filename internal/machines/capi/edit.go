package capi

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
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
	if edit.Unmark && machine.Annotations[blockMoveAnnotation] == ours {
		delete(machine.Annotations, blockMoveAnnotation)
	}
	if edit.Hold {
		claim(drainHook)
		claim(terminateHook)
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

// Pause implements machines.API.
func (a *API) Pause(ctx context.Context, ref teardown.ObjectRef) error {
	infra, err := a.metadata(ctx, a.Client, ref)
	if err != nil {
		return err
	}
	if infra == nil || infra.DeletionTimestamp != nil || metav1.HasAnnotation(infra.ObjectMeta, clusterv1.PausedAnnotation) {
		return teardown.ErrChanged
	}
	before := infra.DeepCopy()
	metav1.SetMetaDataAnnotation(&infra.ObjectMeta, clusterv1.PausedAnnotation, ours)
	return kube.Failed("pausing "+ref.String(), a.Patch(ctx, before, infra))
}

// Unpause implements machines.API.
func (a *API) Unpause(ctx context.Context, ref teardown.ObjectRef) error {
	infra, err := a.metadata(ctx, a.Client, ref)
	if err != nil || infra == nil || infra.Annotations[clusterv1.PausedAnnotation] != ours {
		return err
	}
	before := infra.DeepCopy()
	delete(infra.Annotations, clusterv1.PausedAnnotation)
	return kube.Failed("unpausing "+ref.String(), client.IgnoreNotFound(a.Patch(ctx, before, infra)))
}
