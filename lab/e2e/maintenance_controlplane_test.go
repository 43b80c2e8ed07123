//go:build e2e

package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
)

func TestMaintainingControlPlanes(t *testing.T) {
	parallel(t)
	c := startCluster(t, lab.ClusterSpec{Name: "tended", ControlPlanes: 3, Owners: true, StopAPIServer: true})
	old := c.awaitSettledPlanes(t)

	inOrder(t, "a plan finds that they cannot go at once", func(t *testing.T) {
		both := decom(t, "plan", "-n", c.Namespace, old[0].Name, old[1].Name)
		require.Equal(t, 3, both.ExitCode, both.Stderr)
		require.Regexp(t, `Together: +Machine \S+ would be blocked while the others are deleting`, both.Stdout)
		requireSuccess(t, shared.DecomWith(), "plan", "-n", c.Namespace, "--cluster", c.Name)
	})
	inOrder(t, "the leader is rebooted", func(t *testing.T) {
		m, bootID := old[0], old[0].bootID(t)
		require.NoError(t, m.Lead(t.Context()))
		c.requireUnnoticed(t, old, func() {
			c.maintain(t, "leader", "reboot", m.Name).await(t, v1alpha1.MaintenanceDone, "rebooted 1 machine")
		})
		require.NotEqual(t, bootID, m.bootID(t))
		require.Equal(t, []string{"removeFromLoadBalancerRule", rebootCommand, "assignToLoadBalancerRule"}, m.changes())
		m.requireOrder(t, journal.LeftRule, journal.NodeCordoned, journal.APIServerExited, journal.VMRebooted)
		c.requireMembersOf(t, old...)
		c.requireNoHelper(t)
		m.requireNoMarks(t)
		recordHistory(t, "rebooted-control-plane", m.awaitClosed(t))
	})
	inOrder(t, "all are replaced, the leader last", func(t *testing.T) {
		require.NoError(t, old[0].Lead(t.Context()))
		c.requireUnnoticed(t, old, func() {
			c.maintain(t, "all", "replace", "--cluster", c.Name, "--all", "--max-unavailable", "3").await(t, v1alpha1.MaintenanceDone, "replaced 3 machines")
		})
		fresh := c.awaitSettledPlanes(t)
		require.Len(t, fresh, len(old))
		removed := func(m machine) time.Time { return m.awaitEvent(t, journal.MemberRemoved).Time }
		gone := slices.SortedFunc(slices.Values(old), func(a, b machine) int { return removed(a).Compare(removed(b)) })
		require.Equal(t, old[0].Name, gone[2].Name)
		for i, m := range gone {
			m.requireGone(t)
			if left := m.events(journal.LeftRule); i > 0 {
				require.True(t, fresh[i-1].awaitEvent(t, journal.JoinedRule).Time.Before(left[len(left)-1].Time), "%s left before the last was replaced", m.Name)
			}
		}
		c.requireUnmarked(t)
	})
}

// requireUnnoticed fails if a request does during the work, or if an acknowledged write is lost.
func (c *cluster) requireUnnoticed(t *testing.T, planes []machine, work func()) {
	writes, reads, began := c.StartWrites(250*time.Millisecond), c.StartTraffic(250*time.Millisecond), time.Now()
	defer writes.Stop()
	defer reads.Stop()
	requireOldConnectionsKept := c.connectTo(t, planes...)
	work()
	written, read := writes.Stop(), reads.Stop()
	t.Logf("in %s, %d of %d writes and %d of %d reads failed", time.Since(began).Round(time.Second), written.Failed, written.Sent, read.Failed, read.Sent)
	require.Empty(t, slices.Concat(written.Errors, read.Errors))
	requireOldConnectionsKept()
	lost, err := writes.Lost(t.Context())
	require.NoError(t, err)
	require.Empty(t, lost)
}
