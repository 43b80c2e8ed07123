package steps_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

const (
	serviceTime  = 20 * time.Minute
	serviceWait  = "waits for Service load balancers"
	drainRelease = "releases its pre-drain hook"
)

var withServices = steptest.Config{Provider: steptest.PauseToRemove, ControlPlanes: 3, Workers: 2, ServiceDrainTime: serviceTime}

// plannedDrain returns the drain's outcome in the plan for the worker machine.
func (s *stage) plannedDrain() (teardown.Outcome, *teardown.DrainFacts) {
	s.t.Helper()
	plan, err := s.Plan(s.worker)
	require.NoError(s.t, err)
	return *plan.Outcome(teardown.Drain), plan.Drain
}

// releasedAt expects the drain to release its hook at the given time, and no sooner.
func (s *stage) releasedAt(end time.Time) {
	s.t.Helper()
	// The world's time leaps, so timers give the step a turn just before the end and at it.
	s.After(time.Until(end)-time.Second, func() {})
	s.After(time.Until(end), func() {})
	s.until(drainRelease)
	assert.WithinDuration(s.t, end, time.Now(), 0)
	s.removed(s.worker)
	s.never("blocked")
}

// outlive lets the worker machine's VM outlive its Machine.
func (s *stage) outlive() {
	s.worker.Infra.Orphaned = true
	s.Strip(s.worker)
	s.Run()
	assert.True(s.t, s.worker.VM.Exists())
	assert.Empty(s.t, s.worker.Node.Annotations)
}

func TestServiceTraffic(t *testing.T) {
	play(t, []scenario{
		{"the label comes and goes with the cordon", paused, func(s *stage) {
			s.block(s.worker)
			assert.True(s.t, s.worker.Node.Excluded)
			s.outlive()
			assert.False(s.t, s.worker.Node.Excluded || s.worker.Node.Cordoned)
			s.never("labels", "takes its label")
		}},
		{"a Node under another's cordon is labelled, and keeps that cordon", paused, func(s *stage) {
			s.worker.Node.Cordoned = true
			s.block(s.worker)
			s.outlive()
			s.saw("labels Node", "takes its label off")
			assert.True(s.t, s.worker.Node.Cordoned)
		}},
		{"a label that was there before stays", paused, func(s *stage) {
			s.worker.Node.Excluded = true
			s.block(s.worker)
			s.outlive()
			assert.True(s.t, s.worker.Node.Excluded && !s.worker.Node.Cordoned)
		}},
		{"a Node that an earlier release cordoned gets the label", paused, func(s *stage) {
			s.worker.Node.Cordoned, s.worker.Node.Annotations = true, map[string]string{"decom.dev/cordoned-for": s.worker.UID}
			s.block(s.worker)
			s.outlive()
			s.saw("labels Node", "uncordons")
			assert.False(s.t, s.worker.Node.Excluded)
		}},
		{"the time for Services runs beside the evictions, and outlasts a crash", withServices, func(s *stage) {
			s.pod(s.worker, "web").Grace = time.Minute
			planned, _ := s.plannedDrain()
			assert.Equal(s.t, teardown.Done, planned.State)
			assert.Contains(s.t, planned.Summary, "label it out of Service load balancers, evict 1 Pod, wait until Service load balancers have had 20m0s")
			s.Delete(s.worker)
			s.until("cordons")
			end := time.Now().Add(serviceTime)
			s.Crash()
			s.until(serviceWait)
			s.Crash()
			s.releasedAt(end)
		}},
		{"a label's time in the future does not put the end off", withServices, func(s *stage) {
			s.Delete(s.worker)
			s.until("cordons")
			s.worker.Node.Annotations["decom.dev/excluded-at"] = time.Now().Add(10 * time.Minute).Format(time.RFC3339)
			s.Crash()
			s.until(serviceWait)
			s.releasedAt(time.Now().Add(serviceTime))
		}},
		{"a Node that registers again gives Services their time anew", withServices, func(s *stage) {
			s.Delete(s.worker)
			s.until(serviceWait)
			s.RunFor(time.Minute)
			s.Register(s.worker, s.worker.ProviderID)
			s.until("cordons")
			s.Crash()
			s.releasedAt(time.Now().Add(serviceTime))
		}},
		{"the time for Services outlasts the drain's timeout and the workload API", withServices, func(s *stage) {
			s.worker.Drain.PodsTimeout, s.worker.Drain.SkipVolumes = time.Minute, true
			s.Delete(s.worker)
			s.until(serviceWait)
			end := time.Now().Add(serviceTime)
			s.Outage(steptest.WorkloadAPI)
			s.until(drainRelease)
			assert.False(s.t, time.Now().Before(end))
		}},
		{"Services get no more time once the VM is off", withServices, func(s *stage) {
			s.Delete(s.worker)
			s.until(serviceWait)
			s.PowerOff(s.worker)
			s.releasedAt(time.Now())
		}},
		{"Services get no more time once the InfraMachine is deleted", withServices, func(s *stage) {
			s.Delete(s.worker)
			s.until(serviceWait)
			s.DeleteInfra(s.worker)
			s.releasedAt(time.Now())
		}},
		{"Services get no time after a skip", withServices, func(s *stage) {
			s.pod(s.worker, "db").Protected = true
			s.Delete(s.worker)
			s.until("blocked (Eviction)")
			s.intervene(s.worker, teardown.ActionSkip)
			s.removed(s.worker)
			s.never(serviceWait)
		}},
		{"Services get no time for a label that was there before", withServices, func(s *stage) {
			s.worker.Node.Excluded = true
			s.Delete(s.worker)
			s.removed(s.worker)
			s.never(serviceWait)
		}},
		{"a label that somebody takes off is not put back, and delays nothing", withServices, func(s *stage) {
			s.Delete(s.worker)
			s.until(serviceWait)
			s.do("takes the label off", func() { s.worker.Node.Excluded = false })
			s.releasedAt(time.Now())
			s.never("labels")
		}},
		{"a label that is refused delays nothing, and is reported", withServices, func(s *stage) {
			s.worker.Node.RefusesMarks = true
			s.pod(s.worker, "web")
			s.Delete(s.worker)
			s.drained("evicted 1 Pod; the label node.kubernetes.io/exclude-from-external-load-balancers was refused (a policy denies the request)")
			s.saw("decom cordons", "decom evicts")
			s.never(serviceWait, "blocked")
		}},
	})
}

