package machines

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

type workerKey struct{}

// OfWorker tells Read that its target was a worker machine, which a Machine that is gone no longer shows.
func OfWorker(ctx context.Context) context.Context { return context.WithValue(ctx, workerKey{}, true) }

// ListPeers returns the control-plane Machines that list finds. For a consistent list, an API server that is old or
// busy decodes every Machine of the namespace, which it cannot do for each of hundreds of worker machines.
// Such a machine only needs to know that its control plane lives, so a cache may say that, but never the opposite.
func ListPeers(ctx context.Context, m teardown.Machine, list func(context.Context, ...client.ListOption) ([]teardown.Peer, error)) ([]teardown.Peer, error) {
	worker := m.Target.UID != "" && !m.ControlPlane && !m.Infra.ControlPlane
	if m.Gone {
		worker = ctx.Value(workerKey{}) != nil
	}
	if worker {
		peers, err := list(kube.Lately(ctx), kube.FromServerCache())
		if err != nil || m.Cluster.Hosted || slices.ContainsFunc(peers, func(p teardown.Peer) bool { return !p.Deleting() && p.NodeName != "" }) {
			return peers, err
		}
	}
	return list(ctx)
}
