package capi

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines/base"
	"github.com/decom/decom/internal/teardown"
)

// PausedKinds returns the InfraMachines that decom has an adapter for, and so may have paused.
func PausedKinds() []schema.GroupKind {
	const group = infrastructureGroup
	return []schema.GroupKind{
		{Group: group, Kind: "AWSMachine"}, {Group: group, Kind: "CloudStackMachine"},
		{Group: group, Kind: "HCloudMachine"}, {Group: group, Kind: "HetznerBareMetalMachine"},
	}
}

func (a *API) readInfra(ctx context.Context, reader client.Reader, m *teardown.Machine) error {
	if crd, err := a.forbiddenCRD(ctx, m.Infra.Ref); err != nil || crd != "" {
		m.Infra, m.Unreadable = m.InfraByStatus, append(m.Unreadable, crd)
		return err
	}
	infra, err := a.metadata(ctx, reader, m.Infra.Ref)
	if err != nil || infra == nil {
		m.Infra.Gone = err == nil
		return err
	}
	m.Infra = describeInfra(infra)
	// A move deletes children first, so the InfraMachine shows it before the Machine does.
	m.Moving = m.Moving || metav1.HasAnnotation(infra.ObjectMeta, deleteForMoveAnnotation)
	if metav1.HasAnnotation(infra.ObjectMeta, clusterv1.PausedAnnotation) && !m.Infra.PausedByDecom {
		m.Paused = m.Infra.Ref.String()
	}
	// A pause on another Machine's object is that Machine's mark.
	m.Infra.PausedByDecom = m.Infra.PausedByDecom && !m.BorrowsInfra()
	return nil
}

func describeInfra(object *metav1.PartialObjectMetadata) teardown.Infra {
	kind := object.GroupVersionKind()
	infra := teardown.Infra{
		Ref:           teardown.ObjectRef{Group: kind.Group, Kind: kind.Kind, Namespace: object.Namespace, Name: object.Name, UID: string(object.UID)},
		DeletedAt:     base.DeletedAt(object),
		ControlPlane:  metav1.HasLabel(object.ObjectMeta, clusterv1.MachineControlPlaneLabel),
		PausedByDecom: object.Annotations[clusterv1.PausedAnnotation] == ours,
		Owner:         teardown.Target{Namespace: object.Namespace, Cluster: object.Labels[clusterv1.ClusterNameLabel]},
	}
	for _, owner := range object.OwnerReferences {
		if owner.Kind == "Machine" {
			infra.Owner.Name, infra.Owner.UID = owner.Name, string(owner.UID)
		}
	}
	return infra
}

// ReadInfra implements machines.API. An object that a move deletes counts as gone, since that asks for nothing.
func (a *API) ReadInfra(ctx context.Context, ref teardown.ObjectRef) (teardown.Infra, error) {
	crd, err := a.forbiddenCRD(ctx, ref)
	if crd != "" {
		return teardown.Infra{Ref: ref}, nil
	}
	var infra *metav1.PartialObjectMetadata
	if err == nil {
		infra, err = a.metadata(ctx, a.Client, ref)
	}
	if teardown.HasReason(err, teardown.ReasonBadInput) {
		// No object outlives its CRD.
		err = nil
	}
	if err != nil || infra == nil || metav1.HasAnnotation(infra.ObjectMeta, deleteForMoveAnnotation) {
		return teardown.Infra{Ref: ref, Gone: err == nil}, err
	}
	return describeInfra(infra), nil
}

// Paused implements machines.API.
func (a *API) Paused(ctx context.Context, namespace string) ([]teardown.Infra, error) {
	var paused []teardown.Infra
	for _, kind := range PausedKinds() {
		objects, err := a.listIfAllowed(ctx, kind, namespace)
		// A cloud that is not installed, or that the chart's roles leave out, has no pause of decom's.
		if err != nil && !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err) {
			return nil, kube.Failed("listing "+kind.Kind+"s", err)
		}
		for i := range objects {
			if infra := describeInfra(&objects[i]); infra.PausedByDecom {
				paused = append(paused, infra)
			}
		}
	}
	return paused, nil
}

func (a *API) listIfAllowed(ctx context.Context, kind schema.GroupKind, namespace string) ([]metav1.PartialObjectMetadata, error) {
	mapping, err := a.Client.RESTMapper().RESTMapping(kind)
	if err != nil {
		return nil, err
	}
	if allowed, err := a.allows(ctx, "list", mapping.Resource.GroupResource(), namespace); !allowed {
		return nil, err
	}
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(mapping.GroupVersionKind.GroupVersion().WithKind(kind.Kind + "List"))
	err = a.Client.List(ctx, &list, client.InNamespace(namespace))
	for i := range list.Items {
		list.Items[i].SetGroupVersionKind(mapping.GroupVersionKind)
	}
	return list.Items, err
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

// metadata reads an object of any provider. It returns nil if the object is gone, or is not the one in ref.
func (a *API) metadata(ctx context.Context, reader client.Reader, ref teardown.ObjectRef) (*metav1.PartialObjectMetadata, error) {
	kind, err := a.servedKind(ref)
	if err != nil {
		return nil, err
	}
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(kind)
	if err := getMetadata(ctx, reader, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, object); err != nil {
		return nil, kube.Failed("reading "+ref.String(), client.IgnoreNotFound(err))
	}
	if ref.UID != "" && ref.UID != string(object.UID) {
		return nil, nil
	}
	object.SetGroupVersionKind(kind)
	return object, nil
}

// getMetadata asks the API server for the whole object, since a cloud's adapter can then do with the same answer. A cache
// has only the metadata.
func getMetadata(ctx context.Context, reader client.Reader, key client.ObjectKey, object *metav1.PartialObjectMetadata) error {
	if _, cached := reader.(cache.Cache); cached {
		return reader.Get(ctx, key, object)
	}
	whole := &unstructured.Unstructured{}
	whole.SetGroupVersionKind(object.GroupVersionKind())
	if err := reader.Get(ctx, key, whole); err != nil {
		return err
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(whole.Object, object)
}

func (a *API) servedKind(ref teardown.ObjectRef) (schema.GroupVersionKind, error) {
	mapping, err := a.mapping(ref)
	if err != nil {
		return schema.GroupVersionKind{}, err
	}
	return mapping.GroupVersionKind, nil
}

func (a *API) mapping(ref teardown.ObjectRef) (*meta.RESTMapping, error) {
	mapping, err := a.Client.RESTMapper().RESTMapping(schema.GroupKind{Group: ref.Group, Kind: ref.Kind})
	if meta.IsNoMatchError(err) {
		return nil, teardown.Block(teardown.ReasonBadInput,
			fmt.Sprintf("%s cannot be read: the management cluster has no CRD for %s.%s", ref, ref.Kind, ref.Group),
			"install that provider")
	}
	return mapping, kube.Failed("looking up kind "+ref.Kind, err)
}
