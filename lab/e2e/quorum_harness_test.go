//go:build e2e

package e2e

import (
	"cmp"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
)

// livePlanes returns the control planes whose Machine is not deleting, oldest first.
func (c *cluster) livePlanes(t *testing.T) []machine {
	t.Helper()
	live, err := c.Live(t.Context(), lab.ControlPlaneRole)
	require.NoError(t, err)
	var planes []machine
	for _, m := range live {
		planes = append(planes, c.follow(t, m))
	}
	return planes
}

// member returns the member at the machine's address, whatever its name.
func (m machine) member(t *testing.T) lab.Member {
	t.Helper()
	members, err := m.cluster.Members(t.Context())
	require.NoError(t, err)
	i := slices.IndexFunc(members, func(member lab.Member) bool { return member.IP == m.IP })
	require.GreaterOrEqual(t, i, 0, "%s has no member", m.Name)
	return members[i]
}

// requireMembersOf fails unless etcd has a quorum, and the members of just these machines.
func (c *cluster) requireMembersOf(t *testing.T, machines ...machine) {
	t.Helper()
	members, err := c.Members(t.Context())
	require.NoError(t, err)
	var want, have []string
	for _, m := range machines {
		want = append(want, m.IP.String())
	}
	for _, member := range members {
		have = append(have, member.IP.String())
	}
	require.ElementsMatch(t, want, have, "etcd lists %+v", members)
}

// awaitOutOfService waits until the balancer has noticed that the machine is down.
func (m machine) awaitOutOfService(t *testing.T) {
	t.Helper()
	eventually(t, "the balancer gives up on "+m.Name, func() error {
		return expect(!slices.Contains(m.cluster.Balancer.Serving(), m.VMName), "it is in service")
	})
}

// loseMember kills only the machine's etcd.
func (m machine) loseMember(t *testing.T) {
	t.Helper()
	m.StopEtcd()
	m.awaitOutOfService(t)
}

// watchHandOver returns what reports whether the leader ever answered through a port-forward as a follower,
// while it was still a member. Its reply to a move of leadership is such an answer, and decom waits for that.
func (m machine) watchHandOver(t *testing.T) (handedOver func() bool) {
	member, err := m.Etcd()
	require.NoError(t, err)
	t.Cleanup(func() { member.Close() })
	var seen atomic.Bool
	ctx := t.Context()
	m.cluster.Kubelets.SetReplyHook(func(node string) {
		if node != m.NodeName || len(m.events(journal.LeftRule)) == 0 || len(m.events(journal.MemberRemoved)) > 0 {
			return
		}
		if status, err := member.Status(ctx, m.EtcdURL()); err == nil && status.Leader != 0 && status.Leader != status.Header.MemberId {
			seen.Store(true)
		}
	})
	t.Cleanup(func() { m.cluster.Kubelets.SetReplyHook(nil) })
	return seen.Load
}

// deleteTogether deletes Machines against the order of their names, and returns them in the order in which they must go:
// by deletion timestamp, and then by name. It begins with a new second, so the timestamps tie unless the computer is slow.
func deleteTogether(t *testing.T, machines ...machine) []machine {
	t.Helper()
	machines = slices.SortedFunc(slices.Values(machines), func(a, b machine) int { return cmp.Compare(a.Name, b.Name) })
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
	for _, m := range slices.Backward(machines) {
		m.delete(t)
	}
	deleted := map[string]time.Time{}
	for _, m := range machines {
		object, err := m.Get(t.Context())
		require.NoError(t, err)
		deleted[m.Name] = object.DeletionTimestamp.Time
	}
	t.Logf("deleted at %v", deleted)
	slices.SortStableFunc(machines, func(a, b machine) int { return deleted[a.Name].Compare(deleted[b.Name]) })
	return machines
}

// requireOneByOne fails unless the second machine was first disturbed when the VM of the first was gone.
func requireOneByOne(t *testing.T, first, second machine) {
	t.Helper()
	first.requireOrder(t, journal.LeftRule, journal.MemberRemoved, journal.VMStopped)
	second.requireOrder(t, journal.LeftRule, journal.MemberRemoved, journal.VMStopped)
	gone, began := first.awaitEvent(t, journal.VMDestroyed), second.events(journal.LeftRule, journal.NodeCordoned)[0]
	require.True(t, gone.Time.Before(began.Time), "%v came before %v", began, gone)
}

func (c *cluster) slot() *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: "decom-slot-" + c.Name}}
}

func (c *cluster) slotHolder(t *testing.T) string {
	t.Helper()
	lease := c.slot()
	require.NoError(t, client.IgnoreNotFound(management.Get(t.Context(), client.ObjectKeyFromObject(lease), lease)))
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

// deleteWhole deletes the Cluster, and fails if anything of its machines is left.
func (c *cluster) deleteWhole(t *testing.T) {
	t.Helper()
	require.NoError(t, c.Delete(t.Context()))
	require.NoError(t, c.AwaitGone(t.Context()))
	require.Len(t, c.VMs(), len(c.Machines()), "the provider deployed a VM again")
	for _, vm := range c.VMs() {
		require.Equal(t, cloudstack.Expunged, vm.State, vm.Name)
		require.Empty(t, vm.NICs, vm.Name)
	}
	for _, m := range c.Machines() {
		for _, disk := range m.Disks {
			require.True(t, shared.Cloud.Volume(disk.ID).Deleted, "disk %s remains", disk.Name)
		}
	}
	require.Empty(t, c.RuleMembers())
	eventually(t, "the slot is free", func() error { return expect(c.slotHolder(t) == "", "%s has it", c.slotHolder(t)) })
}
