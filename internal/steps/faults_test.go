package steps_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

// TestAFaultAtAnyCallOnlyDelaysTheRun plays each story once for every point of every call, with one fault there.
func TestAFaultAtAnyCallOnlyDelaysTheRun(t *testing.T) {
	remove := func(s *stage) {
		s.pod(s.cp, "dns")
		s.Lead(s.cp)
		s.Delete(s.cp)
		s.removed(s.cp)
	}
	for _, sc := range []scenario{
		{"decom destroys", paused, remove},
		{"the provider destroys", awsLike, remove},
		{"KubeadmControlPlane", kubeadm, remove},
		{"OpenShift", openShift, remove},
		{"Gardener", gardener, func(s *stage) {
			s.worker.VM.Forgotten, s.worker.VM.NICs[0].Outlives = true, true
			s.Delete(s.worker)
			s.removed(s.worker)
			s.ended(s.worker, teardown.DeleteNICs, teardown.Done)
		}},
		{"a cure", paused, func(s *stage) {
			s.Sicken(s.cp)
			s.intact(s.cp)
			assert.Equal(s.t, 1, s.cp.VM.Restarts)
		}},
		{"a hand-over", paused, func(s *stage) {
			s.Policy.MaxReboots = 0
			s.Hang(s.worker)
			s.removed(s.worker)
		}},
	} {
		for _, fault := range []steptest.Fault{steptest.LostReply, steptest.Crash} {
			t.Run(sc.name+"/"+string(fault), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					at := 1
					for !t.Failed() && playWithFault(t, sc, fault, at) {
						at++
					}
					assert.Greater(t, at, 1, "the story makes no call")
				})
			})
		}
	}
}

// playWithFault reports whether the story had that many points.
func playWithFault(t *testing.T, sc scenario, fault steptest.Fault, at int) bool {
	s := newStage(t, sc.world)
	defer s.Close()
	points := 0
	s.Disturb = func(steptest.Point) steptest.Fault {
		if points++; points == at {
			return fault
		}
		return steptest.NoFault
	}
	sc.play(s)
	if assert.Empty(t, s.Judge()); t.Failed() {
		t.Logf("with the fault at point %d:\n%s", at, s.Transcript())
	}
	return points >= at
}
