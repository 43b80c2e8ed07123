package steps_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

func putHooksBack(s *stage) {
	s.Delete(s.cp)
	s.until("drain done")
	s.do("puts the pre-drain hook back", func() { s.cp.Holds.Drain = true })
	s.until("leave-etcd done")
	s.do("puts the pre-terminate hook back", func() { s.cp.Holds.Terminate = true })
	s.removed(s.cp)
}

func TestMarksAreKept(t *testing.T) {
	play(t, []scenario{
		{"hooks that are missing are placed before Cluster API acts", paused, func(s *stage) {
			s.Unhook(s.worker)
			s.pod(s.worker, "web")
			s.Delete(s.worker)
			s.removed(s.worker)
			s.saw("places its pre-terminate hook", "decom evicts Pod web", "decom destroys")
		}},
		{"hooks that are taken off in mid-drain leave the drain to Cluster API and keep the guard", paused, func(s *stage) {
			unblock := s.block(s.cp)
			s.Outage(steptest.EditMachine)
			s.Unhook(s.cp)
			s.Run()
			s.Mend(steptest.EditMachine)
			s.blocked(s.cp, teardown.Drain, teardown.ReasonEviction)
			assert.True(s.t, s.cp.Holds.Terminate)
			unblock()
			s.removed(s.cp)
			s.saw("places its pre-terminate hook", "the order of the steps is not enforced", "decom removes", "decom destroys")
		}},
		{"hooks that are put back after their release are released again", paused, putHooksBack},
		{"a run with no authority also releases hooks that are put back", paused, func(s *stage) {
			s.NoSystemNamespace = true
			putHooksBack(s)
		}},
		{"the pause of a lost remediation does not keep an InfraMachine that is deleted", paused, func(s *stage) {
			s.Hang(s.cp)
			s.Request(s.cp)
			s.until("pauses InfraMachine cp-1")
			s.Terminate(s.cp)
			s.DeleteInfra(s.cp)
			s.Run()
			s.saw("starts a run for the infra-deletion", "unpauses InfraMachine cp-1", "provider destroys vm-cp-1")
		}},
		{"a pause that is taken off is put back", paused, func(s *stage) {
			volume := s.disk(s.worker, steptest.Disk{ID: "pv", Persistent: true, Stuck: true})
			s.worker.Drain.VolumesTimeout = time.Minute
			unblock := s.block(s.worker)
			s.Unpause(s.worker)
			unblock()
			s.removed(s.worker)
			s.saw("decom's pause was missing")
			assert.False(s.t, volume.Gone)
		}},
		{"a pause is put back while an operator has paused the run", paused, func(s *stage) {
			s.block(s.worker)
			s.intervene(s.worker, teardown.ActionPause)
			s.Unpause(s.worker)
			s.blocked(s.worker, teardown.Drain, teardown.ReasonPaused)
			assert.True(s.t, s.worker.Infra.PausedByDecom)
		}},
		{"a pause that is taken off too late is reported", paused, func(s *stage) {
			s.Delete(s.worker)
			s.until("machine-ctl deletes InfraMachine")
			s.Unpause(s.worker)
			s.removed(s.worker)
			s.saw("whose provider destroys every disk")
		}},
		{"a pause that is taken off during a reboot is put back", paused, func(s *stage) {
			s.Sicken(s.cp)
			s.until("decom restarts")
			s.Unpause(s.cp)
			s.intact(s.cp)
			s.times(2, "decom pauses")
		}},
		{"a record that is removed during a reboot is put back and no reboot is repeated", paused, func(s *stage) {
			s.Sicken(s.worker)
			s.until("reboot waits")
			s.RemoveRecord(s.worker)
			s.Crash()
			s.intact(s.worker)
			assert.Equal(s.t, 1, s.worker.VM.Restarts)
			assert.False(s.t, s.worker.Record().LastReboot.IsZero())
		}},
		{"on OpenShift hooks that are taken off are reported", openShift, func(s *stage) {
			unblock := s.block(s.worker)
			s.Unhook(s.worker)
			unblock()
			s.removed(s.worker)
			s.times(1, "the order of the steps is not enforced")
		}},
		{"a run for another trigger leaves a lost run's marks alone", paused, func(s *stage) {
			s.block(s.worker)
			s.Sleep(steptest.Starter)
			s.Terminate(s.worker)
			s.StartByHand(s.worker, teardown.InfraDeletion)
			s.Run()
			s.never("unpauses")
			s.Wake(steptest.Starter)
			s.blocked(s.worker, teardown.Drain, teardown.ReasonEviction)
		}},
		{"a run whose cluster another installation has claimed stops and changes nothing", paused, func(s *stage) {
			unblock := s.block(s.worker)
			s.do("another installation claims the cluster", func() { s.Cluster.Rival = true })
			s.stopped(s.worker, "served by another decom")
			unblock()
			s.Run()
			s.never("unpauses", "decom evicts", "releases")
		}},
	})
}

