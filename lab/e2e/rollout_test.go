//go:build e2e

package e2e

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/balancer"
	"github.com/decom/decom/lab/journal"
)

func TestKubeadmControlPlaneRollsOut(t *testing.T) {
	parallelIdle(t)
	c := startCluster(t, lab.ClusterSpec{Name: "rollout", ControlPlanes: 3, Workers: 1, Owners: true})

	inOrder(t, "three replicas, whose API servers are stopped first", func(t *testing.T) {
		require.NoError(t, c.SetStopAPIServer(t.Context(), true))
		defer func() { require.NoError(t, c.SetStopAPIServer(t.Context(), false)) }()
		requireUnnoticed := c.connectTo(t, c.livePlanes(t)...)
		old := c.rollUnderLoad(t)
		requireUnnoticed()
		for _, m := range old {
			m.requireOrder(t, journal.LeftRule, journal.APIServerExited, journal.MemberRemoved)
		}
		c.requireNoHelper(t)
		recordHistory(t, "kubeadm-control-plane", old[0].awaitClosed(t))
	})
	inOrder(t, "with one of three hung a deletion waits until that one is deleted too", c.testHungPeerIsDeleted)
	inOrder(t, "one replica", func(t *testing.T) { c.rollUnderLoad(t) })
	inOrder(t, "a second voter that never got a Node goes without costing the quorum", c.testSurgeWithoutNode)
	inOrder(t, "deleting the Cluster leaves nothing in the cloud", c.deleteWhole)
}

func (c *cluster) scalePlanes(t *testing.T, replicas int) {
	t.Helper()
	require.NoError(t, c.Scale(t.Context(), lab.ControlPlaneRole, replicas))
}

// awaitSettledPlanes returns the control planes once their owner is content and decom holds them.
func (c *cluster) awaitSettledPlanes(t *testing.T) []machine {
	t.Helper()
	require.NoError(t, c.AwaitSettled(t.Context()))
	c.awaitHeld(t)
	planes := c.livePlanes(t)
	c.requireMembersOf(t, planes...)
	return planes
}

// replacePlanesUnderLoad replaces every control plane, and returns the old ones.
func (c *cluster) replacePlanesUnderLoad(t *testing.T) []machine {
	old := c.livePlanes(t)
	writes, reads, began := c.StartWrites(250*time.Millisecond), c.StartTraffic(250*time.Millisecond), time.Now()
	defer writes.Stop()
	defer reads.Stop()

	require.NoError(t, c.Roll(t.Context(), lab.ControlPlaneRole))
	for left := len(old); left > 0; left-- {
		eventually(t, "another old VM is destroyed", func() error {
			running := slices.DeleteFunc(slices.Clone(old), func(m machine) bool { return len(m.events(journal.VMDestroyed)) > 0 })
			return expect(len(running) < left, "%v", c.CheckSettled(t.Context()))
		})
	}
	require.Len(t, c.awaitSettledPlanes(t), len(old))
	took, written, read := time.Since(began), writes.Stop(), reads.Stop()
	t.Logf("replaced %s in %s; %d of %d writes and %d of %d reads failed: %v", teardown.Count(len(old), "control plane"),
		took.Round(time.Second), written.Failed, written.Sent, read.Failed, read.Sent, slices.Concat(written.Errors, read.Errors))

	lost, err := writes.Lost(t.Context())
	require.NoError(t, err)
	require.Empty(t, lost)
	require.Greater(t, written.Sent, written.Failed)
	require.Empty(t, read.Errors)
	// etcd may drop a write while leadership moves. That gets an answer, which a failed connection does not.
	for _, err := range written.Errors {
		_, unanswered := errors.AsType[*url.Error](err)
		require.False(t, unanswered, "%v", err)
	}
	require.False(t, slices.ContainsFunc(c.Balancer.Connections(), func(connection balancer.Connection) bool {
		return connection.Time.After(began) && connection.Backend == ""
	}), "the balancer had no backend")
	return old
}

// rollUnderLoad is replacePlanesUnderLoad on CloudStack, where decom stops and destroys each VM.
func (c *cluster) rollUnderLoad(t *testing.T) []machine {
	old := c.replacePlanesUnderLoad(t)
	for _, m := range old {
		run := m.awaitRemoved(t)
		m.requireOrder(t, journal.LeftRule, journal.MemberRemoved, journal.VMStopped)
		m.requireDestroyedBy(t, journal.Decom)
		require.False(t, m.lastConnection().After(m.awaitEvent(t, journal.LeftRule).Time), "a new connection reached %s after it left", m.Name)
		require.Equal(t, teardown.Native, run.Outcome(teardown.LeaveEtcd).Actor, "its owner removes the member")
		require.Equal(t, teardown.ByRollout, run.Receipt.Cause.Kind)
		require.Equal(t, []teardown.Actor{teardown.Decom, teardown.Native}, []teardown.Actor{run.Receipt.VM.RemovedBy, run.Receipt.EtcdMember.RemovedBy})
	}
	return old
}

