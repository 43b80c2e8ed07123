package simulation

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/step/steptest"
)

// PlayMaintenance plays one seed in a world with a Maintenance or two, under the faults and events of any other world.
func PlayMaintenance(seed uint64) Result {
	s := newSimulation(seed)
	s.build(steptest.Config{
		ControlPlanes: pick(s, 3, 3, 3, 4, 5), Workers: 3 + s.random.IntN(3), Kubeadm: true, Replaces: true, MachineDeployment: true,
		Provider:      pick(s, steptest.PauseToRemove, steptest.ProviderFirst, steptest.PauseToDetach, steptest.ProviderDestroys),
		StopAPIServer: s.oneIn(2), ExternalEtcd: s.oneIn(10), ServiceDrainTime: pick(s, 0, 0, 45*time.Second),
	})
	defer s.Close()
	// Most worlds are mended first, since a Maintenance that is blocked from its start shows little.
	mended := !s.oneIn(4)
	if !mended {
		s.addHiddenTroubles()
	}
	for _, m := range s.others {
		if s.oneIn(2) {
			s.Watch(m)
		}
		if mended {
			s.mend(m)
		}
	}
	s.Cloud.NeverJoins = s.oneIn(10)
	s.faultsLeft, s.odds, s.Disturb = s.random.IntN(7), pick(s, 30, 100, 300), s.disturb
	s.maintain()
	for range s.random.IntN(4) {
		s.schedule(s.upset)
	}
	for _, event := range []func(){s.request, s.incident, s.beCareless} {
		if s.oneIn(3) {
			s.schedule(event)
		}
	}
	s.playOut()
	s.result.Maintenances = map[v1alpha1.MaintenancePhase]int{}
	if len(s.Judge()) == 0 {
		s.resolve()
	}
	for _, mt := range s.Maintenances {
		s.result.Maintenances[cmp.Or(mt.Status.Phase, v1alpha1.MaintenanceCancelled)]++
	}
	if len(s.Judge()) == 0 {
		s.callOff()
	}
	return s.conclude()
}

func (s *simulation) mend(m *steptest.Machine) {
	s.lift(m)
	s.Recover(m)
	if m.ForeignFinalizer = false; m.Member != nil {
		m.Member.Lagging = false
	}
}

func (s *simulation) maintain() {
	spec := v1alpha1.MaintenanceSpec{
		Action: pick(s, v1alpha1.Replace, v1alpha1.Reboot), MaxUnavailable: pick[int32](s, 1, 1, 2, 3), MaxFailures: pick[int32](s, 0, 0, 0, 1),
		MachineTimeout: &metav1.Duration{Duration: pick(s, 5*time.Minute, 20*time.Minute)},
	}
	if s.oneIn(4) {
		spec.Windows = steptest.Hourly(pick(s, 30*time.Second, 10*time.Minute))
	}
	workersOnly := s.oneIn(2)
	selected := slices.DeleteFunc(slices.Clone(s.others), func(m *steptest.Machine) bool { return m.Gone || m.ControlPlane && workersOnly || s.oneIn(4) })
	if len(selected) == 0 {
		spec.Selector = &metav1.LabelSelector{}
	}
	s.Maintain(spec, selected...)
}

// upset is something that happens to a Maintenance, or to the owner of its machines.
func (s *simulation) upset() {
	mt, kind := pick(s, s.Maintenances...), ""
	left := slices.IndexFunc(s.Machines, func(m *steptest.Machine) bool { return m.Set.Outside && m.DeletedAt.IsZero() })
	switch roll := s.random.IntN(10); {
	case roll <= 1:
		kind = "second Maintenance"
		s.maintain()
	case roll == 2:
		kind = "lost database"
		s.LoseTemporal()
	case roll == 3:
		kind = "rollout"
		s.RollOut()
	case roll == 4:
		kind = "scaled workers"
		s.ScaleWorkers(pick(s, -1, -1, -2, 1))
	case roll <= 6 && left >= 0:
		kind = "stale MachineSet"
		s.Readopt(s.Machines[left])
	case roll <= 6:
		kind = "paused Maintenance"
		s.EditMaintenance(mt, "pauses", func() { mt.Spec.Paused = true })
		s.later(func() { s.EditMaintenance(mt, "resumes", func() { mt.Spec.Paused = false }) })
	default:
		kind = "deleted Maintenance"
		pick(s, s.DeleteMaintenance, s.DeleteMaintenance, s.StripMaintenance)(mt)
	}
	s.result.Faults[kind]++
}

// callOff deletes every Maintenance, which must then go unless one of its machines is stuck.
func (s *simulation) callOff() {
	for _, mt := range s.Maintenances {
		s.DeleteMaintenance(mt)
	}
	s.Run()
	for _, mt := range s.Maintenances {
		if !mt.Gone && s.open() == 0 && s.ServesAPI() {
			s.result.Violations = append(s.result.Violations, "Maintenance "+mt.Name+" cannot be deleted: "+mt.Status.Message)
		}
	}
}
