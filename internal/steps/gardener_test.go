package steps_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

func TestGardener(t *testing.T) {
	play(t, []scenario{
		{"on Gardener decom follows the controller, and releases its finalizer last", gardener, func(s *stage) {
			s.pod(s.worker, "web")
			s.Delete(s.worker)
			s.removed(s.worker)
			s.saw("machine-ctl evicts", "machine-ctl destroys", "delete-nics done (native)", "releases its finalizer")
			s.never("decom cordons")
		}},
		{"on Gardener a NIC is deleted after its slow server, and a user's stays", gardener, func(s *stage) {
			users := &steptest.NIC{ID: "nic-of-user", Users: true}
			s.worker.VM.NICs[0].Outlives, s.worker.VM.Slow = true, true
			s.worker.VM.NICs = append(s.worker.VM.NICs, users)
			s.Delete(s.worker)
			s.RunFor(time.Minute)
			s.do("the cloud gets on with it", func() { s.worker.VM.Slow = false })
			s.removed(s.worker)
			s.saw("shows vm-worker-1 as gone", "decom deletes nic-worker-1")
			assert.False(s.t, users.Gone)
		}},
		{"on Gardener a VM that the controller missed is found and destroyed", gardener, func(s *stage) {
			s.worker.ProviderID, s.worker.VM.Forgotten = "", true
			s.Delete(s.worker)
			s.removed(s.worker)
			s.saw("takes the VM of worker-1 for gone", "decom destroys")
		}},
		{"on Gardener a missed VM that another Machine has is not destroyed", gardener, func(s *stage) {
			other := s.Machine("worker-2")
			s.worker.VM.Forgotten, other.ProviderID = true, s.worker.ProviderID
			s.Delete(s.worker)
			s.blocked(s.worker, teardown.DestroyVM, teardown.ReasonIdentity)
			s.never("destroys")
		}},
		{"on Gardener a Machine that never had a VM ends", gardener, func(s *stage) {
			s.worker.ProviderID = ""
			s.Vanish(s.worker)
			s.Delete(s.worker)
			s.removed(s.worker)
			s.saw("the cloud has no VM for the Machine")
		}},
		{"on Gardener a boot volume that remains is left over", gardener, func(s *stage) {
			s.disk(s.worker, steptest.Disk{ID: "boot", Outlives: true})
			s.Delete(s.worker)
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, "boot")
		}},
		{"on Gardener a drain that fails is shown", gardener, func(s *stage) {
			unblock := s.block(s.worker)
			unblock()
			s.removed(s.worker)
		}},
		{"on Gardener a controller that cannot delete the VM is shown", gardener, func(s *stage) {
			s.Cloud.Unsupported = true
			s.Delete(s.worker)
			s.blocked(s.worker, teardown.DestroyVM, teardown.ReasonStalled)
			s.saw("cannot delete a VM with this provider ID")
			s.never("destroys")
		}},
		{"on Gardener a move leaves the cloud alone", gardener, func(s *stage) {
			s.Sleep(steptest.MachineController)
			s.Delete(s.worker)
			s.blocked(s.worker, teardown.MarkDeleting, teardown.ReasonStalled)
			s.StripController(s.worker)
			s.stopped(s.worker, "leaves the cloud alone")
			assert.True(s.t, s.worker.Gone && s.worker.VM.Exists())
		}},
		{"on Gardener a cloud that is down at first holds nothing up", gardener, func(s *stage) {
			s.worker.VM.NICs[0].Outlives = true
			s.Outage(steptest.CloudAPI)
			unblock := s.block(s.worker)
			s.Mend(steptest.CloudAPI)
			s.Run()
			unblock()
			s.removed(s.worker)
			s.saw("not recorded yet", "decom deletes nic-worker-1")
		}},
		{"on Gardener a clean-up that fails does not keep the namespace", gardener, func(s *stage) {
			s.worker.VM.NICs[0].Outlives, s.Cluster.Deleting = true, true
			s.Break(steptest.DeleteNICs, teardown.ReasonCloudDenied)
			s.Delete(s.worker)
			s.removed(s.worker)
			s.ended(s.worker, teardown.DeleteNICs, teardown.LeftOver, "nic-worker-1")
		}},
		{"on Gardener a cloud that stays down is given up after a day", gardener, func(s *stage) {
			s.Delete(s.worker)
			s.until("drain done")
			s.Outage(steptest.CloudAPI)
			s.blocked(s.worker, teardown.DestroyVM, teardown.ReasonCloudUnavailable)
			s.RunFor(25 * time.Hour)
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, "vm-worker-1")
		}},
		{"on Gardener the clean-up outlasts a Machine without decom's finalizer", gardener, func(s *stage) {
			s.outliveMachine()
			s.ended(s.worker, teardown.DeleteNICs, teardown.Done)
			assert.True(s.t, s.worker.VM.NICs[0].Gone)
		}},
		{"on Gardener a run with no authority only reports once its Machine is gone", gardener, func(s *stage) {
			s.NoSystemNamespace = true
			s.outliveMachine()
			s.ended(s.worker, teardown.DeleteNICs, teardown.LeftOver, "nic-worker-1")
		}},
		{"on Gardener a VM that outlives its Machine is left over", gardener, func(s *stage) {
			s.worker.Holds.Finalizer, s.worker.VM.Forgotten = false, true
			s.Delete(s.worker)
			s.until("drain done")
			s.Outage(steptest.CloudAPI)
			s.RunFor(time.Minute)
			s.Mend(steptest.CloudAPI)
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, "vm-worker-1")
			s.never("destroys")
		}},
		{"on Gardener a VM whose Machine is removed by force is only reported", gardener, func(s *stage) {
			s.block(s.worker)
			s.Strip(s.worker)
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, s.worker.VM.ID)
			s.never("destroys")
		}},
		{"on Gardener a release stops the run although the Machine has gone", gardener, func(s *stage) {
			s.block(s.worker)
			s.Release(s.worker)
			s.Strip(s.worker)
			s.stopped(s.worker, "finalizer was taken off")
		}},
		{"on Gardener a Machine that another finalizer keeps is served once", gardener, func(s *stage) {
			s.worker.ForeignFinalizer = true
			s.Delete(s.worker)
			s.Run()
			s.times(1, "starts a run")
			s.saw("as served")
		}},
		{"on Gardener an empty list from the wrong scope proves nothing", gardener, func(s *stage) {
			s.Cloud.WrongScope = true
			s.Delete(s.worker)
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, "vm-worker-1")
			s.ended(s.worker, teardown.DeleteNICs, teardown.Skipped)
		}},
	})
}

// outliveMachine deletes a Machine that lacks decom's finalizer, and lets it go before the run can see to its NIC.
func (s *stage) outliveMachine() {
	s.worker.VM.NICs[0].Outlives = true
	s.Sleep(steptest.Starter)
	s.worker.Holds.Finalizer = false
	s.Delete(s.worker)
	s.Wake(steptest.Starter)
	s.until("drain done")
	s.Outage(steptest.CloudAPI)
	s.RunFor(time.Minute)
	s.Mend(steptest.CloudAPI)
}
