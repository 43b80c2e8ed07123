package steps_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

func TestReportsAreTrue(t *testing.T) {
	play(t, []scenario{
		{"a deletion that was stuck before its cluster opted in is blocked with Cluster API's reason", steptest.Config{ControlPlanes: 3, Workers: 2, Mode: teardown.ModeObserve}, func(s *stage) {
			s.pod(s.worker, "db").Protected = true
			s.Delete(s.worker)
			s.Run()
			s.do("the cluster opts in", func() { s.Cluster.Mode = teardown.ModeEnforce })
			s.RunFor(time.Second)
			s.blockedNow(s.worker, teardown.Drain, teardown.ReasonEviction)
			assert.Regexp(s.t, "Pod db.*Cluster API says DrainingNode", teardown.OneLine(s.worker.Status))
			assert.Equal(s.t, teardown.Drain, s.planBlockedAt(s.worker))
			s.never("was drained", "drain done")
		}},
		{"a wait for Cluster API is blocked when it lasts", paused, func(s *stage) {
			s.Sleep(steptest.MachineController)
			s.Delete(s.worker)
			s.RunFor(time.Minute)
			assert.Contains(s.t, s.worker.Status, "at destroy-vm, waiting for Cluster API to delete")
			s.blocked(s.worker, teardown.DestroyVM, teardown.ReasonStalled)
			assert.Equal(s.t, teardown.DestroyVM, s.planBlockedAt(s.worker))
			s.Wake(steptest.MachineController)
			s.removed(s.worker)
		}},
		{"the Machine names a Pod that is slow to end", paused, func(s *stage) {
			s.pod(s.worker, "batch").Grace = time.Hour
			s.Delete(s.worker)
			s.RunFor(20 * time.Minute)
			assert.Contains(s.t, s.worker.Status, "at drain, waiting for 1 Pod to end: batch")
			s.removed(s.worker)
			s.never("is blocked")
		}},
		{"each blocker keeps its own times", paused, func(s *stage) {
			began := time.Now()
			unblock := s.block(s.worker)
			paused := time.Now()
			s.intervene(s.worker, teardown.ActionPause)
			s.Run()
			resumed := time.Now()
			s.intervene(s.worker, teardown.ActionResume)
			s.Run()
			ended := time.Now()
			unblock()
			s.removed(s.worker)
			var times []time.Duration
			for _, blockage := range s.RunOf(s.worker).Outcome(teardown.Drain).Blockages {
				times = append(times, blockage.From.Sub(began), blockage.Until.Sub(began))
			}
			assert.Equal(s.t, []time.Duration{0, paused.Sub(began), paused.Sub(began), resumed.Sub(began), resumed.Sub(began), ended.Sub(began)}, times)
		}},
		{"the way out of two deletions under KubeadmControlPlane names its cost", kubeadm, func(s *stage) {
			s.Delete(s.cp)
			s.Delete(s.cp2)
			s.blocked(s.cp, teardown.MarkDeleting, teardown.ReasonQuorum)
			for _, text := range []string{"(Machine cp-2)", "shrinks to 1 voter", "`kubectl annotate machine -n default cp-1 " + teardown.KubeadmCleanupHook + "-`"} {
				assert.Contains(s.t, teardown.OneLine(s.cp.Status), text)
			}
		}},
		{"a VM that only the Machine names is left over as unseen", paused, func(s *stage) {
			s.worker.Infra.InstanceID = ""
			s.Delete(s.worker)
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, s.worker.VM.ID)
			require.True(s.t, s.worker.VM.Exists())
		}},
	})
}

func (s *stage) planBlockedAt(m *steptest.Machine) teardown.Step {
	plan, err := s.Plan(m)
	require.NoError(s.t, err)
	require.NotNil(s.t, plan.FirstBlocked())
	return plan.FirstBlocked().Step
}
