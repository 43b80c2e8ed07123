//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
)

func TestStandAloneControlPlanesKeepTheirQuorum(t *testing.T) {
	parallel(t)
	c := startCluster(t, lab.ClusterSpec{Name: "quorum", ControlPlanes: 4})

	inOrder(t, "a leader that never got a Node goes", c.testLeaderWithoutNode)
	inOrder(t, "with four voters and one down the leader hands over and goes", c.testFourWithOneDown)
}

func (m machine) terminate(t *testing.T) runs.Run {
	t.Helper()
	run := m.awaitRun(t, "is open", runs.Run.Open)
	require.NoError(t, temporal.TerminateWorkflow(t.Context(), run.WorkflowID, run.RunID, "test"))
	return run
}

func (m machine) awaitNewRun(t *testing.T, old runs.Run) {
	t.Helper()
	m.awaitRun(t, "is a new one", func(run runs.Run) bool { return run.RunID != old.RunID })
}

func (c *cluster) testFourWithOneDown(t *testing.T) {
	planes := c.livePlanes(t)
	down, m := planes[2], planes[3]
	require.NoError(t, m.Lead(t.Context()))
	down.loseMember(t)
	handedOver := m.watchHandOver(t)

	m.delete(t)
	m.awaitRemoved(t)
	require.True(t, handedOver(), "the member was removed while it led")
	m.requireOrder(t, journal.LeftRule, journal.MemberRemoved, journal.VMStopped)
	c.requireMembersOf(t, planes[:3]...)
}

func (m machine) awaitBlockedByOneDown(t *testing.T, down machine) {
	t.Helper()
	m.awaitBlocked(t, teardown.MarkDeleting, teardown.ReasonQuorum,
		"etcd has 3 voters", "needs 2 of the others healthy, and has 1", fmt.Sprintf("not healthy: %x", down.member(t).ID))
	m.requireUntouched(t)
	require.Empty(t, m.cluster.slotHolder(t))
}

func (c *cluster) testLeaderWithoutNode(t *testing.T) {
	planes := c.livePlanes(t)
	m := c.add(t, lab.MachineSpec{Name: "nodeless", ControlPlane: true, Join: lab.VoterWithoutNode})
	require.NoError(t, m.Lead(t.Context()))

	m.delete(t)
	m.awaitRemoved(t)
	m.requireOrder(t, journal.LeftRule, journal.MemberRemoved, journal.VMStopped)
	c.requireMembersOf(t, planes...)
}

func TestThreeControlPlanesDeletedAtOnce(t *testing.T) {
	parallel(t)
	c := startCluster(t, lab.ClusterSpec{Name: "at-once", ControlPlanes: 3, Workers: 1})
	planes := c.livePlanes(t)
	allowDestroy := map[string]func(){}
	for _, m := range planes {
		allowDestroy[m.Name] = m.annotate(t, foreignTerminateHook)
	}
	planes = deleteTogether(t, planes...)
	first, second, last := planes[0], planes[1], planes[2]
	allowDestroy[second.Name]()
	allowDestroy[last.Name]()

	inOrder(t, "keep their turns when a run is terminated", func(t *testing.T) {
		first.awaitBlocked(t, teardown.DestroyVM, teardown.ReasonForeignHook)
		require.Equal(t, first.target.WorkflowID(), c.slotHolder(t))
		first.awaitNewRun(t, first.terminate(t))
		first.awaitBlocked(t, teardown.DestroyVM, teardown.ReasonForeignHook)
		second.awaitBlocked(t, teardown.MarkDeleting, teardown.ReasonSlot, first.Name+" is being deleted first")
		second.requireUntouched(t)
	})
	inOrder(t, "go one by one and the last voter stays", func(t *testing.T) {
		allowDestroy[first.Name]()
		// With every control plane deleting, Cluster API leaves their Nodes.
		second.awaitAbsent(t, second.Object())
		requireOneByOne(t, first, second)
		last.awaitBlocked(t, teardown.MarkDeleting, teardown.ReasonQuorum, "last voter")
		last.requireUntouched(t)
		c.requireMembersOf(t, last)
	})
	inOrder(t, "until the whole Cluster is deleted", c.deleteWhole)
}
