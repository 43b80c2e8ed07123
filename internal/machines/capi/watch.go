package capi

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// Watch implements machines.API.
func (a *API) Watch(ctx context.Context, m teardown.Machine, changed func()) {
	machine := teardown.ObjectRef{Group: clusterv1.GroupVersion.Group, Kind: "Machine", Namespace: m.Target.Namespace, Name: m.Target.Name}
	refs := []teardown.ObjectRef{machine, m.Infra.Ref}
	if m.Health.Request != "" {
		refs = append(refs, teardown.ObjectRef{Group: v1alpha1.GroupVersion.Group, Kind: requestKind, Namespace: machine.Namespace, Name: machine.Name})
	}
	for _, ref := range refs {
		if ref.Name == "" {
			continue
		}
		go kube.Notify(ctx, func(ctx context.Context) (watch.Interface, error) {
			kind, err := a.servedKind(ref)
			if err != nil {
				return nil, err
			}
			list := &metav1.PartialObjectMetadataList{}
			list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
			return a.client.Watch(ctx, list, client.InNamespace(ref.Namespace), client.MatchingFields{"metadata.name": ref.Name}, kube.FromServerCache())
		}, changed)
	}
}
