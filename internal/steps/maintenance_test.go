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

var (
	owned   = steptest.Config{ControlPlanes: 3, Workers: 3, Kubeadm: true, Replaces: true, MachineDeployment: true}
	reboot  = v1alpha1.MaintenanceSpec{Action: v1alpha1.Reboot}
	replace = v1alpha1.MaintenanceSpec{Action: v1alpha1.Replace}
)

// shows runs the world to rest, and expects the Maintenance in this phase.
func (s *stage) shows(mt *steptest.Maintenance, phase v1alpha1.MaintenancePhase, message string) {
	s.t.Helper()
	s.Run()
	require.Equal(s.t, phase, mt.Status.Phase, mt.Status.Message)
	assert.Contains(s.t, mt.Status.Message, message)
}

// stalls expects a wait that needs nobody at first, and a person once the machine timeout is over.
func (s *stage) stalls(mt *steptest.Maintenance, message string) {
	s.t.Helper()
	s.RunFor(time.Minute)
	require.Equal(s.t, v1alpha1.MaintenanceWaiting, mt.Status.Phase, mt.Status.Message)
	assert.Contains(s.t, mt.Status.Message, message)
	s.RunFor(mt.Spec.MachineTimeout.Duration)
	s.shows(mt, v1alpha1.MaintenanceBlocked, message)
}

func TestPlannedReboots(t *testing.T) {
	stopping := owned
	stopping.StopAPIServer = true
	play(t, []scenario{
		{"Control planes are rebooted first, and the leader last", stopping, func(s *stage) {
			s.Lead(s.cp)
			s.Watch(s.cp)
			s.shows(s.Maintain(v1alpha1.MaintenanceSpec{Action: v1alpha1.Reboot, MaxUnavailable: 3}, s.worker, s.cp, s.cp2), v1alpha1.MaintenanceDone, "rebooted 3 machines")
			s.saw("restarts vm-cp-2", "attaches vm-cp-2", "detaches vm-cp-1", "moves etcd's leadership", "health check off cp-1", "helper's Pod on cp-1", "restarts vm-cp-1", "cordons Node worker-1")
			s.never("requests the remediation")
			s.intact(s.cp)
		}},
		{"A planned reboot outwaits the drain timeout, and cannot be skipped", owned, func(s *stage) {
			s.pod(s.worker, "db").Protected, s.worker.Drain.PodsTimeout = true, time.Minute
			mt := s.Maintain(reboot, s.worker)
			s.shows(mt, v1alpha1.MaintenanceBlocked, "cannot evict Pod db")
			s.refused(s.worker, teardown.ActionSkip, "")
			s.DeleteMaintenance(mt)
			s.intact(s.worker)
			assert.True(s.t, mt.Gone)
			s.never("restarts", "evicts")
		}},
		{"A machine that does not come back stops a Maintenance until it may go on", owned, func(s *stage) {
			s.worker.VM.Cure = steptest.NoCure
			s.Watch(s.worker)
			mt := s.Maintain(reboot, s.worker, s.Machine("worker-2"))
			s.shows(mt, v1alpha1.MaintenanceFailed, "it did not come back")
			s.saw("lists worker-1 as Failed", "requests the remediation of worker-1")
			s.never("cordons Node worker-2")
			s.EditMaintenance(mt, "raises maxFailures of", func() { mt.Spec.MaxFailures = 1 })
			s.shows(mt, v1alpha1.MaintenanceDone, "rebooted 1 machine; failed: worker-1")
		}},
		{"A planned reboot gives way to a control plane's deletion", owned, func(s *stage) {
			pod := s.pod(s.cp, "db")
			pod.Protected = true
			mt := s.Maintain(reboot, s.cp)
			s.blocked(s.cp, teardown.Drain, teardown.ReasonEviction)
			s.Delete(s.cp2)
			s.removed(s.cp2)
			s.saw("attaches vm-cp-1", "detaches vm-cp-2")
			s.do("the budget gets room", func() { pod.Protected = false })
			s.shows(mt, v1alpha1.MaintenanceDone, "rebooted 1 machine")
		}},
		{"A window closes on a machine that has been begun", owned, func(s *stage) {
			s.pod(s.worker, "slow").Grace = 10 * time.Minute
			time.Sleep(5 * time.Minute)
			mt := s.Maintain(v1alpha1.MaintenanceSpec{Action: v1alpha1.Reboot, Windows: steptest.Hourly(time.Minute)}, s.worker, s.Machine("worker-2"))
			s.shows(mt, v1alpha1.MaintenanceDone, "rebooted 2 machines")
			s.saw("opens at Sat 2000-01-01 01:00", "lists worker-1 as Begun", "lists worker-1 as Done", "opens at Sat 2000-01-01 02:00", "lists worker-2 as Begun")
		}},
		{"An unhealthy machine uses up maxUnavailable", owned, func(s *stage) {
			s.PowerOff(s.Machine("worker-3"))
			mt := s.Maintain(reboot, s.worker)
			s.shows(mt, v1alpha1.MaintenanceBlocked, "Machine worker-3 is not available, and maxUnavailable is 1")
			s.Recover(s.Machine("worker-3"))
			s.shows(mt, v1alpha1.MaintenanceDone, "rebooted 1 machine")
		}},
		{"A wait for a machine that never joins comes to block", owned, func(s *stage) {
			s.Cloud.NeverJoins = true
			s.ScaleWorkers(1)
			s.until("creates Machine worker-4")
			mt := s.Maintain(reboot, s.worker)
			s.stalls(mt, "Machine worker-4 is not available, and maxUnavailable is 1")
			s.ScaleWorkers(-1)
			s.shows(mt, v1alpha1.MaintenanceDone, "rebooted 1 machine")
			assert.Nil(s.t, mt.Status.WaitingSince)
		}},
		{"A wait for a control plane that is never created comes to block", owned, func(s *stage) {
			s.Delete(s.cp2)
			s.until("cp-2 finish")
			s.Sleep(steptest.Owner)
			mt := s.Maintain(reboot, s.cp)
			s.stalls(mt, "to have all its replicas")
			s.Wake(steptest.Owner)
			s.shows(mt, v1alpha1.MaintenanceDone, "rebooted 1 machine")
		}},
		{"A reboot is refused where the cloud cannot", cluster(steptest.NoAdapter), func(s *stage) {
			s.shows(s.Maintain(reboot, s.worker), v1alpha1.MaintenanceRefused, "decom cannot reboot it")
			s.never("taint", "starts a run")
		}},
	})
}

