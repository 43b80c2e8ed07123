package steps_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

func TestOpenShift(t *testing.T) {
	play(t, []scenario{
		{"on OpenShift a worker is drained and terminated by the Machine API", openShift, func(s *stage) {
			s.pod(s.worker, "web")
			s.Delete(s.worker)
			s.removed(s.worker)
			s.saw("releases its pre-drain hook", "machine-ctl evicts", "releases its pre-terminate hook", "machine-ctl destroys", "releases its finalizer")
			s.never("decom cordons")
		}},
		{"on OpenShift a master waits for its replacement", openShift, func(s *stage) {
			s.Delete(s.cp)
			s.removed(s.cp)
			s.saw("promotes m-cp-4", "decom detaches", "etcd-operator releases its hook", "releases its pre-drain hook", "machine-ctl destroys")
			s.never("decom removes etcd member")
		}},
		{"on OpenShift a master without a replacement stays in its balancer", steptest.Config{API: teardown.OpenShift, ControlPlanes: 3, Workers: 1}, func(s *stage) {
			s.Delete(s.cp)
			s.blocked(s.cp, teardown.DetachLB, teardown.ReasonEtcdOperator)
			s.never("detaches", "takes Lease")
			s.Create(true)
			s.removed(s.cp)
		}},
		{"on OpenShift two masters go one at a time", openShift, func(s *stage) {
			s.pod(s.cp, "dns-1")
			s.pod(s.cp2, "dns-2")
			s.Delete(s.cp)
			s.Delete(s.cp2)
			s.removed(s.cp, s.cp2)
			s.saw("destroys vm-cp-1", "cordons Node cp-2")
			s.never("decom removes etcd member")
		}},
		{"on OpenShift a dead master needs no slot", openShift, func(s *stage) {
			s.PowerOff(s.cp)
			s.Delete(s.cp)
			s.removed(s.cp)
			s.never("takes Lease")
		}},
		{"on OpenShift a dead master's drain that waits for another Node's names that Node", openShift, func(s *stage) {
			s.do("cordons Node cp-2", func() { s.cp2.Node.Cordoned = true })
			s.PowerOff(s.cp)
			s.Delete(s.cp)
			s.until("Node cp-2 is cordoned")
			s.blockedNow(s.cp, teardown.Drain, teardown.ReasonSlot)
			s.do("uncordons Node cp-2", func() { s.cp2.Node.Cordoned = false })
			s.removed(s.cp)
		}},
		{"on OpenShift a cordoned Node that has lost its Machine is named too", openShift, func(s *stage) {
			s.cp2.Holds.OthersTerminate = []string{"backup"}
			s.Delete(s.cp2)
			s.blocked(s.cp2, teardown.DestroyVM, teardown.ReasonForeignHook)
			s.Strip(s.cp2)
			s.Delete(s.cp)
			s.blocked(s.cp, teardown.DetachLB, teardown.ReasonSlot)
			s.saw("Node cp-2 is cordoned")
		}},
		{"on OpenShift a rollout holds the member", openShift, func(s *stage) {
			s.Cluster.RollingOut = true
			s.Delete(s.cp)
			s.blocked(s.cp, teardown.Drain, teardown.ReasonEtcdOperator)
			s.do("the rollout ends", func() { s.Cluster.RollingOut = false })
			s.removed(s.cp)
		}},
		{"on OpenShift a skipped drain does not let the VM go before the member", steptest.Config{API: teardown.OpenShift, ControlPlanes: 3, Workers: 1, Replaces: true}, func(s *stage) {
			s.Cluster.RollingOut, s.cp.Drain.SkipPods = true, true
			s.Delete(s.cp)
			s.blocked(s.cp, teardown.LeaveEtcd, teardown.ReasonEtcdOperator)
			s.do("the rollout ends", func() { s.Cluster.RollingOut = false })
			s.removed(s.cp)
		}},
		{"on OpenShift a drain that lasts is blocked, and cannot be skipped", openShift, func(s *stage) {
			unblock := s.block(s.worker)
			s.refused(s.worker, teardown.ActionSkip, "decom only watches")
			unblock()
			s.removed(s.worker)
		}},
		{"on OpenShift other parties' hooks are named", openShift, func(s *stage) {
			s.worker.Holds.OthersDrain, s.worker.Holds.OthersTerminate = []string{"storage"}, []string{"backup"}
			s.Delete(s.worker)
			s.blocked(s.worker, teardown.Drain, teardown.ReasonForeignHook)
			s.do("the first hook goes", func() { s.worker.Holds.OthersDrain = nil })
			s.blocked(s.worker, teardown.DestroyVM, teardown.ReasonForeignHook)
		}},
		{"on OpenShift a termination that does not come is blocked", openShift, func(s *stage) {
			s.Delete(s.worker)
			s.until("is past the drain")
			s.Sleep(steptest.MachineController)
			s.blocked(s.worker, teardown.DestroyVM, teardown.ReasonStalled)
			s.never("destroys")
		}},
		{"on OpenShift a VM that is left running is left over", openShift, func(s *stage) {
			s.worker.VM.Forgotten = true
			s.Delete(s.worker)
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, "vm-worker-1")
		}},
		{"on OpenShift a target that outlives its VM is detached", openShift, func(s *stage) {
			s.Delete(s.cp)
			s.until("leave-etcd done")
			s.Reattach(s.cp)
			s.Vanish(s.cp)
			s.removed(s.cp)
			assert.Empty(s.t, s.cp.VM.In)
		}},
		{"on OpenShift NICs that may not be deleted are left over", openShift, func(s *stage) {
			s.worker.VM.NICs[0].Outlives = true
			s.Break(steptest.DeleteNICs, teardown.ReasonCloudDenied)
			s.Delete(s.worker)
			s.ended(s.worker, teardown.DeleteNICs, teardown.LeftOver, "nic-worker-1")
		}},
		{"on OpenShift a member that outlives the holds is left over", steptest.Config{API: teardown.OpenShift, ControlPlanes: 3, Workers: 1}, func(s *stage) {
			s.Delete(s.cp)
			s.Run()
			s.StripController(s.cp)
			s.Vanish(s.cp)
			s.Sleep(steptest.EtcdOperator)
			s.cp.Drain.SkipPods = true
			s.ended(s.cp, teardown.PruneEtcd, teardown.LeftOver, "m-cp-1")
			s.never("decom removes etcd member")
		}},
		{"on OpenShift the hook of an idle etcd operator is not called foreign", steptest.Config{API: teardown.OpenShift, ControlPlanes: 3, Workers: 1}, func(s *stage) {
			s.PowerOff(s.cp)
			s.Delete(s.cp)
			s.until("etcd-operator removes etcd member")
			s.Delete(s.cp2)
			s.Delete(s.cp3)
			s.blocked(s.cp, teardown.Drain, teardown.ReasonEtcdOperator)
			s.saw("keeps its preDrain hook")
		}},
		{"on OpenShift an etcd that cannot be asked blocks before any detach", openShift, func(s *stage) {
			s.Outage(steptest.EtcdAPI)
			s.Delete(s.cp)
			s.RunFor(time.Minute)
			s.blockedNow(s.cp, teardown.MarkDeleting, teardown.ReasonEtcdUnreachable)
			s.never("detaches")
			s.Mend(steptest.EtcdAPI)
			s.removed(s.cp)
		}},
		{"on OpenShift a Machine that is gone before its run is left alone", openShift, func(s *stage) {
			s.Delete(s.worker)
			s.until("starts a run")
			s.Strip(s.worker)
			s.stopped(s.worker, "was gone")
		}},
		{"on OpenShift an empty list from the wrong scope proves nothing", openShift, func(s *stage) {
			s.Cloud.WrongScope = true
			s.Delete(s.worker)
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, "vm-worker-1")
		}},
	})
}
