package steps_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

func TestWhatAnObservedDeletionLeavesIsReadBack(t *testing.T) {
	for name, c := range map[string]struct {
		world     steptest.Config
		arrange   func(*stage) *steptest.Machine
		leftovers func(*steptest.Machine) []string
		order     teardown.Order
	}{
		"a worker that goes cleanly": {world: paused, arrange: func(s *stage) *steptest.Machine { return s.worker }},
		"a NIC that outlives its VM": {
			world: awsLike,
			arrange: func(s *stage) *steptest.Machine {
				s.worker.VM.NICs[0].Outlives = true
				return s.worker
			},
			leftovers: func(m *steptest.Machine) []string { return []string{m.VM.NICs[0].ID} },
		},
		"a Node that Cluster API forgets": {
			world: paused,
			arrange: func(s *stage) *steptest.Machine {
				s.worker.ForgetsNode = true
				return s.worker
			},
			leftovers: func(m *steptest.Machine) []string { return []string{"node/" + m.NodeName} },
		},
		"a member that its owner removes first": {world: kubeadm, arrange: func(s *stage) *steptest.Machine { return s.cp }, order: teardown.MemberFirst},
		"a member that nobody removes": {
			world: paused, arrange: func(s *stage) *steptest.Machine { return s.cp }, order: teardown.BalancerFirst,
			leftovers: func(m *steptest.Machine) []string { return []string{m.Member.ID} },
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.world.Mode = teardown.ModeObserve
				s := newStage(t, c.world)
				defer s.Close()
				m := c.arrange(s)
				s.Delete(m)
				after, err := s.ReadBack(m)
				require.NoError(t, err)

				var leftovers []string
				if c.leftovers != nil {
					leftovers = c.leftovers(m)
				}
				assert.Equal(t, leftovers, after.Leftovers, s.Transcript())
				assert.Equal(t, c.order, after.Order, s.Transcript())
				assert.Equal(t, teardown.Resource{ID: m.VM.ID, State: teardown.Gone, RemovedBy: teardown.Native, SeenGone: after.Read}, *after.VM)
				assert.Empty(t, s.Judge())
			})
		})
	}
}

func TestACloudThatDoesNotAnswerIsNoProofOfACleanDeletion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := paused
		world.Mode = teardown.ModeObserve
		s := newStage(t, world)
		defer s.Close()
		s.Break(steptest.Inspect, teardown.ReasonCloudUnavailable)
		s.Delete(s.worker)
		after, err := s.ReadBack(s.worker)
		require.NoError(t, err)
		assert.Equal(t, teardown.Unverified, after.VM.State)
		assert.Equal(t, []string{"the VM: cloud.Inspect fails"}, after.NotSeen)
	})
}
