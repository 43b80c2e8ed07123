package capi

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/teardown"
)

// slimmed reads as the starter's cache does.
type slimmed struct{ client.Reader }

func (s slimmed) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	if err := s.Reader.Get(ctx, key, object, options...); err != nil {
		return err
	}
	_, err := slim(object)
	return err
}

func TestTheCacheKeepsAllThatAReadingUses(t *testing.T) {
	f := newFixture(t)
	f.annotate(f.machine, drainHook+": decom, "+skipRebootAnnotation+`: ""`)
	f.change(f.machine, `{status: {nodeRef: {name: node-1}, nodeInfo: {bootID: boot-1, osImage: linux}, conditions: [
  {type: Ready, status: "False"}, {type: HealthCheckSucceeded, status: "False"},
  {type: OwnerRemediated, status: "False", reason: RemediationDeferred, message: later},
  {type: Deleting, status: "True", reason: WaitingForPreTerminateHook}]}}`)
	f.change(f.infra, `{metadata: {labels: {cluster.x-k8s.io/control-plane: "", other: ""}}}`)
	f.annotate(f.infra, "cluster.x-k8s.io/paused: decom, "+deleteForMoveAnnotation+`: ""`)
	read := func(reader client.Reader) teardown.Machine {
		m, err := f.FindIn(t.Context(), reader, target.Namespace, target.Name)
		require.NoError(t, err)
		_, err = readCluster(t.Context(), reader, &m)
		require.NoError(t, err)
		require.NoError(t, f.readInfra(t.Context(), reader, &m))
		return m
	}
	whole := read(f.Client)
	require.True(t, whole.Holds.Drained && whole.Health.CheckFailed && whole.Health.OwnerRefuses && whole.Infra.ControlPlane && whole.Moving)
	cached := read(slimmed{f.Client})
	// Only a drain needs the other labels.
	whole.Labels, cached.Labels = nil, nil
	assert.Equal(t, whole, cached)
}
