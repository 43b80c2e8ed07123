//go:build e2e

package lab_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
)

func nodeOf(ctx context.Context, cluster *lab.Cluster, m *lab.Machine) (*corev1.Node, error) {
	node := &corev1.Node{}
	return node, cluster.Workload.Client.Get(ctx, client.ObjectKey{Name: m.NodeName}, node)
}

func TestControlPlanesJoinAndVanish(t *testing.T) {
	ctx, cluster := newCluster(t, lab.ClusterSpec{Name: "join", ControlPlanes: 1, OddMemberNames: true})
	add := func(spec lab.MachineSpec) *lab.Machine {
		began := time.Now()
		spec.ControlPlane = true
		m, err := cluster.AddMachine(ctx, spec)
		require.NoError(t, err)
		t.Logf("added %s in %s", spec.Name, time.Since(began))
		return m
	}
	memberOf := func(m *lab.Machine) lab.Member {
		members, err := cluster.Members(ctx)
		require.NoError(t, err)
		i := slices.IndexFunc(members, func(member lab.Member) bool { return member.IP == m.IP })
		require.GreaterOrEqual(t, i, 0, "%s has no member", m.Name)
		return members[i]
	}

	second := add(lab.MachineSpec{Name: "second", Join: lab.HeldLearner})
	require.True(t, memberOf(second).Learner)
	require.NotContains(t, memberOf(second).Name, second.NodeName)
	require.NoError(t, second.Promote(ctx))
	require.False(t, memberOf(second).Learner)

	third := add(lab.MachineSpec{Name: "third", Join: lab.VoterWithoutNode})
	_, err := nodeOf(ctx, cluster, third)
	require.True(t, apierrors.IsNotFound(err), "got %v", err)
	require.Len(t, cluster.Balancer.Serving(), 3)
	third.StopEtcd()
	require.NoError(t, third.StartEtcd(ctx))
	require.NoError(t, third.Lead(ctx))
	eventually(t, "leadership moves", func() bool { return memberOf(third).Leader })

	oldID := memberOf(second).ID
	successor := add(lab.MachineSpec{Name: "heir", Succeeds: second})
	node, err := nodeOf(ctx, cluster, second)
	require.NoError(t, err)
	require.Contains(t, node.Spec.ProviderID, successor.VMID)
	require.NotEqual(t, oldID, memberOf(second).ID)
	require.Len(t, cluster.Journal.Of(second.VMName, journal.MemberRemoved), 1)
	require.Empty(t, cluster.Journal.Of(successor.VMName, journal.MemberRemoved))

	failed := add(lab.MachineSpec{Name: "failed", Join: lab.NamelessLearner})
	require.NoError(t, failed.HalfOrphan(ctx))
	require.NoError(t, successor.Orphan(ctx))
	require.NoError(t, successor.AwaitGone(ctx))
	_, err = nodeOf(ctx, cluster, successor)
	require.True(t, apierrors.IsNotFound(err), "got %v", err)
	object, err := failed.Get(ctx)
	require.NoError(t, err)
	require.NotNil(t, object.DeletionTimestamp)
	require.Empty(t, memberOf(failed).Name)
	require.Equal(t, successor.MemberName(), memberOf(successor).Name, "the member stays")
	require.Len(t, cluster.VMs(), 5, "the provider deploys nothing again")
}
