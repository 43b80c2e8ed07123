package machines

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/teardown"
)

func TestOnlyAWorkersLiveControlPlaneComesFromTheServersCache(t *testing.T) {
	target := teardown.Target{UID: "uid"}
	live, consistent := []teardown.Peer{{Name: "cached", NodeName: "node"}}, []teardown.Peer{{Name: "consistent"}}
	for name, test := range map[string]struct {
		machine      teardown.Machine
		wasWorker    bool
		cached, want []teardown.Peer
	}{
		"a worker":                       {machine: teardown.Machine{Target: target}, cached: live, want: live},
		"a worker that is gone":          {machine: teardown.Machine{Target: target, Gone: true}, wasWorker: true, cached: live, want: live},
		"a worker of a hosted cluster":   {machine: teardown.Machine{Target: target, Cluster: teardown.Cluster{Hosted: true}}},
		"a worker with no peer":          {machine: teardown.Machine{Target: target}, want: consistent},
		"a worker with a deleting peer":  {machine: teardown.Machine{Target: target}, cached: []teardown.Peer{{NodeName: "node", DeletedAt: time.Now()}}, want: consistent},
		"a control plane":                {machine: teardown.Machine{Target: target, ControlPlane: true}, wasWorker: true, cached: live, want: consistent},
		"any other Machine that is gone": {machine: teardown.Machine{Target: target, Gone: true}, cached: live, want: consistent},
		"a sweep":                        {cached: live, want: consistent},
	} {
		ctx := t.Context()
		if test.wasWorker {
			ctx = OfWorker(ctx)
		}
		peers, err := ListPeers(ctx, test.machine, func(_ context.Context, options ...client.ListOption) ([]teardown.Peer, error) {
			if new(client.ListOptions).ApplyOptions(options).AsListOptions().ResourceVersion == "0" {
				return test.cached, nil
			}
			return consistent, nil
		})
		require.NoError(t, err)
		assert.Equal(t, test.want, peers, name)
	}
}
