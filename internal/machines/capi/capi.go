// Package capi adapts Cluster API v1.11 and later.
package capi

import (
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/machines/base"
	"github.com/decom/decom/internal/teardown"
)

// decom's keys. Users store them, so they never change.
const (
	etcdAnnotation = "decom.dev/etcd"
	drainHook      = clusterv1.PreDrainDeleteHookAnnotationPrefix + "/decom"
	terminateHook  = clusterv1.PreTerminateDeleteHookAnnotationPrefix + "/decom"
	// ours is the value by which decom knows its own among annotations that others set too.
	ours = "decom"
)

// hookValue explains decom's hooks to somebody who finds them in a cluster that has no decom, as after a move or a
// restore. Its lines are short enough for `kubectl describe`.
const hookValue = "decom holds this Machine's deletion until it has taken the machine out of service. If no decom runs in this cluster, remove both hooks:\n" +
	"kubectl annotate machine NAME \\\n  " + drainHook + "- \\\n  " + terminateHook + "-"

// Keys of Cluster API's other components.
const (
	blockMoveAnnotation     = "clusterctl.cluster.x-k8s.io/block-move"
	deleteForMoveAnnotation = "clusterctl.cluster.x-k8s.io/delete-for-move"
)

// API implements machines.Adapter, machines.Remediator and machines.Fleets.
type API struct {
	*base.Machines[*clusterv1.Machine]
	requestCRD requestCRD
	// verdicts has the recent results of forbiddenCRD.
	verdicts *cache.Expiring
}

// New returns the adapter for a management cluster, which c reads uncached.
func New(config *rest.Config, c client.WithWatch) *API {
	return &API{verdicts: cache.NewExpiring(), Machines: &base.Machines[*clusterv1.Machine]{
		Config: config, Client: c, Kind: clusterv1.GroupVersion.WithKind("Machine"), API: teardown.ClusterAPI,
		NewObject: func() *clusterv1.Machine { return &clusterv1.Machine{} },
		NewList:   func() client.ObjectList { return &clusterv1.MachineList{} },
		Describe:  describe, Apply: apply,
	}}
}

// Group is the API group whose presence shows that Cluster API is installed.
const Group = "cluster.x-k8s.io"
