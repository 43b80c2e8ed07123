package capi

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// ReadOwner implements machines.Fleets. An owner counts a Machine until that is gone, and creates no other before then.
// So it has a surplus only if it has itself decided to delete some.
func (a *API) ReadOwner(ctx context.Context, m teardown.Machine) (*teardown.OwnerState, error) {
	switch ref := m.Controller; {
	case ref.Group == Group && ref.Kind == "MachineSet":
		return a.readSetState(ctx, m)
	case ref.Group == controlPlaneGroup:
		return a.readControlPlaneState(ctx, m)
	}
	return nil, nil
}

func (a *API) readSetState(ctx context.Context, m teardown.Machine) (*teardown.OwnerState, error) {
	set, found, err := kube.Get[clusterv1.MachineSet](ctx, a.Client, m.Controller, clusterv1.GroupVersion.Version)
	if err != nil {
		return nil, err
	}
	state := &teardown.OwnerState{
		Deleting: !found || set.DeletionTimestamp != nil, Surplus: ptr.Deref(set.Status.Replicas, 0) > ptr.Deref(set.Spec.Replicas, 0),
		Superseded: m.Outdated, Reason: teardown.ReasonIn(set.Annotations),
	}
	owner := metav1.GetControllerOf(&set)
	if owner == nil || owner.Kind != "MachineDeployment" || !state.Deleting && !state.Surplus {
		return state, nil
	}
	// The set's annotations are copies from its own revision, and the deployment's are about the change under way. They
	// authorise nothing, so the runs of one rollout share a reading, and do without one that fails.
	ref := teardown.ObjectRef{Group: Group, Kind: owner.Kind, Namespace: set.Namespace, Name: owner.Name, UID: string(owner.UID)}
	deployment, _, _ := kube.Get[metav1.PartialObjectMetadata](kube.Lately(ctx), a.Client, ref, clusterv1.GroupVersion.Version)
	state.Reason = teardown.ReasonIn(deployment.Annotations)
	return state, nil
}

func (a *API) readControlPlaneState(ctx context.Context, m teardown.Machine) (*teardown.OwnerState, error) {
	kind, err := a.servedKind(m.Controller)
	if err != nil {
		return nil, err
	}
	owner, found, err := kube.Get[controlPlane](ctx, a.Client, m.Controller, kind.Version)
	if err != nil {
		return nil, err
	}
	// With maxSurge 0, a rollout deletes a machine before it creates one.
	rolledOut := m.Outdated && meta.IsStatusConditionTrue(owner.Status.Conditions, clusterv1.RollingOutCondition)
	return &teardown.OwnerState{
		Deleting: !found || owner.Metadata.DeletionTimestamp != nil, Surplus: owner.Status.Replicas > owner.Spec.Replicas || rolledOut,
		Superseded: m.Outdated, Reason: teardown.ReasonIn(owner.Metadata.Annotations),
	}, nil
}
