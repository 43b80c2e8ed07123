package plain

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
	"github.com/decom/decom/internal/machines/marks"
	"github.com/decom/decom/internal/teardown"
)

// Enforced lists the Namespaces in enforce mode, each as a cluster, whether or not it has Machines of this kind.
func (p *Machines) Enforced(ctx context.Context, namespace string) ([]teardown.ClusterRef, error) {
	var list corev1.NamespaceList
	if err := p.Client.List(ctx, &list, client.MatchingLabels{marks.ModeLabel: string(teardown.ModeEnforce)}); err != nil {
		return nil, kube.Failed("listing Namespaces", err)
	}
	var refs []teardown.ClusterRef
	for _, found := range list.Items {
		if namespace == "" || namespace == found.Name {
			refs = append(refs, teardown.ClusterRef{Namespace: found.Name, Name: found.Name, UID: string(found.UID), API: p.API})
		}
	}
	return refs, nil
}

// Announce implements machines.Clusters. The event is about the Namespace, and is stored in it.
func (p *Machines) Announce(ctx context.Context, cluster teardown.ClusterRef, event machines.Event) error {
	return RecordEvent(ctx, p.Client, corev1.ObjectReference{
		APIVersion: "v1", Kind: "Namespace", Namespace: cluster.Namespace, Name: cluster.Namespace, UID: types.UID(cluster.UID),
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
