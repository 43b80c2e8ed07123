//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/openshift"
)

// testOpenShiftSweep has five masters, so that one can restart while another is dead.
func testOpenShiftSweep(t *testing.T) {
	c := newOpenShift(t, openshift.Spec{Name: "stalled", Masters: 5, StockCredentials: true})
	masters := c.masters(t)
	c.startDecom(t)
	require.NoError(t, c.StallRevisions(t.Context()))

	inOrder(t, "the member of a vanished Machine goes, and a restarting one stays", func(t *testing.T) {
		m, restarting := masters[4], masters[1]
		restarting.StopEtcd()
		began := m.removeOutOfBand(t)
		m.edit(t, func(o *openshift.Object) { o.Finalizers = nil })
		m.awaitAbsent(t)

		m.awaitSwept(t, began)
		never(t, "the restarting member is disrupted", restarting.disrupted)
		require.NoError(t, restarting.StartEtcd(t.Context()))
		c.requireVoters(t, masters[:4]...)
	})
	inOrder(t, "the member of a Machine that remains as a tombstone goes", func(t *testing.T) {
		m := masters[3]
		m.edit(t, func(o *openshift.Object) {
			o.Spec.Hooks.PreTerminate = append(o.Spec.Hooks.PreTerminate, backupLifecycleHook)
		})

		m.awaitSwept(t, m.removeOutOfBand(t))
		require.NotNil(t, m.object(t).DeletionTimestamp)
		c.requireVoters(t, masters[:3]...)

		// The Machine API would leave the addresses of an instance that is gone in their target groups.
		m.edit(t, func(o *openshift.Object) { o.Spec.Hooks.PreTerminate = withoutBackupHook(o.Spec.Hooks.PreTerminate) })
		m.awaitRemoved(t)
	})
	inOrder(t, "a worker goes although the stock credentials cannot see its interfaces", c.testStockCredentials)
}

// removeOutOfBand removes a master out of band, and returns when it began to.
func (m openShiftMachine) removeOutOfBand(t *testing.T) time.Time {
	t.Helper()
	m.excludeDraining(t)
	began := time.Now()
	require.NoError(t, m.Terminate(t.Context()))
	require.NoError(t, m.DeleteNode(t.Context()))
	m.delete(t)
	return began
}

func (m openShiftMachine) awaitSwept(t *testing.T, began time.Time) {
	t.Helper()
	t.Logf("the member of %s was removed %.1f s after the test began to take the machine away",
		m.Name, m.awaitEvent(t, journal.MemberRemoved).Sub(began).Seconds())
	stable, err := m.cluster.RevisionStable(t.Context())
	require.NoError(t, err)
	require.False(t, stable, "the rollout has ended")
	require.False(t, m.RemovedByOperator())
}
