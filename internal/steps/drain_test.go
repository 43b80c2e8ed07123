package steps_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
			s.forced(teardown.Done, []string{"db"}, "timeout", "1 Pod to end with the VM: db", "volume pv attached")
		}},
		{"a drain's timeout runs while the workload API is down, and outlasts a crash", paused, func(s *stage) {
			s.worker.Drain.PodsTimeout, s.worker.Drain.SkipVolumes = time.Minute, true
			s.Outage(steptest.WorkloadAPI)
			s.Delete(s.worker)
			s.RunFor(50 * time.Second)
			s.Crash()
			s.until("gave up on the remaining Pods")
			assert.Less(s.t, time.Since(s.worker.DeletedAt), 100*time.Second)
			s.forced(teardown.Done, nil, "timeout", "could not be listed")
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

func TestADrainThatLasts(t *testing.T) {
	play(t, []scenario{
		{"a Pod that a finalizer keeps blocks the drain", paused, func(s *stage) {
			pod := s.pod(s.worker, "db")
			pod.Finalizers = []string{"example.com/backup"}
			s.Delete(s.worker)
			s.blocked(s.worker, teardown.Drain, teardown.ReasonEviction)
			s.saw("Pod db (kept by finalizer example.com/backup)")
			s.do("the finalizer goes", func() { pod.Finalizers = nil })
			s.removed(s.worker)
		}},
		{"a Pod in a long grace period does not block the drain", paused, func(s *stage) {
			s.pod(s.worker, "db").Grace = 25 * time.Minute
			s.Delete(s.worker)
			s.RunFor(20 * time.Minute)
			s.removed(s.worker)
			s.never("blocked")
		}},
	})
}

// forced expects the worker machine's drain to have ended as forced, with these Pods and these texts in its summary.
func (s *stage) forced(state teardown.State, abandoned []string, texts ...string) {
	s.t.Helper()
	s.ended(s.worker, teardown.Drain, state)
	outcome := s.RunOf(s.worker).Outcome(teardown.Drain)
	assert.True(s.t, outcome.Forced)
	assert.Equal(s.t, abandoned, outcome.Abandoned)
	assert.True(s.t, strings.HasPrefix(outcome.Summary, "forced: "), outcome.Summary)
	for _, text := range texts {
		assert.Contains(s.t, outcome.Summary, text)
	}
}

// drained expects the worker machine to be removed, after a complete drain with this summary.
func (s *stage) drained(summary string) {
	s.t.Helper()
	s.removed(s.worker)
	outcome := s.RunOf(s.worker).Outcome(teardown.Drain)
	assert.Equal(s.t, summary, outcome.Summary)
	assert.False(s.t, outcome.Forced)
}

func TestAForcedDrain(t *testing.T) {
	play(t, []scenario{
		{"a skipped drain names the Pods of every wave", paused, func(s *stage) {
			s.pod(s.worker, "storage").Wave = 1
			s.block(s.worker)
			s.intervene(s.worker, teardown.ActionSkip)
			s.forced(teardown.Skipped, []string{"db-worker-1", "storage"}, "skipped by ", "db-worker-1, storage")
		}},
		{"a drain is skipped although its Pods cannot be listed", paused, func(s *stage) {
			s.block(s.worker)
			s.Outage(steptest.WorkloadAPI)
			s.intervene(s.worker, teardown.ActionSkip)
			s.forced(teardown.Skipped, nil, "skipped by ", "could not be listed")
		}},
		{"a forced drain counts all of its Pods and stores fifty", paused, func(s *stage) {
			s.worker.Drain.PodsTimeout = time.Minute
			var names []string
			for i := range 60 {
				names = append(names, fmt.Sprintf("db-%02d", i))
				s.pod(s.worker, names[i]).Protected = true
			}
			s.Delete(s.worker)
			s.forced(teardown.Done, names[:50], "60 Pods")
		}},
		{"a forced drain is still forced after a crash", paused, func(s *stage) {
			s.worker.Drain.PodsTimeout = time.Minute
			s.pod(s.worker, "db").Protected = true
			s.Delete(s.worker)
			s.until("releases its pre-drain hook")
			s.Crash()
			s.forced(teardown.Done, []string{"db"}, "timeout")
		}},
		{"timeouts that pass when nothing remains force nothing", paused, func(s *stage) {
			s.worker.Drain.PodsTimeout, s.worker.Drain.VolumesTimeout = time.Minute, time.Minute
			s.pod(s.worker, "db")
			stuck := s.disk(s.worker, steptest.Disk{ID: "pv", Persistent: true, Stuck: true})
			s.Delete(s.worker)
			s.until("blocked (Volumes)")
			s.Outage(steptest.ManagementAPI)
			s.do("the driver recovers", func() { stuck.Stuck = false })
			s.RunFor(2 * time.Minute)
			s.Mend(steptest.ManagementAPI)
			s.drained("evicted 1 Pod")
		}},
	})
}

func TestEachPodCountsOnce(t *testing.T) {
	play(t, []scenario{
		{"a Pod of a terminating namespace is not counted as evicted", paused, func(s *stage) {
			s.pod(s.worker, "web")
			s.pod(s.worker, "old").NamespaceTerminating = true
			s.Delete(s.worker)
			s.RunFor(time.Minute)
			s.do("the namespace controller deletes Pod old", func() { s.worker.Node.Pods = nil })
			s.drained("evicted 1 Pod")
		}},
		{"an eviction whose reply is lost is counted", paused, func(s *stage) {
			s.pod(s.worker, "web")
			s.pod(s.worker, "storage").Wave = 1
			s.LoseReply(steptest.Evict)
			s.Delete(s.worker)
			s.drained("evicted 2 Pods")
		}},
		{"an eviction just before a crash is counted", paused, func(s *stage) {
			s.pod(s.worker, "web")
			s.Delete(s.worker)
			s.until("evicts Pod web")
			s.Crash()
			s.drained("evicted 1 Pod")
		}},
		{"a Pod that two attempts evict is counted once", paused, func(s *stage) {
			s.pod(s.worker, "web")
			s.Delete(s.worker)
			s.untilCall(steptest.Evict)
			s.Duplicate(s.worker)
			s.drained("evicted 1 Pod")
		}},
	})
}

// editRecord changes the worker machine's record, as a careless person might.
func (s *stage) editRecord(change func(*teardown.Record)) {
	s.t.Helper()
	record := s.worker.Record()
	change(&record)
	text, err := record.Encode()
	require.NoError(s.t, err)
	s.do("edits the record", func() { s.worker.SetRecord(text) })
}

func TestADrainEndsOnlyOnAnEmptyNode(t *testing.T) {
	play(t, []scenario{
		{"Pods that come while the volumes detach are evicted", paused, func(s *stage) {
			stuck := s.disk(s.worker, steptest.Disk{ID: "pv", Persistent: true, Stuck: true})
			s.Delete(s.worker)
			s.blocked(s.worker, teardown.Drain, teardown.ReasonVolumes)
			s.pod(s.worker, "web")
			s.Register(s.worker, s.worker.ProviderID)
			s.do("the driver recovers", func() { stuck.Stuck = false })
			s.drained("evicted 1 Pod")
		}},
		{"a record that says the volumes are next does not skip the Pods", paused, func(s *stage) {
			unblock := s.block(s.worker)
			s.editRecord(func(r *teardown.Record) { r.VolumesStarted = r.DrainStarted })
			s.blocked(s.worker, teardown.Drain, teardown.ReasonEviction)
			unblock()
			s.drained("evicted 1 Pod")
		}},
		{"a drain clock from before the deletion does not cut the timeout short", paused, func(s *stage) {
			s.worker.Drain.PodsTimeout = 24 * time.Hour
			unblock := s.block(s.worker)
			s.editRecord(func(r *teardown.Record) { r.DrainStarted = s.worker.DeletedAt.Add(-48 * time.Hour) })
			s.blocked(s.worker, teardown.Drain, teardown.ReasonEviction)
			unblock()
			s.drained("evicted 1 Pod")
		}},
		{"a drain clock in the future does not put the timeout off", paused, func(s *stage) {
			s.worker.Drain.PodsTimeout = time.Minute
			s.pod(s.worker, "db").Protected = true
			s.Delete(s.worker)
			s.until("blocked (Eviction)")
			s.editRecord(func(r *teardown.Record) { r.DrainStarted = time.Now().Add(48 * time.Hour) })
			s.forced(teardown.Done, []string{"db"}, "timeout")
		}},
	})
}
