package steps_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

func TestDeletion(t *testing.T) {
	play(t, []scenario{
		{"a worker is drained in waves and then destroyed", paused, func(s *stage) {
			s.pod(s.worker, "web")
			s.pod(s.worker, "proxy").Wave = 1
			s.Delete(s.worker)
			s.removed(s.worker)
			s.saw("decom cordons", "evicts Pod web", "ends Pod web", "evicts Pod proxy", "decom destroys vm-worker-1")
		}},
		{"a control plane leaves the balancer, is drained, leaves etcd and is destroyed", paused, func(s *stage) {
			s.pod(s.cp, "dns")
			s.Delete(s.cp)
			s.removed(s.cp)
			s.saw("takes Lease", "drops vm-cp-1 from lb", "evicts Pod dns", "decom removes etcd member m-cp-1", "releases its pre-terminate hook", "decom destroys", "frees Lease")
		}},
		{"a provider that goes first destroys the VM, and decom deletes its NICs", awsLike, func(s *stage) {
			s.Delete(s.cp)
			s.removed(s.cp)
			s.saw("finish the machine's connections", "decom removes etcd member", "provider destroys", "decom deletes nic-cp-1")
		}},
		{"a pause that only holds the detach is lifted before the VM goes", cluster(steptest.PauseToDetach), func(s *stage) {
			s.Delete(s.cp)
			s.removed(s.cp)
			s.saw("decom pauses", "decom detaches", "decom removes etcd member", "decom unpauses", "provider destroys")
		}},
		{"a rented server is left to its provider however long that takes", cluster(steptest.ProviderDestroys), func(s *stage) {
			s.Sleep(steptest.ProviderController)
			s.Delete(s.cp)
			s.Run()
			s.Wake(steptest.ProviderController)
			s.removed(s.cp)
			s.never("decom destroys")
			s.saw("stays rented")
		}},
		{"a provider that does not act gets its grace, and then decom destroys", awsLike, func(s *stage) {
			s.Sleep(steptest.ProviderController)
			s.Delete(s.worker)
			s.until("decom destroys")
			assert.GreaterOrEqual(s.t, time.Since(s.worker.Infra.DeletedAt), 5*time.Minute)
			s.Wake(steptest.ProviderController)
			s.removed(s.worker)
		}},
		{"without an adapter the VM is left to the provider", cluster(steptest.NoAdapter), func(s *stage) {
			s.Delete(s.cp)
			s.removed(s.cp)
			s.ended(s.cp, teardown.DestroyVM, teardown.Skipped)
			s.saw("decom removes etcd member", "provider destroys")
		}},
		{"a VM that its provider forgets is destroyed while the Machine lasts", awsLike, func(s *stage) {
			s.worker.VM.Forgotten = true
			s.Delete(s.worker)
			s.removed(s.worker)
			s.saw("lets InfraMachine worker-1 go", "decom destroys")
		}},
		{"a forgotten VM is destroyed after its Machine on the cloud's proof", awsLike, func(s *stage) {
			s.worker.VM.Forgotten = true
			s.Delete(s.worker)
			s.until("deletes InfraMachine")
			s.Outage(steptest.CloudAPI)
			s.Run()
			s.Mend(steptest.CloudAPI)
			s.removed(s.worker)
			s.saw("removes Machine worker-1", "decom destroys")
		}},
		{"a forgotten server that decom may not destroy is left over", cluster(steptest.ProviderDestroys), func(s *stage) {
			s.worker.VM.Forgotten = true
			s.Delete(s.worker)
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, "vm-worker-1")
			s.ended(s.worker, teardown.DeleteNICs, teardown.LeftOver, "nic-worker-1")
		}},
		{"a VM that is not expunged is left over with its NICs", paused, func(s *stage) {
			s.Cloud.NoExpunge = true
			s.Delete(s.worker)
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, "vm-worker-1")
			s.ended(s.worker, teardown.DeleteNICs, teardown.LeftOver, "nic-worker-1")
		}},
		{"a VM that was destroyed by hand is not decom's work", paused, func(s *stage) {
			s.Vanish(s.worker)
			s.Delete(s.worker)
			s.removed(s.worker)
			assert.Equal(s.t, teardown.Native, s.RunOf(s.worker).Outcome(teardown.DestroyVM).Actor)
		}},
		{"a disk of the machine's own that outlives the VM is deleted", paused, func(s *stage) {
			disk := s.disk(s.worker, steptest.Disk{ID: "data", Outlives: true})
			s.Delete(s.worker)
			s.removed(s.worker)
			assert.True(s.t, disk.Gone)
		}},
		{"a disk that decom cannot delete is left over", awsLike, func(s *stage) {
			s.disk(s.worker, steptest.Disk{ID: "data", Outlives: true})
			s.Delete(s.worker)
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, "data")
		}},
		{"a NIC that decom cannot delete is left over", cluster(steptest.PauseToDetach), func(s *stage) {
			s.worker.VM.NICs[0].Outlives = true
			s.Delete(s.worker)
			s.ended(s.worker, teardown.DeleteNICs, teardown.LeftOver, "nic-worker-1")
		}},
		{"the NIC of a VM that is already gone is still deleted", awsLike, func(s *stage) {
			s.Vanish(s.worker)
			s.Delete(s.worker)
			s.removed(s.worker)
			s.saw("decom deletes nic-worker-1")
		}},
		{"a refused NIC deletion blocks until it is allowed", awsLike, func(s *stage) {
			s.Break(steptest.DeleteNICs, teardown.ReasonCloudDenied)
			s.Delete(s.worker)
			s.blocked(s.worker, teardown.DeleteNICs, teardown.ReasonCloudDenied)
			s.Mend(steptest.DeleteNICs)
			s.ended(s.worker, teardown.DeleteNICs, teardown.Done)
		}},
		{"a destroy is not sent again after a crash", paused, func(s *stage) {
			s.worker.VM.Slow = true
			s.Delete(s.worker)
			s.until("to be destroyed")
			s.Crash()
			s.RunFor(time.Minute)
			s.do("the cloud gets on with it", func() { s.worker.VM.Slow = false })
			s.removed(s.worker)
			s.times(1, "destroys vm-worker-1")
		}},
		{"a destroy whose reply is lost is seen through", paused, func(s *stage) {
			s.worker.VM.Slow = true
			s.LoseReply(steptest.Destroy)
			s.Delete(s.worker)
			s.until("to be destroyed")
			s.do("the cloud gets on with it", func() { s.worker.VM.Slow = false })
			s.removed(s.worker)
			s.times(1, "destroys vm-worker-1")
		}},
		{"a cloud that does not answer is never taken for a VM that is gone", paused, func(s *stage) {
			s.Delete(s.worker)
			s.until("deletes InfraMachine")
			s.Outage(steptest.CloudAPI)
			s.blocked(s.worker, teardown.DestroyVM, teardown.ReasonCloudUnavailable)
			assert.True(s.t, s.worker.Infra.PausedByDecom)
			assert.Contains(s.t, s.worker.Status, "blocked at destroy-vm")
			assert.NotEmpty(s.t, s.worker.Events)
			s.Mend(steptest.CloudAPI)
			s.removed(s.worker)
		}},
		{"an empty list from the wrong scope proves nothing", awsLike, func(s *stage) {
			s.Cloud.WrongScope = true
			s.Delete(s.worker)
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, "vm-worker-1")
			s.ended(s.worker, teardown.DeleteNICs, teardown.Skipped)
		}},
		{"credentials that cannot be read block the first step", paused, func(s *stage) {
			s.Break(steptest.Connect, teardown.ReasonBadInput)
			s.Delete(s.worker)
			s.blocked(s.worker, teardown.MarkDeleting, teardown.ReasonBadInput)
			s.never("decom cordons", "decom pauses")
		}},
		{"a management cluster that does not answer is not a Machine that is gone", paused, func(s *stage) {
			unblock := s.block(s.worker)
			s.Outage(steptest.ManagementAPI)
			unblock()
			s.blocked(s.worker, teardown.Drain, teardown.ReasonManagementAPI)
			s.Mend(steptest.ManagementAPI)
			s.removed(s.worker)
		}},
		{"another party's pre-terminate hook keeps the VM", paused, func(s *stage) {
			s.cp.Holds.OthersTerminate = []string{"backup"}
			s.Delete(s.cp)
			s.blocked(s.cp, teardown.DestroyVM, teardown.ReasonForeignHook)
			s.do("the hook goes", func() { s.cp.Holds.OthersTerminate = nil })
			s.removed(s.cp)
			s.saw("the hook goes", "decom destroys")
		}},
		{"a Machine that a finalizer keeps is served once, and holds up no other", five, func(s *stage) {
			s.cp.ForeignFinalizer = true
			s.Delete(s.cp)
			s.Run()
			s.Delete(s.cp2)
			s.removed(s.cp2)
			s.times(1, "run for the deletion of cp-1")
			s.saw("deletion of cp-1 as served")
		}},
		{"the deletion of a whole cluster waits for no guard", kubeadm, func(s *stage) {
			s.pod(s.worker, "db").Protected = true
			s.DeleteCluster()
			s.Run()
			s.never("decom removes etcd member", "decom detaches", "decom cordons", "is blocked")
			assert.False(s.t, s.cp.VM.Exists() || s.worker.VM.Exists())
		}},
		{"a run gives up on a cloud whose credentials went with the Cluster", awsLike, func(s *stage) {
			s.Delete(s.worker)
			s.until("deletes InfraMachine")
			s.Break(steptest.Connect, teardown.ReasonBadInput)
			s.until("removes Machine")
			s.do("the Cluster goes", func() { s.Cluster.Gone = true })
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, "vm-worker-1")
		}},
		{"NICs are not verified once the Cluster has taken its credentials along", awsLike, func(s *stage) {
			s.Delete(s.worker)
			s.until("destroy-vm done")
			s.do("the Cluster is deleted", func() { s.Cluster.Deleting = true })
			s.Break(steptest.Connect, teardown.ReasonBadInput)
			s.ended(s.worker, teardown.DeleteNICs, teardown.Skipped)
		}},
		{"a Machine that is gone before its run begins is left alone", paused, func(s *stage) {
			s.Delete(s.worker)
			s.until("starts a run")
			s.Strip(s.worker)
			s.stopped(s.worker, "was gone")
			s.never("decom destroys")
		}},
		{"a deleted InfraMachine is detached at once, and its Machine's deletion finishes the job", paused, func(s *stage) {
			s.Sleep(steptest.ProviderController)
			s.DeleteInfra(s.cp)
			s.until("detach-lb done")
			s.Wake(steptest.ProviderController)
			s.ended(s.cp, teardown.LeaveEtcd, teardown.Skipped)
			assert.False(s.t, s.cp.Member.Removed)
			s.Delete(s.cp)
			s.removed(s.cp)
			s.never("decom pauses", "decom destroys")
		}},
		{"a worker's deleted InfraMachine is served once", awsLike, func(s *stage) {
			s.DeleteInfra(s.worker)
			s.ended(s.worker, teardown.DeleteNICs, teardown.Done)
			s.times(1, "starts a run")
			s.never("releases", "cordons")
		}},
		{"a Machine's deletion ends the run for its InfraMachine", paused, func(s *stage) {
			s.Sleep(steptest.ProviderController)
			s.DeleteInfra(s.worker)
			s.until("to be destroyed")
			s.Delete(s.worker)
			s.Wake(steptest.ProviderController)
			s.removed(s.worker)
			s.saw("gets a run of its own")
		}},
	})
}
