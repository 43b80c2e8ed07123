package steps_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

func TestRemediation(t *testing.T) {
	play(t, []scenario{
		{"a reboot cures a worker, and a relapse replaces it", paused, func(s *stage) {
			s.Hang(s.worker)
			s.intact(s.worker)
			s.ended(s.worker, teardown.Reboot, teardown.Done)
			s.Hang(s.worker)
			s.removed(s.worker)
			s.times(1, "decom restarts")
			s.saw("within the cool-down")
		}},
		{"a control plane is rebooted outside its balancer, and put back", paused, func(s *stage) {
			s.Sicken(s.cp)
			s.intact(s.cp)
			s.saw("takes Lease decom-slot", "decom pauses", "decom detaches", "writes down a reboot", "decom restarts", "has booted", "decom attaches", "decom unpauses", "frees Lease decom-slot")
		}},
		{"a verdict that outlives the request of a cured machine is dropped", paused, func(s *stage) {
			s.Hang(s.worker)
			s.until("has booted")
			s.DeleteRequest(s.worker)
			s.intact(s.worker)
			assert.False(s.t, s.worker.Health.CheckFailed)
		}},
		{"a verdict that outlives the request of a hung machine stays", paused, func(s *stage) {
			s.Policy.RequireApproval = true
			s.Hang(s.worker)
			s.blocked(s.worker, teardown.Assess, teardown.ReasonApproval)
			s.DeleteRequest(s.worker)
			s.Run()
			s.saw("the request was withdrawn")
			assert.True(s.t, s.worker.Health.CheckFailed)
		}},
		{"a verdict on which another health check wants a replacement stays", paused, func(s *stage) {
			s.Policy.RequireApproval = true
			s.Hang(s.worker)
			s.blocked(s.worker, teardown.Assess, teardown.ReasonApproval)
			s.Recover(s.worker)
			s.DeleteRequest(s.worker)
			s.do("another health check asks for a replacement, which no owner makes", func() { s.worker.Health.OwnerAsked, s.worker.Health.Owner = true, "" })
			s.Run()
			s.saw("the request was withdrawn")
			assert.True(s.t, s.worker.Health.CheckFailed)
		}},
		{"a crash right after the cloud's call does not reboot twice", paused, func(s *stage) {
			s.Hang(s.worker)
			s.until("decom restarts")
			s.Crash()
			s.intact(s.worker)
			assert.Equal(s.t, 1, s.worker.VM.Restarts)
		}},
		{"a reboot whose reply is lost is not sent again", paused, func(s *stage) {
			s.LoseReply(steptest.Restart)
			s.Hang(s.worker)
			s.intact(s.worker)
			assert.Equal(s.t, 1, s.worker.VM.Restarts)
		}},
		{"of two attempts at once only one reboots", paused, func(s *stage) {
			s.Hang(s.worker)
			s.untilCall(steptest.Restart)
			s.Duplicate(s.worker)
			s.intact(s.worker)
			assert.Equal(s.t, 1, s.worker.VM.Restarts)
		}},
		{"a reboot is not sent by a worker that was frozen since it recorded it", paused, func(s *stage) {
			s.Hang(s.worker)
			s.untilCall(steptest.Restart)
			s.Disturb = func(p steptest.Point) steptest.Fault {
				if p.Call == steptest.EditMachine && p.After {
					s.Disturb = nil
					s.Event("the worker is frozen for the reboot's timeout")
					time.Sleep(s.Policy.RebootTimeout)
				}
				return steptest.NoFault
			}
			s.intact(s.worker)
			s.never("(soft)")
			s.times(1, "decom restarts")
		}},
		{"a reboot that brings no new boot escalates", paused, func(s *stage) {
			s.worker.VM.Cure = steptest.HardRestart
			s.Hang(s.worker)
			s.intact(s.worker)
			s.saw("(soft)", "(hard)", "cured by 1 reboot")
		}},
		{"a reboot that never shows is not reported as one", paused, func(s *stage) {
			s.worker.VM.Cure = steptest.NoBoot
			s.Hang(s.worker)
			s.removed(s.worker)
			s.saw("no new boot ID shows a reboot", "asks the owner")
			s.times(2, "decom restarts")
		}},
		{"a machine that its reboots do not cure is replaced", steptest.Config{ControlPlanes: 3, Workers: 2, Kubeadm: true, Replaces: true}, func(s *stage) {
			s.Policy.MaxReboots, s.cp.VM.Cure = 2, steptest.NoCure
			s.Sicken(s.cp)
			s.removed(s.cp)
			s.times(2, "decom restarts")
			s.times(1, "starts a run")
			s.saw("not cured by 2 reboots", "asks the owner", "promotes m-cp-4")
		}},
		{"a VM that is off is started without the slot", paused, func(s *stage) {
			s.PowerOff(s.cp)
			s.Watch(s.cp)
			s.intact(s.cp)
			s.saw("(start)")
			s.never("takes Lease decom-slot")
		}},
		{"the only control plane is started although the workload API is down", single, func(s *stage) {
			s.PowerOff(s.cp)
			s.Watch(s.cp)
			s.intact(s.cp)
			s.saw("no other backend is known to serve", "(start)")
			s.never("decom detaches")
		}},
		{"a reboot that could cost quorum is not made", kubeadm, func(s *stage) {
			s.do("the member of cp-2 crashes", func() { s.cp2.Member.Crashed = true })
			s.Sicken(s.cp)
			s.blocked(s.cp, teardown.HandOver, teardown.ReasonOwner)
			s.saw("a second look at etcd", "could cost quorum: etcd has")
			s.never("decom restarts")
		}},
		{"one failed probe of etcd does not have a control plane replaced", kubeadm, func(s *stage) {
			s.cp2.Member.Hidden = true
			s.Sicken(s.cp)
			s.until("a second look at etcd")
			s.do("cp-2 answers", func() { s.cp2.Member.Hidden = false })
			s.intact(s.cp)
			s.never("asks the owner")
		}},
		{"an etcd that cannot be asked rules the reboot out in time", kubeadm, func(s *stage) {
			s.Outage(steptest.EtcdAPI)
			s.Sicken(s.cp)
			s.until("asks the owner")
			s.Mend(steptest.EtcdAPI)
			s.removed(s.cp)
			s.never("decom restarts")
		}},
		{"no reboot and no hand-over starts in a storm", steptest.Config{ControlPlanes: 1, Workers: 3}, func(s *stage) {
			all := []*steptest.Machine{s.worker, s.Machine("worker-2"), s.Machine("worker-3")}
			all[2].Health.RebootForbidden = "an annotation"
			for _, m := range all {
				s.Hang(m)
			}
			s.blocked(s.worker, teardown.Assess, teardown.ReasonStorm)
			s.blocked(all[2], teardown.HandOver, teardown.ReasonStorm)
			for _, m := range all {
				s.Recover(m)
			}
			s.intact(s.worker)
			s.intact(all[2])
			s.never("decom restarts", "asks the owner")
		}},
		{"a Node that recovers as the breaker closes is not rebooted", paused, func(s *stage) {
			s.Hang(s.worker)
			s.until("assess done")
			s.untilCall(steptest.ListNodes)
			s.Recover(s.worker)
			s.intact(s.worker)
			s.never("decom restarts")
		}},
		{"a Node that recovers as the breaker closes is not handed over", paused, func(s *stage) {
			s.Policy.MaxReboots = 0
			s.Hang(s.worker)
			s.untilCall(steptest.ListNodes)
			s.Recover(s.worker)
			s.intact(s.worker)
			s.never("asks the owner")
		}},
		{"reboots take turns for the permit", paused, func(s *stage) {
			s.Hang(s.worker)
			s.Hang(s.Machine("worker-2"))
			s.intact(s.worker)
			s.intact(s.Machine("worker-2"))
			s.saw("worker-1 reboot done", "restarts vm-worker-2")
		}},
		{"a reboot waits for the slot without a permit", five, func(s *stage) {
			unblock := s.block(s.cp)
			s.Sicken(s.cp2)
			s.blocked(s.cp2, teardown.Assess, teardown.ReasonSlot)
			assert.Equal(s.t, []string{"decom-slot-demo"}, s.Leases())
			unblock()
			s.intact(s.cp2)
			s.saw("destroys vm-cp-1", "restarts vm-cp-2")
		}},
		{"a health check that lags behind a recovery causes nothing", paused, func(s *stage) {
			s.Sleep(steptest.HealthCheck)
			s.Sicken(s.worker)
			s.Request(s.worker)
			s.Recover(s.worker)
			s.until("since the Node is Ready")
			s.Wake(steptest.HealthCheck)
			s.stopped(s.worker, "withdrawn")
			s.never("decom restarts")
		}},
		{"a request that is withdrawn while the pause is forbidden ends, and frees the slot", awsLike, func(s *stage) {
			s.Break(steptest.PauseInfra, teardown.ReasonManagementAPI)
			s.Sicken(s.cp)
			s.blocked(s.cp, teardown.Assess, teardown.ReasonManagementAPI)
			assert.Empty(s.t, s.Leases())
			s.Recover(s.cp)
			s.intact(s.cp)
			s.Delete(s.cp2)
			s.removed(s.cp2)
			s.never("decom restarts")
		}},
		{"a reboot keeps other control planes waiting although its run was terminated", five, func(s *stage) {
			s.cp.VM.Cure = steptest.NoBoot
			s.Sicken(s.cp)
			s.until("a new boot ID")
			s.Delete(s.cp2)
			s.until("cp-1 is being rebooted")
			s.Sleep(steptest.Starter)
			s.Terminate(s.cp)
			s.RunFor(time.Minute)
			s.blockedNow(s.cp2, teardown.MarkDeleting, teardown.ReasonSlot)
			s.never("for cp-2", "cordons")
			s.Wake(steptest.Starter)
			s.Recover(s.cp)
			s.removed(s.cp2)
		}},
		{"a withdrawn request ends although the VM cannot be located", paused, func(s *stage) {
			s.Sicken(s.cp)
			s.until("assess done")
			s.Break(steptest.Locate, teardown.ReasonManagementAPI)
			s.blocked(s.cp, teardown.DetachLB, teardown.ReasonManagementAPI)
			s.Recover(s.cp)
			s.intact(s.cp)
			assert.Empty(s.t, s.Leases())
		}},
		{"a new run ends a withdrawn request although it cannot locate the recorded VM", paused, func(s *stage) {
			s.Sicken(s.cp)
			s.until("assess done")
			s.Break(steptest.Locate, teardown.ReasonManagementAPI)
			s.Terminate(s.cp)
			s.blocked(s.cp, teardown.Assess, teardown.ReasonManagementAPI)
			s.Recover(s.cp)
			s.intact(s.cp)
			assert.Empty(s.t, s.Leases())
		}},
		{"a request that is withdrawn before the detach only undoes the pause", paused, func(s *stage) {
			s.Sicken(s.cp)
			s.until("assess done")
			s.Recover(s.cp)
			s.Withdraw(s.cp)
			s.intact(s.cp)
			s.never("decom detaches", "decom restarts")
		}},
		{"a request that is withdrawn for an unhealthy Node ends the reboots", paused, func(s *stage) {
			s.cp.VM.Cure = steptest.NoBoot
			s.Sicken(s.cp)
			s.until("a new boot ID")
			s.Withdraw(s.cp)
			s.intact(s.cp)
			s.times(1, "decom restarts")
			s.saw("the Node is not Ready")
		}},
		{"opting out withdraws the request", paused, func(s *stage) {
			s.Sicken(s.cp)
			s.until("detach-lb done")
			s.do("takes the label off", func() { s.Cluster.Mode = teardown.ModeOff })
			s.intact(s.cp)
			s.never("decom restarts")
		}},
		{"a cloud that refuses the reboot for long has the machine replaced", paused, func(s *stage) {
			s.Break(steptest.Restart, teardown.ReasonCloudDenied)
			s.Hang(s.worker)
			s.removed(s.worker)
			s.saw("takes back the reboot", "the cloud refuses to reboot it")
		}},
		{"a reboot that would do harm is not made", paused, func(s *stage) {
			s.Cloud.NoReboot = "a reboot wipes its disk"
			s.Hang(s.worker)
			s.removed(s.worker)
			s.never("decom restarts")
		}},
		{"a machine whose VM is gone is replaced", awsLike, func(s *stage) {
			s.Vanish(s.worker)
			s.Watch(s.worker)
			s.removed(s.worker)
			s.saw("there is no VM")
		}},
		{"a machine without an adapter is replaced", cluster(steptest.NoAdapter), func(s *stage) {
			s.Hang(s.worker)
			s.removed(s.worker)
			s.saw("decom cannot reboot it")
		}},
		{"a hand-over is retracted when the machine recovers", paused, func(s *stage) {
			s.Policy.MaxReboots = 0
			s.Sleep(steptest.Owner)
			s.Hang(s.worker)
			s.until("to replace the Machine")
			s.Recover(s.worker)
			s.intact(s.worker)
			s.saw("retracts")
			assert.False(s.t, s.worker.Health.OwnerAsked)
		}},
		{"a Machine without an owner waits for a person", paused, func(s *stage) {
			s.Policy.MaxReboots = 0
			s.Sicken(s.cp)
			s.blocked(s.cp, teardown.HandOver, teardown.ReasonOwner)
			assert.Equal(s.t, machines.NoOwner, s.cp.Remediation.Phase)
		}},
		{"a Machine without an owner is deleted if the policy says so", paused, func(s *stage) {
			s.Policy.MaxReboots, s.Policy.DeleteOwnerless = 0, true
			s.Sicken(s.cp)
			s.removed(s.cp)
			s.saw("decom deletes Machine cp-1", "deleted the ownerless Machine")
		}},
		{"nothing is replaced that no health check has marked", paused, func(s *stage) {
			s.Policy.MaxReboots, s.worker.VM.Hung = 0, true
			s.Request(s.worker)
			s.worker.Health.CheckFailed = false
			s.blocked(s.worker, teardown.HandOver, teardown.ReasonOwner)
			s.never("asks the owner")
		}},
		{"a deletion takes over in the middle of a reboot", paused, func(s *stage) {
			s.Sicken(s.cp)
			s.until("a new boot ID")
			s.Delete(s.cp)
			s.removed(s.cp)
			s.times(1, "starts a run")
			s.saw("deletion takes over")
		}},
		{"a remediation ends when its Machine vanishes", paused, func(s *stage) {
			s.Sicken(s.cp)
			s.until("detach-lb done")
			s.Delete(s.cp)
			s.Strip(s.cp)
			s.stopped(s.cp, "the Machine is gone")
			s.saw("decom unpauses")
		}},
		{"a machine that does not serve stays out, and frees the slot", paused, func(s *stage) {
			s.cp.VM.APIServerDown = true
			s.Sicken(s.cp)
			s.blocked(s.cp, teardown.Restore, teardown.ReasonNotServing)
			assert.Empty(s.t, s.Leases())
			s.do("its API server is back", func() { s.cp.VM.APIServerDown = false })
			s.intact(s.cp)
			s.saw("its API server is back", "decom attaches")
		}},
		{"a machine whose member cannot be reached stays out", paused, func(s *stage) {
			s.Sicken(s.cp)
			s.until("has booted")
			s.do("its member is out of reach", func() { s.cp.Member.Hidden = true })
			s.blocked(s.cp, teardown.Restore, teardown.ReasonNotServing)
			s.never("decom attaches")
		}},
		{"an attach that is not permitted is left to the provider in time", paused, func(s *stage) {
			s.Break(steptest.Attach, teardown.ReasonCloudDenied)
			s.Sicken(s.cp)
			s.intact(s.cp)
			s.ended(s.cp, teardown.Restore, teardown.Skipped)
			s.saw("decom unpauses", "provider puts vm-cp-1 back")
		}},
		{"a relapse under a standing request gets a run of its own", paused, func(s *stage) {
			s.worker.VM.Hung = true
			s.Request(s.worker)
			s.until("has booted")
			s.do("the health check passes", func() { s.worker.Health.CheckFailed = false })
			s.until("to withdraw its request")
			assert.Equal(s.t, machines.Cured, s.worker.Remediation.Phase)
			s.do("it fails again", func() { s.worker.VM.Hung, s.worker.Health.CheckFailed = true, true })
			s.removed(s.worker)
			s.saw("has failed again")
			s.times(1, "decom restarts")
		}},
		{"a terminated remediation detaches nothing until it has the slot again", five, func(s *stage) {
			s.Sicken(s.cp)
			s.until("assess done")
			s.Sleep(steptest.Starter)
			s.Terminate(s.cp)
			s.StartByHand(s.cp2, teardown.Deletion)
			unblock := s.block(s.cp2)
			s.Wake(steptest.Starter)
			s.blocked(s.cp, teardown.Assess, teardown.ReasonSlot)
			s.never("detaches vm-cp-1")
			unblock()
			s.removed(s.cp2)
			s.intact(s.cp)
		}},
		{"a terminated remediation goes on with its choice", paused, func(s *stage) {
			s.Sicken(s.cp)
			s.until("a new boot ID")
			s.Terminate(s.cp)
			s.intact(s.cp)
			s.saw("the choice made earlier")
			s.times(1, "decom restarts")
		}},
	})
}
