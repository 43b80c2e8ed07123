package plain

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// Record implements machines.Events.
func (p *Machines) Record(ctx context.Context, target teardown.Target, event machines.Event) error {
	return RecordEvent(ctx, p.Client, corev1.ObjectReference{
		APIVersion: p.Kind.GroupVersion().String(), Kind: p.Kind.Kind, Namespace: target.Namespace, Name: target.Name, UID: types.UID(target.UID),
	}, event)
}