// pin deletes the worker machine under a ReplicaSet that pins its Pod there, and runs until that blocks the drain.
func (s *stage) pin() {
	s.t.Helper()
	pod := s.pod(s.worker, "pinned")
	pod.Owner, pod.Returns = "pinned", 1000
	s.Delete(s.worker)
	s.until("blocked (Eviction): new Pods of ReplicaSet default/pinned keep arriving")
}

func TestHardPods(t *testing.T) {
	play(t, []scenario{
		{"pinned Pods block the drain until their owner is mended", paused, func(s *stage) {
			s.pin()
			s.Crash()
			s.After(3*time.Minute, func() {
				s.blockedNow(s.worker, teardown.Drain, teardown.ReasonEviction)
				s.do("takes nodeName out of the template", func() {
					for _, pod := range s.worker.Node.Pods {
						pod.Returns = 0
					}
				})
			})
			s.removed(s.worker)
			assert.False(s.t, s.RunOf(s.worker).Outcome(teardown.Drain).Forced)
			assert.Len(s.t, s.RunOf(s.worker).Outcome(teardown.Drain).Blockages, 1)
		}},
		{"the drain's timeout ends the wait for pinned Pods", paused, func(s *stage) {
			s.worker.Drain.PodsTimeout = 20 * time.Second
			s.pin()
			s.forced(teardown.Done, []string{"default/pinned-3"}, "timeout")
		}},
		{"a skip ends the wait for pinned Pods", paused, func(s *stage) {
			s.pin()
			s.intervene(s.worker, teardown.ActionSkip)
			s.forced(teardown.Skipped, []string{"default/pinned-3"}, "skipped by ")
		}},
		{"a Pod that arrives just after the cordon is evicted at once", paused, func(s *stage) {
			pod := s.pod(s.worker, "web")
			pod.Owner, pod.Returns = "web", 1
			s.Delete(s.worker)
			s.releasedAt(time.Now())
			s.drained("evicted 2 Pods")
		}},
		{"a Pod that is left to complete holds up nothing once it has", paused, func(s *stage) {
			job, done := s.pod(s.worker, "job"), s.pod(s.worker, "done")
			job.WaitCompleted, done.WaitCompleted, done.Completed = true, true, true
			s.pod(s.worker, "storage").Wave = 1
			s.disk(s.worker, steptest.Disk{ID: "pv", Persistent: true})
			_, facts := s.plannedDrain()
			assert.Equal(s.t, teardown.Wave{Evict: []string{"done"}, Await: []string{"job"}}, facts.Waves[0])
			s.Delete(s.worker)
			s.RunFor(10 * time.Minute)
			s.do("Pod job succeeds", func() { job.Completed = true })
			s.drained("evicted 3 Pods")
			s.saw("evicts Pod done", "Pod job succeeds", "evicts Pod job", "evicts Pod storage", "detaches volume pv", drainRelease)
			s.never("excludes")
		}},
	})
}

