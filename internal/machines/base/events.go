package base

import (
	"context"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// Record implements machines.Events.
func (b *Machines[Object]) Record(ctx context.Context, target teardown.Target, event machines.Event) error {
	return RecordEvent(ctx, b.Client, corev1.ObjectReference{
		APIVersion: b.Kind.GroupVersion().String(), Kind: b.Kind.Kind, Namespace: target.Namespace, Name: target.Name, UID: types.UID(target.UID),
	}, event)
}

// RecordEvent records an event in the namespace of the object that it is about. Its name comes from its content,
// so that any worker finds it again and counts a repeat.
func RecordEvent(ctx context.Context, c client.Client, about corev1.ObjectReference, event machines.Event) error {
	sum := sha256.Sum256([]byte(string(about.UID) + event.Reason + event.Message))
	now := metav1.Now()
	object := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: about.Namespace, Name: fmt.Sprintf("decom.%x", sum[:12])},
		InvolvedObject: about,
		Type:           corev1.EventTypeNormal, Reason: event.Reason, Message: teardown.Clip(event.Message, 1000),
		Source: corev1.EventSource{Component: kube.FieldManager}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if event.Warning {
		object.Type = corev1.EventTypeWarning
	}
	err := c.Create(ctx, object)
	if apierrors.IsAlreadyExists(err) {
		if err = c.Get(ctx, client.ObjectKeyFromObject(object), object); err == nil {
			before := object.DeepCopy()
			object.Count, object.LastTimestamp = object.Count+1, now
			err = c.Patch(ctx, object, client.MergeFrom(before))
		}
	}
	return kube.Failed(fmt.Sprintf("recording an event on %s %s/%s", about.Kind, about.Namespace, about.Name), err)
}
