package capi

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/machines/base"
	"github.com/decom/decom/internal/machines/marks"
	"github.com/decom/decom/internal/teardown"
)

// OptedIn implements machines.Clusters.
func (a *API) OptedIn(ctx context.Context, namespace string) ([]teardown.ClusterRef, error) {
	var clusters clusterv1.ClusterList
	if err := a.Client.List(ctx, &clusters, client.InNamespace(namespace)); err != nil {
		return nil, kube.Failed("listing Clusters", err)
	}
	var namespaces corev1.NamespaceList
	if err := a.Client.List(ctx, &namespaces, client.HasLabels{marks.ModeLabel}); err != nil {
		return nil, kube.Failed("listing Namespaces", err)
	}
	inherited := map[string]string{}
	for _, labelled := range namespaces.Items {
		inherited[labelled.Name] = labelled.Labels[marks.ModeLabel]
	}
	var refs []teardown.ClusterRef
	for _, cluster := range clusters.Items {
		mode, labelled := cluster.Labels[marks.ModeLabel]
		if !labelled {
			mode = inherited[cluster.Namespace]
		}
		if teardown.Mode(mode) == teardown.ModeEnforce {
			refs = append(refs, teardown.ClusterRef{Namespace: cluster.Namespace, Name: cluster.Name, UID: string(cluster.UID)})
		}
	}
	return refs, nil
}

// ReadControlPlane implements machines.Clusters.
func (a *API) ReadControlPlane(ctx context.Context, ref teardown.ClusterRef) (teardown.ControlPlane, error) {
	// To a Machine that is none of them, all control-plane Machines are peers.
	outsider := teardown.Machine{Target: teardown.Target{Namespace: ref.Namespace, Cluster: ref.Name}}
	cluster, err := readCluster(ctx, a.Client, &outsider)
	if err != nil || outsider.Cluster.UID != ref.UID || cluster == nil {
		return teardown.ControlPlane{Cluster: teardown.Cluster{Gone: err == nil}}, err
	}
	err = a.readControlPlane(ctx, cluster, &outsider)
	return teardown.ControlPlane{
		Cluster: outsider.Cluster, Mode: outsider.Mode, Paused: outsider.Paused, Moving: outsider.Moving, Machines: outsider.Peers,
	}, err
}

// Announce implements machines.Clusters.
func (a *API) Announce(ctx context.Context, cluster teardown.ClusterRef, event machines.Event) error {
	return base.RecordEvent(ctx, a.Client, corev1.ObjectReference{
		APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Namespace: cluster.Namespace, Name: cluster.Name, UID: types.UID(cluster.UID),
	}, event)
}
