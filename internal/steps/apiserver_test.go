package steps_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

const (
	helperCreated = "creates a helper's Pod"
	serverStopped = "which stops the API server"
	helperDeleted = "deletes the helper's Pod"
)

func stopping(config steptest.Config) steptest.Config {
	config.StopAPIServer = true
	return config
}

func externalEtcd(provider steptest.Provider, controlPlanes int) steptest.Config {
	return stopping(steptest.Config{Provider: provider, ControlPlanes: controlPlanes, Workers: 1, ExternalEtcd: true})
}

// leftEtcd expects the Machine to be removed with no helper left, and leave-etcd to have said this.
func (s *stage) leftEtcd(m *steptest.Machine, says string) {
	s.t.Helper()
	s.removed(m)
	assert.Contains(s.t, s.RunOf(m).Outcome(teardown.LeaveEtcd).Summary, says)
	assert.Zero(s.t, s.Helpers())
}

// helperFails plays a removal whose helper meets a fate, and bounds the delay that this causes.
func helperFails(fate steptest.HelperFate, says string, atMost time.Duration) func(*stage) {
	return func(s *stage) {
		s.cp.VM.Helper = fate
		s.Delete(s.cp)
		s.until("is past the drain")
		drained := time.Now()
		s.until("removes etcd member")
		assert.LessOrEqual(s.t, time.Since(drained), atMost)
		s.leftEtcd(s.cp, "its API server was not seen to stop first: "+says)
	}
}

