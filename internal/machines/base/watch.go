package base

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// Watch implements machines.API, for the Machine alone.
func (b *Machines[Object]) Watch(ctx context.Context, m teardown.Machine, changed func()) {
	kind := func() (schema.GroupVersionKind, error) { return b.Kind, nil }
	b.WatchObject(ctx, kind, client.ObjectKey{Namespace: m.Target.Namespace, Name: m.Target.Name}, changed)
}

// WatchObject calls changed whenever one object may have changed, until ctx ends. It asks for the kind each time that
// it opens the watch, since a provider's CRD may be installed late.
func (b *Machines[Object]) WatchObject(ctx context.Context, kind func() (schema.GroupVersionKind, error), key client.ObjectKey, changed func()) {
	go kube.Notify(ctx, func(ctx context.Context) (watch.Interface, error) {
		served, err := kind()
		if err != nil {
			return nil, err
		}
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(listKind(served))
		return b.Client.Watch(ctx, list, client.InNamespace(key.Namespace), client.MatchingFields{"metadata.name": key.Name}, kube.FromServerCache())
	}, changed)
}

func listKind(kind schema.GroupVersionKind) schema.GroupVersionKind {
	return kind.GroupVersion().WithKind(kind.Kind + "List")
}
