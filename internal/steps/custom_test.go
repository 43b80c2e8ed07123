package steps_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

const (
	ceph teardown.Step = "custom/ceph"
	wipe teardown.Step = "custom/wipe"
	dns  teardown.Step = "custom/dns"
)

// threePoints adds one step of each kind, each at another point.
func (s *stage) threePoints() (before, after, last *steptest.CustomStep) {
	return s.AddCustomStep(steptest.CustomStep{Name: "ceph", When: teardown.BeforeDrain, Kind: steptest.ByWorkflow}),
		s.AddCustomStep(steptest.CustomStep{Name: "wipe", When: teardown.AfterDrain, Kind: steptest.ByJobOnNode}),
		s.AddCustomStep(steptest.CustomStep{Name: "dns", When: teardown.AfterDestroy, Kind: steptest.ByHTTP})
}

func TestCustomSteps(t *testing.T) {
	play(t, []scenario{
		{"custom steps run at their points on a control plane", kubeadm, func(s *stage) {
			s.threePoints()
			s.pod(s.cp, "web")
			s.Delete(s.cp)
			s.removed(s.cp)
			s.saw("cordons Node cp-1", "completes ceph", "evicts Pod web", "creates the Job of wipe", "completes wipe", "leave-etcd done", "prune-etcd done", "calls dns")
		}},
		{"a custom step keeps the VM of a worker whose hooks would go together", paused, func(s *stage) {
			_, after, _ := s.threePoints()
			after.Conduct = steptest.Lingers
			s.Delete(s.worker)
			s.blocked(s.worker, wipe, teardown.ReasonStalled)
			assert.True(s.t, s.worker.Holds.Terminate)
			s.never("deletes the Job")
			s.do("the Job gets on", func() { after.Conduct = steptest.Succeeds })
			s.removed(s.worker)
		}},
		{"a custom step is not blocked before its timeout", paused, func(s *stage) {
			s.AddCustomStep(steptest.CustomStep{Name: "ceph", When: teardown.BeforeDrain, Kind: steptest.ByHTTP, Conduct: steptest.Lingers})
			s.Delete(s.worker)
			s.RunFor(9 * time.Minute)
			assert.Empty(s.t, s.RunOf(s.worker).Blocks)
			s.blocked(s.worker, ceph, teardown.ReasonStalled)
		}},
		{"a custom step waits for another party's hook, and then has all its time", paused, func(s *stage) {
			before := s.AddCustomStep(steptest.CustomStep{Name: "ceph", When: teardown.BeforeDrain, Kind: steptest.ByJob, OnFailure: v1alpha1.Continue})
			s.worker.Holds.OthersDrain = []string{"backup"}
			s.Delete(s.worker)
			s.blocked(s.worker, ceph, teardown.ReasonForeignHook)
			assert.Empty(s.t, before.Requests)
			s.do("the hook goes", func() { s.worker.Holds.OthersDrain = nil })
			s.ended(s.worker, ceph, teardown.Done)
		}},
		{"custom steps that are overdue are gone past, and their Job is stopped", paused, func(s *stage) {
			before, after, last := s.threePoints()
			for _, step := range []*steptest.CustomStep{before, after, last} {
				step.Conduct, step.OnFailure = steptest.IsAway, v1alpha1.Continue
			}
			s.Delete(s.worker)
			s.removed(s.worker)
			s.saw("creates the Job of wipe", "deletes the Job of wipe", "destroy-vm done")
			assert.Equal(s.t, []string{string(ceph), string(wipe), string(dns)}, s.RunOf(s.worker).Receipt().Leftovers)
		}},
		{"a Job is created once across a crash, a lost reply and a second attempt", paused, func(s *stage) {
			_, after, _ := s.threePoints()
			s.Delete(s.worker)
			s.untilCall(steptest.CreateJob)
			s.Duplicate(s.worker)
			s.until("creates the Job")
			s.Crash()
			s.removed(s.worker)
			assert.Len(s.t, after.Requests, 1)
		}},
		{"a run that takes over repeats no custom step, also without the Machine", paused, func(s *stage) {
			before, after, last := s.threePoints()
			last.Conduct = steptest.Fails
			s.Delete(s.worker)
			s.blocked(s.worker, dns, teardown.ReasonCustomStep)
			require.True(s.t, s.worker.Gone)
			s.Terminate(s.worker)
			last.Conduct = steptest.Succeeds
			s.ended(s.worker, dns, teardown.Done)
			assert.Equal(s.t, []int{1, 1}, []int{len(before.Requests), len(after.Requests)})
			assert.Equal(s.t, last.Requests[0], last.Requests[len(last.Requests)-1])
			assert.Empty(s.t, s.RunOf(s.worker).Receipt().VM.RemovedBy, "this run cannot know who destroyed it")
		}},
		{"a custom step that has missed its point is not run late", paused, func(s *stage) {
			before, after, last := s.threePoints()
			s.DeleteInfra(s.worker)
			s.Run()
			s.Delete(s.worker)
			s.ended(s.worker, ceph, teardown.LeftOver, string(ceph))
			s.ended(s.worker, wipe, teardown.LeftOver, string(wipe))
			assert.Empty(s.t, append(before.Requests, after.Requests...))
			assert.Len(s.t, last.Requests, 1)
		}},
		{"no custom step follows a VM that is not known to be gone", awsLike, func(s *stage) {
			_, _, last := s.threePoints()
			s.Delete(s.worker)
			s.until("wipe done")
			s.do("the cloud's lists come back empty", func() { s.Cloud.WrongScope = true })
			s.ended(s.worker, dns, teardown.LeftOver, string(dns))
			assert.Empty(s.t, last.Requests)
		}},
		{"a forged run cannot call the last custom step early", paused, func(s *stage) {
			_, _, last := s.threePoints()
			s.block(s.worker)
			s.Terminate(s.worker)
			s.ForgeCustomStep(s.worker, dns, teardown.PowerGone)
			s.until("custom/dns")
			assert.Empty(s.t, last.Requests)
		}},
		{"a cluster's deletion runs only the custom steps that do not need it", paused, func(s *stage) {
			before, after, last := s.threePoints()
			s.DeleteCluster()
			s.Run()
			assert.Empty(s.t, append(before.Requests, after.Requests...))
			assert.Len(s.t, last.Requests, len(s.Machines))
			assert.Equal(s.t, teardown.ByClusterDeletion, last.Requests[0].Cause.Kind)
		}},
		{"a reboot runs no custom step", paused, func(s *stage) {
			s.threePoints()
			s.Hang(s.worker)
			s.Watch(s.worker)
			s.intact(s.worker)
			s.never("custom/")
		}},
		{"custom steps on Gardener", gardener, func(s *stage) {
			s.threePoints()
			plan, err := s.Plan(s.worker)
			require.NoError(s.t, err)
			assert.Contains(s.t, plan.Outcome(ceph).Summary, "nothing can hold Gardener's machine controller")
			s.Delete(s.worker)
			s.ended(s.worker, wipe, teardown.Skipped)
			s.ended(s.worker, dns, teardown.Done)
		}},
		{"a plan foresees that a custom step with no workload API is gone past", paused, func(s *stage) {
			s.AddCustomStep(steptest.CustomStep{Name: "dns", When: teardown.AfterDestroy, Kind: steptest.ByJob, OnFailure: v1alpha1.Continue})
			s.Break(steptest.ReadJob, teardown.ReasonWorkloadAPI)
			plan, err := s.Plan(s.worker)
			require.NoError(s.t, err)
			assert.Equal(s.t, teardown.LeftOver, plan.Outcome(dns).State, plan.Outcome(dns).Summary)
		}},
	})
}
