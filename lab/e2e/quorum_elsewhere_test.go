//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
)

func requireEtcdSkipped(t *testing.T, run runs.Run, reason string) {
	t.Helper()
	requireOutcome(t, run, teardown.LeaveEtcd, teardown.Skipped, reason)
	requireOutcome(t, run, teardown.PruneEtcd, teardown.Skipped, reason)
}

func TestExternalEtcdSkipsTheEtcdSteps(t *testing.T) {
	parallel(t)
	c := startCluster(t, lab.ClusterSpec{Name: "external", ControlPlanes: 2, Owners: true, ExternalEtcd: true})
	m := c.follow(t, c.ControlPlane(2))

	m.delete(t)
	c.scalePlanes(t, 1)
	requireEtcdSkipped(t, m.awaitRemoved(t), "etcd is external")
	m.requireOrder(t, journal.LeftRule, journal.VMStopped)
	c.requireMembers(t, "outside")
}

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
		requireEtcdSkipped(t, m.awaitClosed(t), "the control plane is hosted")
		c.requireMembers(t, "outside")
	})
}
