package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

const foreignHook = "backup"

func (s *simulation) randomConfig() steptest.Config {
	config := steptest.Config{Workers: 2 + s.random.IntN(2), Replaces: s.oneIn(2), ConcurrentReboots: pick(s, 1, 1, 2)}
	switch s.random.IntN(6) {
	case 0:
		config.API = teardown.Gardener
	case 1:
		config.API, config.ControlPlanes, config.Replaces = teardown.OpenShift, pick(s, 3, 3, 4, 5), !s.oneIn(4)
	default:
		config.ControlPlanes, config.Kubeadm = pick(s, 1, 2, 3, 3, 3, 4, 5, 5), s.oneIn(2)
		if !config.Kubeadm && s.oneIn(2) {
			config.Kind = pick(s, steptest.RKE2, steptest.K3s, steptest.Unheard)
		}
		config.Provider = pick(s, steptest.PauseToRemove, steptest.PauseToRemove, steptest.ProviderFirst, steptest.ProviderFirst,
			steptest.PauseToDetach, steptest.ProviderDestroys, steptest.NoAdapter)
		config.ServiceDrainTime = pick(s, 0, 0, 45*time.Second)
		config.StopAPIServer, config.ExternalEtcd = s.oneIn(2), config.Kind == "" && s.oneIn(10)
	}
	return config
}

// build makes a world in which everything that will matter can be seen beforehand.
func (s *simulation) build(config steptest.Config) {
	s.World, s.config = steptest.New(config), config
	last := len(s.Machines) - 1
	s.spare, s.others = s.Machines[last], slices.Clone(s.Machines[:last])
	s.Event(fmt.Sprintf("the world is %+v", config))
	s.Policy.MaxReboots, s.Policy.RequireApproval = pick(s, 0, 1, 1, 2), s.oneIn(8)
	s.Policy.DeleteOwnerless, s.Policy.ForceDrainWhenOff = s.oneIn(2), s.oneIn(3)
	s.Cloud.NoExpunge = config.API == teardown.ClusterAPI && config.Provider == steptest.PauseToRemove && s.oneIn(8)
	for _, m := range s.others {
		s.furnish(m)
	}
	s.addCustomSteps()
	if config.ControlPlanes == 0 {
		return
	}
	controlPlanes := s.others[:config.ControlPlanes]
	s.Lead(pick(s, controlPlanes...))
	for _, m := range controlPlanes {
		if config.ControlPlanes > 2 && s.oneIn(10) {
			s.takeDown(m)
		}
	}
	if config.API == teardown.ClusterAPI && !config.ExternalEtcd && s.oneIn(10) {
		learner := s.Create(true)
		learner.Member.Lagging = true
		s.others = append(s.others, learner)
	}
}

// furnish gives a machine its Pods, disks, NICs and settings.
func (s *simulation) furnish(m *steptest.Machine) {
	decomDrains := s.config.API == teardown.ClusterAPI
	for i := range s.random.IntN(3) {
		// Only where decom drains does it read budgets.
		pod := &steptest.Pod{Name: m.Name + "-pod-" + strconv.Itoa(i), Wave: s.random.IntN(2), Protected: decomDrains && s.oneIn(8)}
		switch kind := s.random.IntN(8); {
		case !decomDrains || pod.Protected:
		case kind == 0:
			pod.Owner, pod.Returns = pod.Name, 1+s.random.IntN(5)
		case kind == 1:
			pod.WaitCompleted, pod.Completed = true, true
		}
		m.Node.Pods = append(m.Node.Pods, pod)
	}
	m.Node.Excluded, m.Node.RefusesMarks = m.ControlPlane && s.oneIn(2), s.oneIn(15)
	if s.oneIn(3) {
		m.VM.Disks = append(m.VM.Disks, &steptest.Disk{ID: "disk-" + m.Name, Outlives: s.config.API != teardown.OpenShift && s.oneIn(3)})
	}
	if s.oneIn(4) {
		m.VM.Disks = append(m.VM.Disks, &steptest.Disk{ID: "pv-" + m.Name, Persistent: true})
	}
	if s.oneIn(4) {
		m.VM.NICs[0].Outlives = true
	}
	if s.oneIn(6) {
		m.VM.NICs = append(m.VM.NICs, &steptest.NIC{ID: "user-nic-" + m.Name, Users: true})
	}
	if decomDrains && s.oneIn(6) {
		m.Drain.PodsTimeout, m.Drain.VolumesTimeout = 2*time.Minute, time.Minute
	}
	// A Pod that stays keeps its volume, which no plan can tell from one that is about to detach.
	hasVolume := slices.ContainsFunc(m.VM.Disks, func(disk *steptest.Disk) bool { return disk.Persistent })
	m.Drain.SkipPods = s.config.API != teardown.Gardener && !hasVolume && s.oneIn(15)
	m.ForeignFinalizer = s.oneIn(15)
	if m.ControlPlane && s.config.Kind == steptest.K3s && s.oneIn(2) {
		s.PrepareScaleDown(m)
	}
	if s.config.API != teardown.Gardener && s.oneIn(15) {
		m.Holds.OthersDrain = append(slices.Clone(m.Holds.OthersDrain), foreignHook)
	}
	if s.config.API != teardown.Gardener && s.oneIn(15) {
		m.Holds.OthersTerminate = append(slices.Clone(m.Holds.OthersTerminate), foreignHook)
	}
}

// addHiddenTroubles adds what shows only once a run meets it, so that no plan could foresee it.
func (s *simulation) addHiddenTroubles() {
	for _, m := range s.others {
		m.VM.Cure = pick(s, steptest.AnyRestart, steptest.AnyRestart, steptest.HardRestart, steptest.NoCure, steptest.NoBoot)
		m.VM.Forgotten, m.ForgetsNode = s.oneIn(12), s.oneIn(4)
		if m.ControlPlane && s.config.StopAPIServer && s.oneIn(3) {
			m.VM.Helper = pick(s, steptest.HelperRefused, steptest.HelperNeverStarts, steptest.HelperStartsLate, steptest.HelperFindsNothing, steptest.HelperUnseen)
		}
		for _, disk := range m.VM.Disks {
			disk.Stuck = disk.Persistent && s.oneIn(3)
		}
		if s.config.API != teardown.ClusterAPI && len(m.Node.Pods) > 0 && s.oneIn(6) {
			m.Node.Pods[0].Protected = true
		}
	}
}

// lift takes away the obstacles that other parties have put in the machine's way.
func (s *simulation) lift(m *steptest.Machine) {
	for _, pod := range m.Node.Pods {
		pod.Protected = false
	}
	for _, disk := range m.VM.Disks {
		disk.Stuck = false
	}
	foreign := func(hook string) bool { return hook == foreignHook }
	m.Holds.OthersDrain = slices.DeleteFunc(slices.Clone(m.Holds.OthersDrain), foreign)
	m.Holds.OthersTerminate = slices.DeleteFunc(slices.Clone(m.Holds.OthersTerminate), foreign)
}

// takeDown stops a control plane's member, with no health check to notice.
func (s *simulation) takeDown(m *steptest.Machine) {
	if s.oneIn(2) && m.VM.Power == teardown.PowerOn {
		s.PowerOff(m)
	} else if m.Member != nil {
		s.CrashMember(m)
	}
}

// fail makes a machine unhealthy under a health check.
func (s *simulation) fail(m *steptest.Machine) {
	if m.VM.Power == teardown.PowerOn {
		pick(s, s.Hang, s.Sicken, s.PowerOff)(m)
	}
	s.Watch(m)
}
