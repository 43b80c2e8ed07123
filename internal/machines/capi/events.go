package capi

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/machines/plain"
	"github.com/decom/decom/internal/teardown"
)

// Announce implements machines.Clusters.
func (a *API) Announce(ctx context.Context, cluster teardown.ClusterRef, event machines.Event) error {
	return plain.RecordEvent(ctx, a.client, corev1.ObjectReference{
		APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Namespace: cluster.Namespace, Name: cluster.Name, UID: types.UID(cluster.UID),
	}, event)
}

// Record implements machines.Events.
func (a *API) Record(ctx context.Context, target teardown.Target, event machines.Event) error {
	return plain.RecordEvent(ctx, a.client, corev1.ObjectReference{
		APIVersion: clusterv1.GroupVersion.String(), Kind: "Machine", Namespace: target.Namespace, Name: target.Name, UID: types.UID(target.UID),
	}, event)
}
