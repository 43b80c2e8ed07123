package steptest

import (
	"context"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/decom/decom/internal/slot"
	"github.com/decom/decom/internal/teardown"
)

const (
	firstPause = time.Second
	// restTime is how long nothing must change before the world counts as being at rest. It is longer than every
	// timeout of a step but the day for which a clean-up on Gardener is tried.
	restTime   = 30 * time.Minute
	mostRounds = 2000
)

// goal is where the scenario wants the world to stop.
type goal struct {
	text      string
	call      Call
	reached   bool
	loseReply Call
}

type timer struct {
	at   time.Time
	fire func()
}

// After calls fire between two rounds, once the time has passed.
func (w *World) After(wait time.Duration, fire func()) {
	at := time.Now().Add(wait)
	i := slices.IndexFunc(w.timers, func(t timer) bool { return t.at.After(at) })
	if i < 0 {
		i = len(w.timers)
	}
	w.timers = slices.Insert(w.timers, i, timer{at, fire})
}

// Run lets the world go on until it is at rest.
func (w *World) Run() {
	w.RunFor(restTime)
	if w.goal.reached {
		return
	}
	for _, m := range w.Machines {
		w.judgeFinalizer(m)
		w.judgeServing(m)
	}
}

// RunFor lets the world go on until nothing has changed for the given time.
func (w *World) RunFor(quiet time.Duration) {
	pause, lastChange := firstPause, time.Now()
	for range mostRounds {
		changes := w.changes
		busy := w.round()
		if w.goal.reached {
			return
		}
		if w.changes != changes || busy {
			pause, lastChange = firstPause, time.Now()
			continue
		}
		rest := quiet - time.Since(lastChange)
		if len(w.timers) > 0 && quiet >= restTime {
			rest = max(rest, time.Until(w.timers[0].at))
		}
		if rest <= 0 || w.idle() {
			return
		}
		if len(w.timers) > 0 {
			rest = min(rest, time.Until(w.timers[0].at))
		}
		time.Sleep(min(pause, rest))
		pause *= 3
	}
	w.violate("the world never comes to rest")
}

// idle reports whether nothing is left that the clock could set off.
func (w *World) idle() bool {
	return len(w.timers) == 0 && !w.maintains() && !slices.ContainsFunc(w.Machines, func(m *Machine) bool {
		return m.run != nil && !m.run.Closed || !m.Gone && (m.deleting() || m.Health.Request != "")
	})
}

// Until runs until the transcript gets a line with this text, and reports whether it did. A pass that made the
// change stays suspended before it has its reply.
func (w *World) Until(text string) bool {
	w.goal.text = text
	return w.pursue()
}

// UntilCall runs until a pass is about to make this call, and reports whether one was.
func (w *World) UntilCall(call Call) bool {
	w.goal.call = call
	return w.pursue()
}

func (w *World) pursue() bool {
	w.Run()
	reached := w.goal.reached
	w.goal = goal{loseReply: w.goal.loseReply}
	return reached
}

// round gives everybody one turn, and reports whether a pass is suspended.
func (w *World) round() (busy bool) {
	for len(w.timers) > 0 && !w.timers[0].at.After(time.Now()) {
		fire := w.timers[0].fire
		w.timers = w.timers[1:]
		fire()
	}
	_, down := w.broken[ManagementAPI]
	for _, m := range w.Machines {
		if !m.Gone && !down && w.acts(Starter) && !w.Cluster.Rival {
			w.runStarter(m)
		}
	}
	if !down && w.acts(Starter) && !w.Cluster.Rival {
		w.findOrphans()
	}
	for _, mt := range w.Maintenances {
		if !down && w.acts(Starter) && w.acts(Temporal) && !w.Cluster.Rival {
			w.openWorkflow(mt)
		}
		if mt.coordinate != nil && w.acts(Workers) && w.acts(Temporal) && w.runMaintenance(mt) {
			busy = true
		}
	}
	for _, r := range w.Runs {
		if w.acts(Workers) && w.acts(Temporal) && w.runWorkflow(r) {
			busy = true
		}
	}
	if w.runZombies() {
		busy = true
	}
	w.runCustomWork()
	w.runControllers()
	w.sweepLeases()
	return busy
}

func (w *World) acts(who Actor) bool { return !w.goal.reached && !slices.Contains(w.asleep, who) }

// runControllers goes from the cloud upwards, so that each act of a controller is seen by a pass before the next
// one follows from it.
func (w *World) runControllers() {
	for _, m := range w.Machines {
		if w.acts(CloudItself) {
			w.runCloud(m.VM)
		}
		if m.API == teardown.ClusterAPI && w.acts(ProviderController) {
			w.runProvider(m)
		}
		if m.API == teardown.ClusterAPI && w.acts(GarbageCollector) {
			w.collectInfra(m)
		}
	}
	for _, n := range w.Nodes {
		if w.acts(Kubelet) {
			w.runKubelet(n)
		}
	}
	if w.acts(Kubelet) {
		w.runHelpers()
	}
	if w.acts(etcd) {
		w.runEtcd()
	}
	if w.Cluster.Paused {
		return
	}
	for _, m := range w.Machines {
		if w.acts(Owner) {
			w.runOwner(m)
		}
		if m.checked && !m.Gone && !m.deleting() && !m.Paused && !m.SkipsRemediation && w.acts(HealthCheck) {
			w.runHealthCheck(m)
		}
		if m.deleting() && !m.letGo && !m.Paused && w.acts(MachineController) {
			w.runMachineController(m)
		}
	}
	if len(w.sets) > 0 && !w.ending() && w.acts(Owner) {
		w.runDeployment()
	}
	if w.config.Kubeadm && w.acts(ControlPlaneController) {
		w.runKubeadm()
	}
	if w.config.API == teardown.OpenShift && w.acts(EtcdOperator) {
		w.runEtcdOperator()
	}
	if w.config.API == teardown.OpenShift && w.acts(Owner) {
		w.runControlPlaneMachineSet()
	}
}

func (w *World) runMachineController(m *Machine) {
	switch m.API {
	case teardown.ClusterAPI:
		w.runClusterAPI(m)
	case teardown.OpenShift:
		w.runMachineAPI(m)
	case teardown.Gardener:
		w.runGardener(m)
	}
}

// sweepLeases frees a Lease that a terminated run or a late attempt has left, as the sweep does. A run that was not
// disturbed gets no such help.
func (w *World) sweepLeases() {
	abandoned := func(m *Machine) bool {
		return m.raced && m.run.Closed && slices.ContainsFunc(w.leases, func(lease *coordinationv1.Lease) bool { return holderOf(lease) == m.Name })
	}
	if len(w.leases) > 0 && !w.goal.reached && slices.ContainsFunc(w.Machines, abandoned) {
		// A sweep that fails is repeated in the next round.
		_ = slot.FreeAbandoned(context.Background(), leaseClient{w: w}, teardown.Target{Namespace: namespace, Cluster: clusterName}, w.isOpen)
	}
}
