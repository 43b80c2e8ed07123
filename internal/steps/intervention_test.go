package steps_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

func TestInterventions(t *testing.T) {
	play(t, []scenario{
		{"a skipped drain ends the Pods with the VM", paused, func(s *stage) {
			s.block(s.worker)
			s.intervene(s.worker, teardown.ActionSkip)
			s.removed(s.worker)
			s.ended(s.worker, teardown.Drain, teardown.Skipped)
			s.saw("excludes worker-1")
		}},
		{"a drain is not skipped past another party's hook", paused, func(s *stage) {
			s.worker.Holds.OthersDrain = []string{"storage"}
			s.Delete(s.worker)
			s.Run()
			s.refused(s.worker, teardown.ActionSkip, "pre-drain hook storage")
			s.never("releases")
		}},
		{"a skipped detach leaves the machine in its balancer", paused, func(s *stage) {
			s.Break(steptest.Detach, teardown.ReasonCloudDenied)
			s.Delete(s.cp)
			s.Run()
			s.intervene(s.cp, teardown.ActionSkip)
			s.removed(s.cp)
			s.ended(s.cp, teardown.DetachLB, teardown.LeftOver, "lb/vm-cp-1")
		}},
		{"the detach of the last backend is not skipped", paused, func(s *stage) {
			s.cp2.VM.APIServerDown, s.cp3.VM.APIServerDown = true, true
			s.Delete(s.cp)
			s.Run()
			s.refused(s.cp, teardown.ActionSkip, "the last backend must stay")
		}},
		{"a skipped detach does not let the last backend go later", paused, func(s *stage) {
			s.Break(steptest.Detach, teardown.ReasonCloudDenied)
			s.Delete(s.cp)
			s.Run()
			s.intervene(s.cp, teardown.ActionSkip)
			s.until("drain done")
			s.do("the other API servers fail", func() { s.cp2.VM.APIServerDown, s.cp3.VM.APIServerDown = true, true })
			s.blocked(s.cp, teardown.LeaveEtcd, teardown.ReasonLastBackend)
		}},
		{"a skipped destroy leaves the VM to the provider", paused, func(s *stage) {
			s.Break(steptest.Destroy, teardown.ReasonCloudRefused)
			s.Delete(s.cp)
			s.blocked(s.cp, teardown.DestroyVM, teardown.ReasonCloudRefused)
			s.intervene(s.cp, teardown.ActionSkip)
			s.removed(s.cp)
			s.ended(s.cp, teardown.DestroyVM, teardown.LeftOver, "vm-cp-1")
			s.saw("provider destroys")
		}},
		{"after a skipped destroy no NIC is listed that has gone with its VM", awsLike, func(s *stage) {
			s.worker.VM.NICs[0].Outlives = false
			s.Delete(s.worker)
			s.until("leave-etcd")
			s.Break(steptest.Connect, teardown.ReasonCloudUnavailable)
			s.blocked(s.worker, teardown.DestroyVM, teardown.ReasonCloudUnavailable)
			s.intervene(s.worker, teardown.ActionSkip)
			s.until("whether the VM is gone")
			s.Mend(steptest.Connect)
			s.ended(s.worker, teardown.DeleteNICs, teardown.Done)
		}},
		{"a destroy is not skipped while the provider would take a PersistentVolume's disk", paused, func(s *stage) {
			s.worker.Drain.SkipVolumes = true
			s.disk(s.worker, steptest.Disk{ID: "pv", Persistent: true, Stuck: true})
			s.Break(steptest.Destroy, teardown.ReasonCloudRefused)
			s.Delete(s.worker)
			s.Run()
			s.refused(s.worker, teardown.ActionSkip, "disk pv")
			s.never("unpauses")
		}},
		{"a destroy is not skipped while etcd cannot confirm that the member has left", paused, func(s *stage) {
			s.Delete(s.cp)
			s.until("leave-etcd done")
			s.Outage(steptest.EtcdAPI)
			s.blocked(s.cp, teardown.DestroyVM, teardown.ReasonEtcdUnreachable)
			s.refused(s.cp, teardown.ActionSkip, "not due")
		}},
		{"skipped NICs are listed", awsLike, func(s *stage) {
			s.Break(steptest.DeleteNICs, teardown.ReasonCloudDenied)
			s.Delete(s.worker)
			s.Run()
			s.intervene(s.worker, teardown.ActionSkip)
			s.ended(s.worker, teardown.DeleteNICs, teardown.LeftOver, "nic-worker-1")
		}},
		{"a skipped prune lists the member, and frees the slot", paused, func(s *stage) {
			s.Delete(s.cp)
			s.until("destroy-vm done")
			s.Outage(steptest.EtcdAPI)
			s.blocked(s.cp, teardown.PruneEtcd, teardown.ReasonEtcdUnreachable)
			s.intervene(s.cp, teardown.ActionSkip)
			s.ended(s.cp, teardown.PruneEtcd, teardown.LeftOver, "m-cp-1")
			assert.Empty(s.t, s.Leases())
		}},
		{"a skipped reboot goes on to the hand-over", paused, func(s *stage) {
			s.worker.VM.Cure = steptest.NoBoot
			s.Hang(s.worker)
			s.until("a new boot ID")
			s.intervene(s.worker, teardown.ActionSkip)
			s.removed(s.worker)
			s.times(1, "decom restarts")
		}},
		{"a control plane's reboot is not skipped while it is under way", paused, func(s *stage) {
			s.Sicken(s.cp)
			s.until("a new boot ID")
			s.refused(s.cp, teardown.ActionSkip, "a reboot has been sent")
			s.intact(s.cp)
		}},
		{"a skipped restore leaves the balancer to the provider", paused, func(s *stage) {
			s.cp.VM.APIServerDown = true
			s.Sicken(s.cp)
			s.blocked(s.cp, teardown.Restore, teardown.ReasonNotServing)
			s.intervene(s.cp, teardown.ActionSkip)
			s.intact(s.cp)
			s.never("decom attaches")
		}},
		{"a reboot waits for approval with no Lease", paused, func(s *stage) {
			s.Policy.RequireApproval = true
			s.Sicken(s.cp)
			s.blocked(s.cp, teardown.Assess, teardown.ReasonApproval)
			assert.Empty(s.t, s.Leases())
			s.intervene(s.cp, teardown.ActionApprove)
			s.intact(s.cp)
			s.saw("decom approve", "decom restarts")
		}},
		{"a replacement waits for approval", paused, func(s *stage) {
			s.Policy.RequireApproval, s.Policy.MaxReboots = true, 0
			s.Hang(s.worker)
			s.blocked(s.worker, teardown.Assess, teardown.ReasonApproval)
			s.intervene(s.worker, teardown.ActionApprove)
			s.removed(s.worker)
			s.saw("decom approve", "asks the owner")
		}},
		{"an approval that nothing demands is refused", paused, func(s *stage) {
			s.Hang(s.worker)
			s.until("a new boot ID")
			s.refused(s.worker, teardown.ActionApprove, "demands no approval")
			s.intact(s.worker)
		}},
		{"a retry keeps what the step has counted", paused, func(s *stage) {
			s.pod(s.worker, "web")
			unblock := s.block(s.worker)
			s.intervene(s.worker, teardown.ActionRetry)
			unblock()
			s.removed(s.worker)
			s.saw("evicted 2 Pods")
		}},
		{"a paused worker does nothing until it is resumed", paused, func(s *stage) {
			unblock := s.block(s.worker)
			s.intervene(s.worker, teardown.ActionPause)
			unblock()
			s.blocked(s.worker, teardown.Drain, teardown.ReasonPaused)
			s.intervene(s.worker, teardown.ActionResume)
			s.removed(s.worker)
			s.saw("decom resume", "evicts")
		}},
		{"a paused control plane lets a later one pass, and then asks for its turn again", five, func(s *stage) {
			unblock := s.block(s.cp)
			s.Delete(s.cp2)
			s.blocked(s.cp2, teardown.MarkDeleting, teardown.ReasonSlot)
			s.intervene(s.cp, teardown.ActionPause)
			s.removed(s.cp2)
			unblock()
			s.intervene(s.cp, teardown.ActionResume)
			s.removed(s.cp)
			s.times(2, "takes Lease decom-slot-demo for cp-1")
		}},
		{"a pause keeps the slot while the owner may still remove the member", kubeadm, func(s *stage) {
			s.Sleep(steptest.ControlPlaneController)
			s.Delete(s.cp)
			s.until("to remove etcd member")
			s.intervene(s.cp, teardown.ActionPause)
			s.blocked(s.cp, teardown.LeaveEtcd, teardown.ReasonPaused)
			assert.NotEmpty(s.t, s.Leases())
			s.Wake(steptest.ControlPlaneController)
			s.Run()
			assert.Empty(s.t, s.Leases())
			s.intervene(s.cp, teardown.ActionResume)
			s.removed(s.cp)
		}},
		{"a pause keeps the slot while a reboot is under way", paused, func(s *stage) {
			s.Sicken(s.cp)
			s.until("a new boot ID")
			s.intervene(s.cp, teardown.ActionPause)
			s.until("has booted")
			assert.Len(s.t, s.Leases(), 2)
			s.Run()
			assert.Empty(s.t, s.Leases())
			s.intervene(s.cp, teardown.ActionResume)
			s.intact(s.cp)
		}},
		{"a remediation that is paused before its reboot asks for its turn again", paused, func(s *stage) {
			s.Sicken(s.cp)
			s.until("job that detaches")
			s.intervene(s.cp, teardown.ActionPause)
			s.blocked(s.cp, teardown.DetachLB, teardown.ReasonPaused)
			assert.Empty(s.t, s.Leases())
			s.intervene(s.cp, teardown.ActionResume)
			s.intact(s.cp)
			s.times(2, "takes Lease decom-slot")
		}},
		{"a release stops the run, and leaves the deletion to Cluster API", paused, func(s *stage) {
			unblock := s.block(s.cp)
			s.Release(s.cp)
			s.stopped(s.cp, "released")
			unblock()
			s.Run()
			s.saw("machine-ctl evicts", "provider destroys")
			s.never("decom destroys", "decom removes")
		}},
	})
}
