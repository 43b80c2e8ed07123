package capi

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// Watch implements machines.API.
func (a *API) Watch(ctx context.Context, m teardown.Machine, changed func()) {
	a.Machines.Watch(ctx, m, changed)
	var refs []teardown.ObjectRef
	// A step looks again now and then, so it does without a watch that cannot be had.
	if crd, err := a.forbiddenCRD(ctx, m.Infra.Ref); err == nil && crd == "" {
		refs = append(refs, m.Infra.Ref)
	}
	if m.Health.Request != "" {
		refs = append(refs, teardown.ObjectRef{Group: v1alpha1.GroupVersion.Group, Kind: requestKind, Namespace: m.Target.Namespace, Name: m.Target.Name})
	}
	for _, ref := range refs {
		if ref.Name != "" {
			go kube.Notify(ctx, a.refWatch(ref), changed)
		}
	}
}

// WatchInfraDeletion implements machines.API.
func (a *API) WatchInfraDeletion(ctx context.Context, m teardown.Machine, changed func()) {
	if len(m.Unreadable) > 0 {
		a.Watch(ctx, m, changed)
		return
	}
	go kube.NotifyOfDeletion(ctx, a.refWatch(m.Infra.Ref), changed)
}

func (a *API) refWatch(ref teardown.ObjectRef) kube.OpenWatch {
	kind := func() (schema.GroupVersionKind, error) { return a.servedKind(ref) }
	return a.ObjectWatch(kind, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name})
}
