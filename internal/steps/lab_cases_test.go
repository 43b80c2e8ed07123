package steps_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

// TestCasesThatAreCostlyInTheLab has the decisions for which the lab would need a cluster of its own, or a long wait.
func TestCasesThatAreCostlyInTheLab(t *testing.T) {
	play(t, []scenario{
		{"a first control plane that never came up is only destroyed", single, func(s *stage) {
			s.DeleteNode(s.cp)
			s.Cluster.NeverInitialised, s.cp.NodeName = true, ""
			s.Outage(steptest.WorkloadAPI)
			s.Outage(steptest.EtcdAPI)
			s.Delete(s.cp)
			for _, step := range []teardown.Step{teardown.DetachLB, teardown.Drain, teardown.LeaveEtcd, teardown.PruneEtcd} {
				s.ended(s.cp, step, teardown.Skipped)
				assert.Contains(s.t, s.RunOf(s.cp).Outcome(step).Summary, "never came up")
			}
			s.saw("decom destroys", "removes Machine cp-1")
			s.never("decom detaches")
		}},
		{"with external etcd under KubeadmControlPlane both etcd steps are skipped", kubeadm, func(s *stage) {
			s.Cluster.ExternalEtcd, s.cp.Member = true, nil
			s.Delete(s.cp)
			s.removed(s.cp)
			s.saw("decom detaches", "leave-etcd skipped: etcd is external", "decom destroys", "prune-etcd skipped: etcd is external")
			s.never("removes etcd member")
		}},
		{"the leader hands over while a third party's hook keeps KubeadmControlPlane waiting", kubeadm, func(s *stage) {
			s.cp.Holds.OthersTerminate = append(s.cp.Holds.OthersTerminate, "backup")
			s.Lead(s.cp)
			s.Delete(s.cp)
			s.blocked(s.cp, teardown.LeaveEtcd, teardown.ReasonForeignHook)
			s.saw("moves etcd's leadership from m-cp-1")
			assert.False(s.t, s.cp.Member.Removed)
		}},
		{"the only worker is replaced in a cloud without an adapter", steptest.Config{Provider: steptest.NoAdapter, ControlPlanes: 1, Workers: 1}, func(s *stage) {
			s.Hang(s.worker)
			s.removed(s.worker)
			s.saw("decom cannot reboot it", "asks the owner", "provider destroys")
			s.never("decom restarts", "is blocked")
		}},
		{"a Machine without an owner is kept when it recovers after its reboot", paused, func(s *stage) {
			s.worker.Health.Owner, s.worker.VM.Cure = "", steptest.NoCure
			s.Hang(s.worker)
			s.blocked(s.worker, teardown.HandOver, teardown.ReasonOwner)
			assert.Equal(s.t, machines.NoOwner, s.worker.Remediation.Phase)
			assert.EqualValues(s.t, 1, s.worker.Remediation.Reboots)
			s.Recover(s.worker)
			s.intact(s.worker)
			s.times(1, "decom restarts")
		}},
		{"on OpenShift a master that skips its drain keeps its VM until the other has gone", steptest.Config{API: teardown.OpenShift, ControlPlanes: 3, Workers: 1}, func(s *stage) {
			s.cp2.Drain.SkipPods = true
			pod := s.pod(s.cp, "db")
			pod.Protected = true
			s.Delete(s.cp)
			s.Delete(s.cp2)
			s.blocked(s.cp2, teardown.DetachLB, teardown.ReasonEtcdOperator)
			s.Create(true)
			s.blocked(s.cp, teardown.Drain, teardown.ReasonEviction)
			s.Create(true)
			s.blocked(s.cp2, teardown.DetachLB, teardown.ReasonSlot)
			assert.True(s.t, s.cp2.Member.Removed && s.cp2.VM.Exists())
			s.do("the budget gets room", func() { pod.Protected = false })
			s.removed(s.cp, s.cp2)
			s.saw("shows vm-cp-1 as gone", "decom detaches vm-cp-2", "destroys vm-cp-2")
			s.never("decom removes etcd member")
		}},
		{"on OpenShift a master whose member is down is detached while a rollout holds that member", steptest.Config{API: teardown.OpenShift, ControlPlanes: 3, Workers: 1}, func(s *stage) {
			s.Cluster.RollingOut = true
			s.Hang(s.cp)
			s.Withdraw(s.cp)
			s.Delete(s.cp)
			s.blocked(s.cp, teardown.Drain, teardown.ReasonEtcdOperator)
			assert.Empty(s.t, s.cp.VM.In)
			assert.True(s.t, s.cp.VM.Exists() && !s.cp.Member.Removed)
			s.do("the rollout ends", func() { s.Cluster.RollingOut = false })
			s.removed(s.cp)
			s.saw("decom detaches", "etcd-operator removes etcd member", "destroys vm-cp-1")
		}},
	})
}