func TestAMachineThatIsRemovedByForce(t *testing.T) {
	play(t, []scenario{
		{"a stripped Machine's Node stays cordoned and its VM goes without its volumes", paused, func(s *stage) {
			volume := s.disk(s.worker, steptest.Disk{ID: "pv", Persistent: true})
			s.block(s.worker)
			s.Strip(s.worker)
			s.removed(s.worker)
			s.ended(s.worker, teardown.DestroyVM, teardown.Done)
			s.never("uncordons")
			assert.False(s.t, volume.Gone)
		}},
		{"a run by hand does not take over the authority of a stripped Machine's deletion", paused, func(s *stage) {
			volume := s.disk(s.worker, steptest.Disk{ID: "pv", Persistent: true})
			s.block(s.worker)
			s.Terminate(s.worker)
			s.Strip(s.worker)
			s.StartByHand(s.worker, teardown.InfraDeletion)
			s.removed(s.worker)
			s.saw("its deletion has a run of its own", "decom destroys")
			assert.False(s.t, volume.Gone)
		}},
		{"a stripped Machine's report waits for its provider", awsLike, func(s *stage) {
			s.block(s.worker)
			s.Sleep(steptest.ProviderController)
			s.Strip(s.worker)
			s.RunFor(time.Minute)
			require.False(s.t, s.RunOf(s.worker).Closed)
			s.Wake(steptest.ProviderController)
			s.ended(s.worker, teardown.DestroyVM, teardown.Done)
			s.never("uncordons", "left-over")
		}},
		{"a stripped control plane's member leaves before its VM ends", cluster(steptest.PauseToDetach), func(s *stage) {
			s.block(s.cp)
			s.Strip(s.cp)
			s.removed(s.cp)
			s.saw("decom removes", "decom unpauses", "provider destroys")
		}},
		{"a lost run is opened again from its authority", paused, func(s *stage) {
			s.block(s.worker)
			s.Terminate(s.worker)
			s.Strip(s.worker)
			s.removed(s.worker)
			s.saw("goes on from what an earlier one verified")
		}},
		{"a pause with no Machine and no authority is lifted", paused, func(s *stage) {
			s.NoSystemNamespace = true
			s.block(s.worker)
			s.Terminate(s.worker)
			s.Strip(s.worker)
			s.removed(s.worker)
			s.saw("starter unpauses", "provider destroys")
		}},
		{"a run with no authority leaves a stripped Machine's VM to its provider", paused, func(s *stage) {
			s.NoSystemNamespace = true
			s.block(s.worker)
			s.Strip(s.worker)
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, "node/worker-1")
			s.saw("decom unpauses", "provider destroys")
		}},
		{"the VM of an InfraMachine that was orphaned is spared and reported", paused, func(s *stage) {
			s.block(s.worker)
			s.worker.Infra.Orphaned = true
			s.Strip(s.worker)
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, s.worker.VM.ID)
			s.saw("decom unpauses", "decom uncordons")
			s.never("destroys")
		}},
		{"the VM of a Machine that was restored is no leftover", paused, func(s *stage) {
			s.block(s.cp)
			restored := s.Restore(s.cp)
			s.intact(restored)
			for _, outcome := range s.RunOf(s.cp).Outcomes {
				assert.Empty(s.t, outcome.Leftovers, outcome.Summary)
			}
			s.saw("lives on, since Machine default/cp-1 has it")
		}},
		{"another party's pre-drain hook holds a VM that its provider let go of", awsLike, func(s *stage) {
			s.worker.Holds.OthersDrain = []string{"backup"}
			s.StripInfra(s.worker)
			s.Delete(s.worker)
			s.blocked(s.worker, teardown.DestroyVM, teardown.ReasonForeignHook)
			s.never("destroys")
		}},
		{"a control plane whose VM ends regardless is not kept while etcd cannot be checked", awsLike, func(s *stage) {
			s.Outage(steptest.WorkloadAPI)
			s.DeleteInfra(s.cp)
			s.Delete(s.cp)
			s.Run()
			assert.True(s.t, s.cp.Gone)
		}},
		{"a VM that its provider let go of is not destroyed under Pods that were never evicted", awsLike, func(s *stage) {
			s.block(s.worker)
			s.StripInfra(s.worker)
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, s.worker.VM.ID)
			s.never("destroys")
		}},
		{"those Pods also keep their VM where Cluster API drains nothing for want of a control plane", steptest.Config{Provider: steptest.ProviderFirst, ControlPlanes: 1, Workers: 1}, func(s *stage) {
			s.block(s.worker)
			s.Delete(s.cp)
			s.StripInfra(s.worker)
			s.Delete(s.worker)
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, s.worker.VM.ID)
			s.never("destroys")
		}},
	})
}

func TestANodeThatOutlivesItsVM(t *testing.T) {
	play(t, []scenario{
		{"a Node that Cluster API gives up on is deleted", cluster(steptest.NoAdapter), func(s *stage) {
			s.worker.ForgetsNode = true
			s.Delete(s.worker)
			s.removed(s.worker)
			s.saw("provider destroys", "decom deletes Node worker-1")
		}},
		{"a Node that cannot be deleted is left over", paused, func(s *stage) {
			s.worker.ForgetsNode = true
			s.Outage(steptest.DeleteNode)
			s.Delete(s.worker)
			s.ended(s.worker, teardown.DestroyVM, teardown.LeftOver, "node/worker-1")
			s.saw("removes Machine worker-1", "destroy-vm left-over")
		}},
		{"a newcomer's Node with no provider ID yet is not deleted", awsLike, func(s *stage) {
			s.worker.ForgetsNode = true
			s.Delete(s.worker)
			s.until("shows vm-worker-1 as gone")
			s.TakeName(s.worker).Node.ProviderID = ""
			s.removed(s.worker)
			s.never("decom deletes Node")
		}},
	})
}
