package capi

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// OptedIn implements machines.Clusters.
func (a *API) OptedIn(ctx context.Context, namespace string) ([]teardown.ClusterRef, error) {
	var clusters clusterv1.ClusterList
	if err := a.client.List(ctx, &clusters, client.InNamespace(namespace)); err != nil {
		return nil, kube.Failed("listing Clusters", err)
	}
	var namespaces corev1.NamespaceList
	if err := a.client.List(ctx, &namespaces, client.HasLabels{modeLabel}); err != nil {
		return nil, kube.Failed("listing Namespaces", err)
	}
	inherited := map[string]string{}
	for _, labelled := range namespaces.Items {
		inherited[labelled.Name] = labelled.Labels[modeLabel]
	}
	var refs []teardown.ClusterRef
	for _, cluster := range clusters.Items {
		mode, labelled := cluster.Labels[modeLabel]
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
	cluster, err := readCluster(ctx, a.client, &outsider)
	if err != nil || outsider.Cluster.UID != ref.UID || cluster == nil {
		return teardown.ControlPlane{Cluster: teardown.Cluster{Gone: err == nil}}, err
	}
	err = a.readControlPlane(ctx, cluster, &outsider)
	return teardown.ControlPlane{
		Cluster: outsider.Cluster, Mode: outsider.Mode, Paused: outsider.Paused, Moving: outsider.Moving, Machines: outsider.Peers,
	}, err
}

// Claimant implements machines.API.
func (a *API) Claimant(ctx context.Context, instanceID string, self teardown.Target) (*teardown.Target, error) {
	all, err := a.All(ctx, "")
	return machines.Claimant(all, instanceID, self), err
}
