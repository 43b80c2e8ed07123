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
	go kube.Notify(ctx, b.ObjectWatch(kind, client.ObjectKey{Namespace: m.Target.Namespace, Name: m.Target.Name}), changed)
}

// WatchInfraDeletion implements machines.API, for a machine API whose Machine is all that there is to watch.
func (b *Machines[Object]) WatchInfraDeletion(ctx context.Context, m teardown.Machine, changed func()) {
	b.Watch(ctx, m, changed)
}

// ObjectWatch returns what opens a watch on one object's metadata. It asks for the kind each time, since a provider's
// CRD may be installed late.
func (b *Machines[Object]) ObjectWatch(kind func() (schema.GroupVersionKind, error), key client.ObjectKey) kube.OpenWatch {
	return func(ctx context.Context) (watch.Interface, error) {
		served, err := kind()
		if err != nil {
			return nil, err
		}
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(listKind(served))
		return b.Client.Watch(ctx, list, client.InNamespace(key.Namespace), client.MatchingFields{"metadata.name": key.Name}, kube.FromServerCache())
	}
}

func listKind(kind schema.GroupVersionKind) schema.GroupVersionKind {
	return kind.GroupVersion().WithKind(kind.Kind + "List")
}
