package capi

import (
	"context"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/machines/marks"
	"github.com/decom/decom/internal/teardown"
)

// Edit implements machines.API.
func (a *API) Edit(ctx context.Context, m *teardown.Machine, edit machines.Edit) error {
	var machine clusterv1.Machine
	overtaken := false
	// Cluster API writes the status all the time, which is no reason to decide again.
	err := kube.RetryRaced(func() error {
		machine = clusterv1.Machine{}
		if err := a.client.Get(ctx, client.ObjectKey{Namespace: m.Target.Namespace, Name: m.Target.Name}, &machine); err != nil {
			return err
		}
		if overtaken = marks.Overtaken(*m, describe(&machine)); overtaken {
			return nil
		}
		before := machine.DeepCopy()
		if err := apply(edit, &machine.ObjectMeta); err != nil || maps.Equal(before.Annotations, machine.Annotations) {
			return err
		}
		return a.patch(ctx, before, &machine)
	})
	if overtaken || apierrors.IsNotFound(err) {
		return teardown.ErrChanged
	}
	if err == nil {
		describeMarks(&machine, m)
	}
	return kube.Failed("annotating Machine "+m.Target.String(), err)
}

func apply(edit machines.Edit, machine *metav1.ObjectMeta) error {
	claim := func(key string) {
		if !metav1.HasAnnotation(*machine, key) {
			metav1.SetMetaDataAnnotation(machine, key, ours)
		}
	}
	if err := marks.Annotate(edit, machine); err != nil {
		return err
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
	infra, err := a.metadata(ctx, a.client, ref)
	if err != nil {
		return err
	}
	if infra == nil || infra.DeletionTimestamp != nil || metav1.HasAnnotation(infra.ObjectMeta, clusterv1.PausedAnnotation) {
		return teardown.ErrChanged
	}
	before := infra.DeepCopy()
	metav1.SetMetaDataAnnotation(&infra.ObjectMeta, clusterv1.PausedAnnotation, ours)
	return kube.Failed("pausing "+ref.String(), a.patch(ctx, before, infra))
}

// Unpause implements machines.API.
func (a *API) Unpause(ctx context.Context, ref teardown.ObjectRef) error {
	infra, err := a.metadata(ctx, a.client, ref)
	if err != nil || infra == nil || infra.Annotations[clusterv1.PausedAnnotation] != ours {
		return err
	}
	before := infra.DeepCopy()
	delete(infra.Annotations, clusterv1.PausedAnnotation)
	return kube.Failed("unpausing "+ref.String(), client.IgnoreNotFound(a.patch(ctx, before, infra)))
}

func (a *API) patch(ctx context.Context, before, after client.Object) error {
	return a.client.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}