// failUnderPolicy lets a health check have the failed worker machine replaced, under a Pod that keeps its drain open.
func (s *stage) failUnderPolicy(fail func(*steptest.Machine)) (release func()) {
	s.t.Helper()
	s.Policy.ForceDrainWhenOff, s.Policy.MaxReboots = true, 0
	pod := s.pod(s.worker, "db")
	pod.Lingers = true
	fail(s.worker)
	s.Watch(s.worker)
	s.blocked(s.worker, teardown.Drain, teardown.ReasonEviction)
	return func() { s.do("Pod db can end", func() { pod.Lingers = false }) }
}

func TestOutOfService(t *testing.T) {
	play(t, []scenario{
		{"a silent Node is tainted only once the cloud shows its VM off", paused, func(s *stage) {
			release := s.failUnderPolicy(s.Hang)
			s.Outage(steptest.CloudAPI)
			s.PowerOff(s.worker)
			s.Run()
			s.never("taints")
			s.Sleep(steptest.Workers)
			s.Mend(steptest.CloudAPI)
			planned, _ := s.plannedDrain()
			assert.Contains(s.t, planned.Summary, "taint Node worker-1 as out of service")
			s.Wake(steptest.Workers)
			s.until("taints")
			release()
			s.removed(s.worker)
		}},
		{"a VM that is off is not tainted without the policy", paused, func(s *stage) {
			s.PowerOff(s.worker)
			s.Delete(s.worker)
			s.removed(s.worker)
			s.never("taints")
		}},
		{"the taint goes when the VM runs again, even while its Node is silent", paused, func(s *stage) {
			s.failUnderPolicy(s.PowerOff)
			s.do("starts the VM, which hangs", func() { s.worker.VM.Power, s.worker.VM.Hung = teardown.PowerOn, true })
			s.Run()
			s.saw("taints", "starts the VM", "takes its taint off")
			assert.True(s.t, s.worker.Node.Cordoned && s.worker.Node.Excluded)
		}},
		{"the taint goes when the kubelet is back, even while the cloud is down", paused, func(s *stage) {
			s.failUnderPolicy(s.PowerOff)
			s.Outage(steptest.CloudAPI)
			s.Recover(s.worker)
			s.until("takes its taint off")
		}},
		{"the taint goes if the machine lives on", paused, func(s *stage) {
			s.failUnderPolicy(s.PowerOff)
			s.outlive()
			s.saw("taints", "takes its taint off")
		}},
		{"another's taint stays", paused, func(s *stage) {
			s.worker.Node.OutOfService = true
			s.failUnderPolicy(s.PowerOff)
			s.Recover(s.worker)
			s.Run()
			s.outlive()
			assert.True(s.t, s.worker.Node.OutOfService)
		}},
		{"a taint that is refused does not keep the Pods from being evicted", paused, func(s *stage) {
			s.worker.Node.RefusesMarks = true
			s.failUnderPolicy(s.PowerOff)()
			s.removed(s.worker)
			s.saw("the taint node.kubernetes.io/out-of-service was refused")
		}},
	})
}