func (c *cluster) testHungPeerIsDeleted(t *testing.T) {
	planes := c.livePlanes(t)
	stays, m, hung := planes[0], planes[1], planes[2]
	require.NoError(t, stays.Lead(t.Context()))
	require.NoError(t, hung.Hang(t.Context(), lab.StaysBroken))
	hung.awaitOutOfService(t)
	m.delete(t)
	c.scalePlanes(t, 1)
	m.awaitBlockedByOneDown(t, hung)

	hung.delete(t)
	m.awaitRemoved(t)
	hung.awaitRemoved(t)
	require.True(t, hung.awaitEvent(t, journal.MemberRemoved).Time.Before(m.awaitEvent(t, journal.LeftRule).Time))
	c.awaitSettledPlanes(t)
	c.requireMembersOf(t, stays)
}

func (c *cluster) testSurgeWithoutNode(t *testing.T) {
	stays := c.livePlanes(t)[0]
	before := c.KCP()
	require.NoError(t, management.Get(t.Context(), client.ObjectKeyFromObject(before), before))
	c.SetNextJoin(lab.VoterWithoutNode)
	require.NoError(t, c.Roll(t.Context(), lab.ControlPlaneRole))
	eventually(t, "a second voter serves", func() error { return expect(len(c.Balancer.Serving()) == 2, "%v", c.Balancer.Serving()) })
	c.awaitHeld(t)
	m := c.livePlanes(t)[1]
	require.False(t, m.member(t).Learner)

	m.delete(t)
	// Back on its old template, the owner makes no further Machine.
	patch(t, c.KCP(), `{"spec":{"machineTemplate":{"spec":{"infrastructureRef":{"name":%q}}}}}`, before.Spec.MachineTemplate.Spec.InfrastructureRef.Name)
	m.awaitRemoved(t)
	m.requireOrder(t, journal.LeftRule, journal.MemberRemoved, journal.VMStopped)
	c.requireMembersOf(t, stays)
}

func TestPairsOfDeletionsBesideKubeadmControlPlane(t *testing.T) {
	parallel(t)
	c := startCluster(t, lab.ClusterSpec{Name: "pairs", ControlPlanes: 5, Owners: true})

	inOrder(t, "two of five deleted together go one by one, in their owner's order", func(t *testing.T) {
		first, second := c.deletePair(t)
		c.scalePlanes(t, 3)
		c.awaitPairRemoved(t, first, second)
	})
	inOrder(t, "two of three are blocked until the owner's hook is lifted", func(t *testing.T) {
		// One of three may go, so the pause keeps the first from beginning before the second is deleted.
		patch(t, c.object(), `{"spec":{"paused":true}}`)
		first, second := c.deletePair(t)
		c.scalePlanes(t, 1)
		patch(t, c.object(), `{"spec":{"paused":false}}`)
		first.awaitBlocked(t, teardown.MarkDeleting, teardown.ReasonQuorum, "etcd has 3 voters", "also being deleted", "kcp-cleanup")
		second.awaitBlocked(t, teardown.MarkDeleting, teardown.ReasonSlot, first.Name+" is being deleted first")
		never(t, "either is disrupted", func() bool { return first.touched() || second.touched() })

		patch(t, first.Object(), `{"metadata":{"annotations":{%q:null}}}`, controlplanev1.PreTerminateHookCleanupAnnotation)
		c.awaitPairRemoved(t, first, second)
	})
}

// deletePair deletes the two control planes that come last by name, and returns them in the order in which they must go.
func (c *cluster) deletePair(t *testing.T) (first, second machine) {
	planes := c.livePlanes(t)
	slices.SortFunc(planes, func(a, b machine) int { return strings.Compare(a.Name, b.Name) })
	pair := deleteTogether(t, planes[len(planes)-2:]...)
	return pair[0], pair[1]
}

func (c *cluster) awaitPairRemoved(t *testing.T, first, second machine) {
	t.Helper()
	first.awaitRemoved(t)
	second.awaitRemoved(t)
	requireOneByOne(t, first, second)
	c.awaitSettledPlanes(t)
}
