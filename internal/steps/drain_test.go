package steps_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

func TestDrain(t *testing.T) {
	play(t, []scenario{
		{"a budget blocks the drain, and delays no other machine", paused, func(s *stage) {
			unblock := s.block(s.worker)
			s.Delete(s.Machine("worker-2"))
			s.removed(s.Machine("worker-2"))
			unblock()
			s.removed(s.worker)
		}},
		{"a budget holds on a silent Node whose VM runs, even with the policy to force", paused, func(s *stage) {
			s.Policy.ForceDrainWhenOff, s.Policy.MaxReboots = true, 0
			s.pod(s.worker, "db").Protected = true
			s.Hang(s.worker)
			s.blocked(s.worker, teardown.Drain, teardown.ReasonEviction)
			s.never("against its budget")
		}},
		{"a budget holds on a VM that is off, without the policy to force", paused, func(s *stage) {
			s.PowerOff(s.worker)
			s.block(s.worker)
			s.never("against its budget")
		}},
		{"a budget is overridden by policy on a VM that is off", paused, func(s *stage) {
			s.Policy.ForceDrainWhenOff, s.Policy.MaxReboots = true, 0
			s.pod(s.worker, "db").Protected = true
			s.PowerOff(s.worker)
			s.Watch(s.worker)
			s.removed(s.worker)
			s.saw("against its budget")
		}},
		{"a Machine that never got a Node is not drained", paused, func(s *stage) {
			s.DeleteNode(s.worker)
			s.worker.NodeName = ""
			s.Delete(s.worker)
			s.removed(s.worker)
			s.ended(s.worker, teardown.Drain, teardown.Skipped)
		}},
		{"nothing is destroyed for a Machine with no Node and no provider ID", paused, func(s *stage) {
			s.DeleteNode(s.worker)
			s.worker.NodeName, s.worker.ProviderID, s.worker.Infra.InstanceID = "", "", ""
			s.Delete(s.worker)
			s.ended(s.worker, teardown.DestroyVM, teardown.Skipped)
			s.never("destroys", "cordons")
		}},
		{"a Node that is gone needs no drain", paused, func(s *stage) {
			s.DeleteNode(s.worker)
			s.Delete(s.worker)
			s.removed(s.worker)
			s.ended(s.worker, teardown.Drain, teardown.Skipped)
		}},
		{"after a drain's timeouts the machine's own disk goes, and a PersistentVolume's stays", paused, func(s *stage) {
			s.worker.Drain.PodsTimeout, s.worker.Drain.VolumesTimeout = time.Minute, time.Minute
			s.pod(s.worker, "db").Protected = true
			own, volume := s.disk(s.worker, steptest.Disk{ID: "data"}), s.disk(s.worker, steptest.Disk{ID: "pv", Persistent: true})
			s.Delete(s.worker)
			s.removed(s.worker)
			assert.True(s.t, own.Gone)
			assert.False(s.t, volume.Gone)
		}},
		{"a drain's timeout runs while the workload API is down, and outlasts a crash", paused, func(s *stage) {
			s.worker.Drain.PodsTimeout, s.worker.Drain.SkipVolumes = time.Minute, true
			s.Outage(steptest.WorkloadAPI)
			s.Delete(s.worker)
			s.RunFor(50 * time.Second)
			s.Crash()
			s.until("gave up on the remaining Pods")
			assert.Less(s.t, time.Since(s.worker.DeletedAt), 100*time.Second)
		}},
		{"only a volume that never detaches blocks", paused, func(s *stage) {
			s.pod(s.worker, "db")
			s.disk(s.worker, steptest.Disk{ID: "pv-1", Persistent: true})
			stuck := s.disk(s.worker, steptest.Disk{ID: "pv-2", Persistent: true, Stuck: true})
			s.Delete(s.worker)
			s.blocked(s.worker, teardown.Drain, teardown.ReasonVolumes)
			s.saw("blocked (Volumes): Node worker-1 still has volume pv-2 attached")
			s.do("the driver recovers", func() { stuck.Stuck = false })
			s.removed(s.worker)
		}},
		{"a Machine that excludes its Pods is not cordoned", paused, func(s *stage) {
			s.worker.Drain.SkipPods = true
			s.pod(s.worker, "db").Protected = true
			s.Delete(s.worker)
			s.removed(s.worker)
			s.never("cordons", "evicts")
		}},
		{"another party's pre-drain hook comes before any eviction", paused, func(s *stage) {
			s.worker.Holds.OthersDrain = []string{"storage"}
			s.pod(s.worker, "web")
			s.Delete(s.worker)
			s.blocked(s.worker, teardown.Drain, teardown.ReasonForeignHook)
			s.do("the hook goes", func() { s.worker.Holds.OthersDrain = nil })
			s.removed(s.worker)
			s.saw("the hook goes", "decom cordons")
		}},
		{"without decom's hooks the drain is left to Cluster API", paused, func(s *stage) {
			s.Unhook(s.worker)
			s.pod(s.worker, "web")
			s.Delete(s.worker)
			s.removed(s.worker)
			s.ended(s.worker, teardown.Drain, teardown.Skipped)
			s.saw("machine-ctl evicts")
		}},
		{"a drain that ended just before a crash is not repeated", paused, func(s *stage) {
			s.pod(s.worker, "web")
			s.Delete(s.worker)
			s.until("releases its pre-drain hook")
			s.Crash()
			s.removed(s.worker)
			s.ended(s.worker, teardown.Drain, teardown.Done)
			s.times(1, "evicts")
		}},
		{"a Node that changes between the reading and the cordon is read again", paused, func(s *stage) {
			s.pod(s.worker, "web")
			s.Delete(s.worker)
			s.untilCall(steptest.PatchNode)
			s.Register(s.worker, s.worker.ProviderID)
			s.removed(s.worker)
			s.saw("registers again", "decom cordons", "decom evicts")
		}},
	})
}
