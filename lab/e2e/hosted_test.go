//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
)

func TestAWorkerOfAHostedControlPlane(t *testing.T) {
	parallel(t)
	c := startCluster(t, lab.ClusterSpec{Name: "hosted", Hosted: true, Workers: 1})
	m := c.follow(t, c.Worker(1))
	_, err := m.AddDaemonSetVolume(t.Context(), "daemon-logs")
	require.NoError(t, err)
	stuck, err := m.AddVolumeAttachment(t.Context(), "stuck-data")
	require.NoError(t, err)
	m.delete(t)

	inOrder(t, "waits for a stuck attachment but not for a DaemonSet's", func(t *testing.T) {
		m.awaitBlocked(t, teardown.Drain, teardown.ReasonVolumes, "has volume stuck-data attached")
		require.Empty(t, m.changes())
		patch(t, m.Object(), `{"spec":{"deletion":{"nodeVolumeDetachTimeoutSeconds":1}}}`)
		requireOutcome(t, m.awaitRemoved(t), teardown.Drain, teardown.Done, "gave up on the remaining volumes")
		require.False(t, shared.Cloud.Volume(stuck.ID).Deleted)
	})
	inOrder(t, "skips the etcd steps", func(t *testing.T) {
		run := m.awaitClosed(t)
		requireOutcome(t, run, teardown.LeaveEtcd, teardown.Skipped, "the control plane is hosted")
		requireOutcome(t, run, teardown.PruneEtcd, teardown.Skipped, "the control plane is hosted")
		c.requireMembers(t, "outside")
	})
}