func TestReplacements(t *testing.T) {
	play(t, []scenario{
		{"A worker is deleted once its replacement is available", owned, func(s *stage) {
			s.pod(s.worker, "web")
			mt := s.Maintain(replace, s.worker)
			s.until("takes worker-1 out")
			s.LoseTemporal()
			s.shows(mt, v1alpha1.MaintenanceDone, "replaced 1 machine")
			s.saw("creates Machine worker-4", "registers Node worker-4", "decom deletes Machine worker-1", "evicts Pod web")
			s.times(1, "creates Machine")
		}},
		{"A control plane is replaced before the next goes", owned, func(s *stage) {
			s.shows(s.Maintain(replace, s.cp, s.cp2), v1alpha1.MaintenanceDone, "replaced 2 machines")
			s.saw("decom deletes Machine cp-1", "promotes m-cp-4", "decom deletes Machine cp-2")
		}},
		{"A replacement that never joins is the one to go", owned, func(s *stage) {
			s.Cloud.NeverJoins = true
			s.shows(s.Maintain(replace, s.worker, s.Machine("worker-2")), v1alpha1.MaintenanceFailed, "its replacement did not become available")
			s.removed(s.Machine("worker-4"))
			s.intact(s.worker)
		}},
		{"A set that needs the replacement after all keeps it", owned, func(s *stage) {
			mt := s.Maintain(replace, s.worker)
			s.until("creates Machine worker-4")
			s.Sleep(steptest.Owner)
			s.DeleteMaintenance(mt)
			s.until("puts worker-1 back")
			s.Delete(s.Machine("worker-3"))
			s.Wake(steptest.Owner)
			s.intact(s.Machine("worker-4"))
			s.saw("marks worker-4 for", "takes its mark for the scale-down off worker-4", "removes Maintenance")
		}},
		{"A stale pass of the set deletes no other machine", owned, func(s *stage) {
			s.pod(s.Machine("worker-2"), "web")
			mt := s.Maintain(replace, s.worker)
			s.until("creates Machine worker-4")
			s.Readopt(s.worker)
			s.shows(mt, v1alpha1.MaintenanceDone, "replaced 1 machine")
			s.times(1, "deletes Machine")
		}},
		{"A rollout takes a machine that has left its set", owned, func(s *stage) {
			mt := s.Maintain(replace, s.worker)
			s.until("creates Machine worker-4")
			s.RollOut()
			s.shows(mt, v1alpha1.MaintenanceDone, "skipped: worker-1")
			s.saw("puts worker-1 back", "owner deletes Machine worker-1")
			assert.Equal(s.t, owned.Workers, s.Available())
		}},
		{"Two Maintenances take turns", owned, func(s *stage) {
			second := s.Machine("worker-2")
			first, other := s.Maintain(replace, s.worker, second), s.Maintain(reboot, second, s.Machine("worker-3"))
			s.shows(first, v1alpha1.MaintenanceDone, "replaced 2 machines")
			s.shows(other, v1alpha1.MaintenanceDone, "rebooted 1 machine; skipped: worker-2")
			s.saw("lists worker-2 as Done", "lists worker-3 as Begun")
		}},
		{"A late attempt's cordon comes off with the Maintenance", owned, func(s *stage) {
			mt := s.Maintain(reboot, s.worker)
			s.until("detach-lb skipped")
			s.untilCall(steptest.PatchNode)
			s.Duplicate(s.worker)
			s.DeleteMaintenance(mt)
			s.intact(s.worker)
			s.saw("worker-1 finish done", "cordons Node worker-1", "uncordons Node worker-1")
		}},
	})
}
