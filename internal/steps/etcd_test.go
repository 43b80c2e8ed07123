package steps_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

func TestEtcd(t *testing.T) {
	play(t, []scenario{
		{"the leader hands over before it leaves", paused, func(s *stage) {
			s.Lead(s.cp)
			s.Delete(s.cp)
			s.removed(s.cp)
			s.saw("moves etcd's leadership from m-cp-1", "decom removes etcd member")
			s.never("elects")
		}},
		{"a leader that cannot be reached gets time to answer", paused, func(s *stage) {
			s.Lead(s.cp)
			s.cp.Member.Hidden = true
			s.Delete(s.cp)
			s.removed(s.cp)
			s.saw("so that it can hand over", "decom removes etcd member")
		}},
		{"KubeadmControlPlane removes the member after decom's guard", kubeadm, func(s *stage) {
			s.Lead(s.cp)
			s.Delete(s.cp)
			s.removed(s.cp)
			s.saw("decom detaches", "moves etcd's leadership", "releases its pre-terminate hook", "kubeadm-cp removes etcd member", "decom destroys")
		}},
		{"KubeadmControlPlane waits for a third party's hook, which is named", kubeadm, func(s *stage) {
			s.cp.Holds.OthersTerminate = append(s.cp.Holds.OthersTerminate, "backup")
			s.Delete(s.cp)
			s.blocked(s.cp, teardown.LeaveEtcd, teardown.ReasonForeignHook)
		}},
		{"two deletions under KubeadmControlPlane go oldest first, each with a replacement", steptest.Config{ControlPlanes: 5, Workers: 1, Kubeadm: true, Replaces: true}, func(s *stage) {
			s.Delete(s.cp2)
			s.until("deletions made in the same second")
			s.until("takes Lease")
			s.Delete(s.cp)
			s.removed(s.cp, s.cp2)
			s.saw("removes etcd member m-cp-2", "detaches vm-cp-1", "promotes m-cp-6")
		}},
		{"two of three under KubeadmControlPlane are blocked before any disruption", kubeadm, func(s *stage) {
			s.Delete(s.cp)
			s.Delete(s.cp2)
			s.blocked(s.cp, teardown.MarkDeleting, teardown.ReasonQuorum)
			s.never("detaches", "cordons")
		}},
		{"a deletion in the same second overtakes by name", five, func(s *stage) {
			s.Delete(s.cp2)
			s.until("deletions made in the same second")
			s.Delete(s.cp)
			s.removed(s.cp, s.cp2)
			s.saw("destroys vm-cp-1", "detaches vm-cp-2")
		}},
		{"a member whose InfraMachine is being deleted is not counted on", awsLike, func(s *stage) {
			s.DeleteInfra(s.cp3)
			s.StripInfra(s.cp)
			s.Delete(s.cp)
			s.Run()
			s.saw("also being deleted: m-cp-3")
			s.never("removes etcd member")
			assert.True(s.t, s.ServesAPI())
		}},
		{"a member whose Machine was removed by force is not counted on", awsLike, func(s *stage) {
			unblock := s.block(s.cp)
			s.Delete(s.cp3)
			s.blocked(s.cp3, teardown.MarkDeleting, teardown.ReasonSlot)
			s.Sleep(steptest.ProviderController)
			s.Strip(s.cp3)
			unblock()
			s.RunFor(time.Minute)
			s.blockedNow(s.cp, teardown.LeaveEtcd, teardown.ReasonQuorum)
			s.saw("also being deleted: m-cp-3 (Machine cp-3)")
			s.Wake(steptest.ProviderController)
			s.removed(s.cp3, s.cp)
			s.saw("removes etcd member m-cp-3", "removes etcd member m-cp-1")
		}},
		{"the last voter stays", single, func(s *stage) {
			s.Delete(s.cp)
			s.blocked(s.cp, teardown.MarkDeleting, teardown.ReasonQuorum)
			s.never("detaches", "cordons", "takes Lease")
		}},
		{"a healthy member waits while another is down", paused, func(s *stage) {
			s.PowerOff(s.cp2)
			s.Delete(s.cp)
			s.blocked(s.cp, teardown.MarkDeleting, teardown.ReasonQuorum)
			s.never("detaches")
			s.Recover(s.cp2)
			s.removed(s.cp)
		}},
		{"a dead member passes the deletion that waits for it", paused, func(s *stage) {
			s.PowerOff(s.cp2)
			s.Delete(s.cp)
			s.blocked(s.cp, teardown.MarkDeleting, teardown.ReasonQuorum)
			s.Delete(s.cp2)
			s.removed(s.cp, s.cp2)
			s.saw("removes etcd member m-cp-2", "detaches vm-cp-1")
		}},
		{"a silent member on a running VM passes too, under KubeadmControlPlane", kubeadm, func(s *stage) {
			s.Hang(s.cp2)
			s.Withdraw(s.cp2)
			s.Delete(s.cp)
			s.blocked(s.cp, teardown.MarkDeleting, teardown.ReasonQuorum)
			s.Delete(s.cp2)
			s.Run()
			s.saw("decom removes etcd member m-cp-2")
		}},
		{"a member that fails during the drain blocks the removal, and the slot is freed", paused, func(s *stage) {
			unblock := s.block(s.cp)
			s.PowerOff(s.cp2)
			unblock()
			s.blocked(s.cp, teardown.LeaveEtcd, teardown.ReasonQuorum)
			assert.Empty(s.t, s.Leases())
			s.Recover(s.cp2)
			s.removed(s.cp)
			s.times(2, "takes Lease")
		}},
		{"an etcd that cannot be asked is a wait for quorum", paused, func(s *stage) {
			s.Outage(steptest.EtcdAPI)
			s.Delete(s.cp)
			s.blocked(s.cp, teardown.MarkDeleting, teardown.ReasonEtcdUnreachable)
			s.never("detaches")
			s.Mend(steptest.EtcdAPI)
			s.until("is past the drain")
			s.Outage(steptest.EtcdAPI)
			s.blocked(s.cp, teardown.LeaveEtcd, teardown.ReasonEtcdUnreachable)
			assert.Empty(s.t, s.Leases())
			s.Mend(steptest.EtcdAPI)
			s.removed(s.cp)
		}},
		{"a deletion waits for a lagging learner before any detach", paused, func(s *stage) {
			learner := s.Create(true).Member
			learner.Lagging = true
			s.Delete(s.cp)
			s.blocked(s.cp, teardown.MarkDeleting, teardown.ReasonQuorum)
			s.do("the learner catches up", func() { learner.Lagging = false })
			s.removed(s.cp)
			s.saw("promotes", "detaches")
		}},
		{"a nameless learner is matched by its address, and another is kept", paused, func(s *stage) {
			failed, joining := s.Create(true), s.Create(true)
			failed.Member.Name, failed.Member.Crashed, joining.Member.Name, joining.Member.Lagging = "", true, "", true
			s.Delete(failed)
			s.removed(failed)
			s.intact(joining)
			s.never("takes Lease")
		}},
		{"no member is removed when none matches the Machine", paused, func(s *stage) {
			member := s.cp.Member
			s.Disown(s.cp)
			s.Delete(s.cp)
			s.ended(s.cp, teardown.LeaveEtcd, teardown.Skipped)
			assert.False(s.t, member.Removed)
		}},
		{"a member that two Machines match is not removed", paused, func(s *stage) {
			s.cp2.Address = s.cp.Address
			s.Delete(s.cp)
			s.blocked(s.cp, teardown.MarkDeleting, teardown.ReasonIdentity)
			s.never("removes etcd member")
		}},
		{"another etcd behind the same kubeconfig blocks the run", paused, func(s *stage) {
			unblock := s.block(s.cp)
			s.do("another etcd answers", func() { s.Cluster.EtcdID = "etcd-2" })
			unblock()
			s.blocked(s.cp, teardown.LeaveEtcd, teardown.ReasonIdentity)
			s.do("the right etcd answers", func() { s.Cluster.EtcdID = "etcd-1" })
			s.removed(s.cp)
			s.saw("the right etcd answers", "removes etcd member")
		}},
		{"a crash after the removal removes nothing else", paused, func(s *stage) {
			s.Delete(s.cp)
			s.until("decom removes etcd member")
			s.Crash()
			s.removed(s.cp)
			s.times(1, "removes etcd member")
			s.saw("leave-etcd done (decom)")
		}},
		{"a removal whose reply is lost keeps the last hook until a list confirms it", paused, func(s *stage) {
			s.LoseReply(steptest.RemoveMember)
			s.Delete(s.cp)
			s.removed(s.cp)
			s.saw("got no reply", "releases its pre-terminate hook")
		}},
		{"two attempts at once remove one member", paused, func(s *stage) {
			s.Delete(s.cp)
			s.untilCall(steptest.RemoveMember)
			s.Duplicate(s.cp)
			s.removed(s.cp)
			s.times(1, "removes etcd member")
		}},
		{"a peer that is deleted during the probe is counted", kubeadm, func(s *stage) {
			s.Delete(s.cp)
			s.until("is past the drain")
			s.untilCall(steptest.ListMembers)
			s.Delete(s.cp2)
			s.blocked(s.cp, teardown.LeaveEtcd, teardown.ReasonQuorum)
			s.never("releases its pre-terminate hook")
		}},
		{"a terminated run is started again in its old turn", five, func(s *stage) {
			unblock := s.block(s.cp)
			s.Delete(s.cp2)
			s.blocked(s.cp2, teardown.MarkDeleting, teardown.ReasonSlot)
			s.Terminate(s.cp)
			s.blocked(s.cp, teardown.Drain, teardown.ReasonEviction)
			unblock()
			s.removed(s.cp, s.cp2)
			s.saw("destroys vm-cp-1", "detaches vm-cp-2")
		}},
		{"the slot of a run that is lost with its Machine is taken over", steptest.Config{Provider: steptest.ProviderFirst, ControlPlanes: 5, Workers: 1}, func(s *stage) {
			s.block(s.cp)
			s.Delete(s.cp2)
			s.blocked(s.cp2, teardown.MarkDeleting, teardown.ReasonSlot)
			s.Sleep(steptest.Starter)
			s.Terminate(s.cp)
			s.Strip(s.cp)
			s.removed(s.cp2)
			s.Wake(steptest.Starter)
			s.saw("from cp-1 for cp-2")
		}},
		{"a member that outlives its VM is pruned", awsLike, func(s *stage) {
			s.Delete(s.cp)
			s.until("mark-deleting done")
			s.Outage(steptest.EtcdAPI)
			s.DeleteInfra(s.cp)
			s.Unhook(s.cp)
			s.Run()
			s.Mend(steptest.EtcdAPI)
			s.removed(s.cp)
			s.saw("provider destroys", "which outlived its VM")
		}},
		{"a silent member whose Machine is gone is pruned under the guard", awsLike, func(s *stage) {
			s.block(s.cp)
			s.Strip(s.cp)
			s.removed(s.cp)
			s.saw("which outlived its VM")
		}},
		{"a Machine without hooks is paused first, which wins the order back", paused, func(s *stage) {
			s.Unhook(s.cp)
			s.Delete(s.cp)
			s.removed(s.cp)
			s.saw("decom pauses", "decom removes etcd member", "decom destroys")
		}},
		{"a member that somebody else has removed is not decom's work", paused, func(s *stage) {
			unblock := s.block(s.cp)
			s.RemoveMember(s.cp)
			unblock()
			s.removed(s.cp)
			s.saw("leave-etcd done (native)")
		}},
	})
}