func TestStoppingTheAPIServer(t *testing.T) {
	play(t, []scenario{
		{"the API server stops before the member leaves", stopping(paused), func(s *stage) {
			s.Lead(s.cp)
			plan, err := s.Plan(s.cp)
			require.NoError(s.t, err)
			i := slices.IndexFunc(plan.Steps, func(o teardown.Outcome) bool { return o.Step == teardown.LeaveEtcd })
			assert.Contains(s.t, plan.Steps[i].Summary, "move etcd's leadership away, stop its API server gracefully, by a Pod in namespace kube-system, remove member")
			s.Delete(s.cp)
			s.leftEtcd(s.cp, "stopped its API server; member m-cp-1 left etcd")
			s.saw("detaches", "is past the drain", "moves etcd's leadership", helperCreated, serverStopped, "to finish its requests", "removes etcd member", "destroys", helperDeleted)
		}},
		{"the API server stops before KubeadmControlPlane gets its turn", stopping(kubeadm), func(s *stage) {
			s.Delete(s.cp)
			s.leftEtcd(s.cp, "stopped its API server")
			s.saw(serverStopped, "releases its pre-terminate hook", "kubeadm-cp removes etcd member")
		}},
		{"with an external etcd the API server stays stopped until the VM ends", externalEtcd(steptest.PauseToRemove, 3), func(s *stage) {
			s.Delete(s.cp)
			s.leftEtcd(s.cp, "stopped its API server; etcd is external")
			s.saw("is past the drain", serverStopped, "releases its pre-terminate hook", "destroys", helperDeleted)
			s.never("starts the API server")
		}},
		{"with no cloud adapter the API server is stopped all the same", externalEtcd(steptest.NoAdapter, 3), func(s *stage) {
			s.Delete(s.cp)
			s.leftEtcd(s.cp, "stopped its API server")
		}},
		{"the last API server is not stopped", externalEtcd(steptest.NoAdapter, 2), func(s *stage) {
			s.Machine("cp-2").VM.APIServerDown = true
			s.Delete(s.cp)
			s.leftEtcd(s.cp, "no other control plane is known to serve")
			s.never(helperCreated)
		}},
		{"the API server is not stopped once its load balancer has lost the others", stopping(paused), func(s *stage) {
			unblock := s.block(s.cp)
			s.do("the other control planes leave the load balancer", func() { s.cp2.VM.In, s.cp3.VM.In = nil, nil })
			s.Sleep(steptest.ProviderController)
			unblock()
			s.until("removes etcd member")
			s.Wake(steptest.ProviderController)
			s.leftEtcd(s.cp, "load balancer lb has no other backend")
			s.never(helperCreated)
		}},
		{"a worker machine gets no helper", stopping(paused), func(s *stage) {
			s.Delete(s.worker)
			s.leftEtcd(s.worker, "a worker machine has no etcd member")
			s.never(helperCreated)
		}},
		{"a refused helper delays nothing", stopping(kubeadm), helperFails(steptest.HelperRefused, "the cluster refused the helper's Pod: violates PodSecurity", 0)},
		{"a helper that never starts is given up", stopping(kubeadm), helperFails(steptest.HelperNeverStarts, "it still accepted connections, and Pod kube-system/decom-stop-apiserver-uid-cp-1-1 is Pending", time.Minute)},
		{"a helper that finds no API server is given up at once", stopping(paused), helperFails(steptest.HelperFindsNothing, "it still accepted connections", 0)},
		{"a stop that the kubelet cannot show is not claimed", stopping(paused), helperFails(steptest.HelperUnseen, "it could not be asked", time.Minute)},
		{"a helper that starts late does nothing", stopping(paused), func(s *stage) {
			s.cp.VM.Helper = steptest.HelperStartsLate
			s.Delete(s.cp)
			s.until(helperCreated)
			s.Sleep(steptest.Workers)
			s.until("which does nothing")
			s.Wake(steptest.Workers)
			s.leftEtcd(s.cp, "was not seen to stop first")
			s.never(serverStopped)
		}},
		{"the API server comes back if the removal does not follow, and is stopped again", stopping(paused), func(s *stage) {
			s.Delete(s.cp)
			s.until(serverStopped)
			s.Sleep(steptest.Workers)
			s.Run()
			assert.False(s.t, s.cp.VM.APIServerStopped || s.cp.Member.Removed)
			s.Wake(steptest.Workers)
			s.leftEtcd(s.cp, "stopped its API server")
			s.times(2, serverStopped)
		}},
		{"an API server is stopped at most twice", stopping(paused), func(s *stage) {
			s.Break(steptest.RemoveMember, teardown.ReasonEtcdUnreachable)
			s.Delete(s.cp)
			s.blocked(s.cp, teardown.LeaveEtcd, teardown.ReasonEtcdUnreachable)
			assert.False(s.t, s.cp.VM.APIServerStopped)
			s.Mend(steptest.RemoveMember)
			s.leftEtcd(s.cp, "its API server was stopped, but may have come back")
			s.times(2, serverStopped)
		}},
		{"the stop waits for another party's hook", stopping(kubeadm), func(s *stage) {
			own := s.cp.Holds.OthersTerminate
			s.cp.Holds.OthersTerminate = append(slices.Clone(own), "backup")
			s.Delete(s.cp)
			s.until("the moment to stop the API server")
			s.do("the backup is done", func() { s.cp.Holds.OthersTerminate = own })
			s.leftEtcd(s.cp, "stopped its API server")
		}},
		{"a hook that waits for decom's own puts the stop off only for a while", stopping(kubeadm), func(s *stage) {
			own := s.cp.Holds.OthersTerminate
			s.cp.Holds.OthersTerminate = append(slices.Clone(own), "last")
			s.Delete(s.cp)
			s.until("releases its pre-terminate hook")
			s.do("the other hook follows", func() { s.cp.Holds.OthersTerminate = own })
			s.leftEtcd(s.cp, "another party holds the Machine with pre-terminate hook last")
			s.never(helperCreated)
		}},
		{"a Node that may be a newcomer's gets no helper", stopping(paused), func(s *stage) {
			s.Delete(s.cp)
			s.until("is past the drain")
			s.Register(s.cp, "")
			s.leftEtcd(s.cp, "no Node has this machine's name and provider ID")
			s.never(helperCreated)
		}},
		{"a hook that is taken off just as the member leaves is not put back", stopping(paused), func(s *stage) {
			s.cp.VM.Helper = steptest.HelperRefused
			s.Delete(s.cp)
			s.untilCall(steptest.CreateHelper)
			s.RemoveHold(s.cp, &s.cp.Holds.Terminate, "pre-terminate hook")
			s.removed(s.cp)
			s.never("places its pre-terminate hook")
		}},
		{"a stop is no departure from etcd once the Cluster is being deleted", stopping(paused), func(s *stage) {
			s.Delete(s.cp)
			s.until("to finish its requests")
			s.DeleteCluster()
			s.ended(s.cp, teardown.LeaveEtcd, teardown.Skipped)
		}},
		{"a helper's Pod that cannot be deleted is left over", stopping(paused), func(s *stage) {
			s.Break(steptest.DeleteHelper, teardown.ReasonWorkloadAPI)
			s.Delete(s.cp)
			s.ended(s.cp, teardown.DestroyVM, teardown.LeftOver, "pod/kube-system/decom-stop-apiserver-uid-cp-1-1")
			s.removed(s.cp)
		}},
	})
}
