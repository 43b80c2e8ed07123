package step

import (
	"context"

	"github.com/decom/decom/internal/apiserver"
	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/teardown"
)

type apiServerReadings struct {
	server  reading[*apiserver.Server]
	accepts reading[bool]
	helpers readings[apiserver.HelperStatus]
}

// APIServer describes the API server on the Machine's Node, or returns nil if that has no Pod.
func (v *View) APIServer(ctx context.Context) (*apiserver.Server, error) {
	return askWorkload(ctx, v, &v.apiServer.server, func(ctx context.Context, cluster remote.Cluster) (*apiserver.Server, error) {
		return cluster.APIServer(v.Machine.NodeName).Describe(ctx)
	})
}

// APIServerAccepts reports whether that server takes a new connection. Only a refusal makes it false.
func (v *View) APIServerAccepts(ctx context.Context, server apiserver.Server) (bool, error) {
	return askWorkload(ctx, v, &v.apiServer.accepts, func(ctx context.Context, cluster remote.Cluster) (bool, error) {
		return cluster.APIServer(v.Machine.NodeName).Accepts(ctx, server)
	})
}

// HelperStatus returns what is known of the Pod of a helper that is to stop that server.
func (v *View) HelperStatus(ctx context.Context, pod teardown.ObjectRef) (apiserver.HelperStatus, error) {
	return askWorkload(ctx, v, v.apiServer.helpers.of(pod.Name), func(ctx context.Context, cluster remote.Cluster) (apiserver.HelperStatus, error) {
		return cluster.APIServer(v.Machine.NodeName).HelperStatus(ctx, pod)
	})
}

// HelperNamespace is where a new helper's Pod goes.
func (v *View) HelperNamespace() string { return v.runner().HelperNamespace }

// APIServerStops assumes that a helper has stopped the Machine's API server.
func (a *Assumptions) APIServerStops() { a.view.apiServer.accepts = known(false) }
