package capi

import (
	"context"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// Announce implements machines.Clusters. The event's name comes from its content, so that any worker finds it again.
func (a *API) Announce(ctx context.Context, cluster teardown.ClusterRef, event machines.Event) error {
	sum := sha256.Sum256([]byte(cluster.UID + event.Reason + event.Message))
	now := metav1.Now()
	object := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: fmt.Sprintf("decom.%x", sum[:12])},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Namespace: cluster.Namespace, Name: cluster.Name, UID: types.UID(cluster.UID),
		},
		Type: corev1.EventTypeNormal, Reason: event.Reason, Message: teardown.Clip(event.Message, 1000),
		Source: corev1.EventSource{Component: kube.FieldManager}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if event.Warning {
		object.Type = corev1.EventTypeWarning
	}
	err := a.client.Create(ctx, object)
	if apierrors.IsAlreadyExists(err) {
		if err = a.client.Get(ctx, client.ObjectKeyFromObject(object), object); err == nil {
			before := object.DeepCopy()
			object.Count, object.LastTimestamp = object.Count+1, now
			err = a.client.Patch(ctx, object, client.MergeFrom(before))
		}
	}
	return kube.Failed("recording an event on Cluster "+cluster.String(), err)
}
