package step

import (
	"log/slog"
	"time"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// View is one pass's reading of a machine. It asks each system only when a step needs it, and for each thing only
// once. It keeps no connection for the next pass, so new credentials take effect. No method changes the world.
type View struct {
	Step    teardown.Step
	Trigger teardown.Trigger
	Machine teardown.Machine
	// Inventory grows with the readings. Every edit of the Machine stores it in the record and the authority.
	Inventory teardown.Inventory
	// Clocks travel in the heartbeat, so that a retry does not reset them.
	Clocks *teardown.Clocks
	// Began is when the step was taken up. The time for which its worker was away does not count.
	Began time.Time
	// These three times are the Runner's.
	DetachSettle, ProviderGrace, ServiceDrainTime time.Duration
	Log                                           *slog.Logger

	execution *Execution
	cloud     cloudReadings
	etcd      etcdReadings
	workload  workloadReadings
	apiServer apiServerReadings
	leases    leaseReadings
	custom    customReadings
	group     reading[teardown.Group]
	wishes    wishes
	// authorisedAt is when the latest reading began that allowed the run to act. replies has that reading's answers, so
	// that what directly follows it need not ask for the same objects, or for the stop switch, again.
	authorisedAt time.Time
	replies      *kube.Replies
	// unlocated is why the VM could not be located, in a run that has no authority to go by.
	unlocated error
	// hearsay means that only the record and Temporal name the VM, since the InfraMachine is gone.
	hearsay bool
	// recordDiffers means that the Machine's own record has yet to be replaced by the authority's.
	recordDiffers bool
	// forecast is set only in a plan.
	forecast *forecast
}

func (e *Execution) newView() *View {
	v := &View{Inventory: e.known, replies: &kube.Replies{MaxAge: readingLife}}
	v.attach(e)
	return v
}

func (v *View) attach(e *Execution) {
	v.execution, v.Step, v.Trigger, v.Clocks, v.Began, v.Log = e, e.name, e.input.Trigger, &e.progress.Clocks, e.began, e.log
	v.DetachSettle, v.ProviderGrace, v.ServiceDrainTime = e.runner.DetachSettle, e.runner.ProviderGrace, e.runner.ServiceDrainTime
	v.custom = customReadings{}
}

func (v *View) runner() *Runner { return v.execution.runner }

// Input returns what the workflow passed to this step. It is a request, and never authority.
func (v *View) Input() teardown.StepInput { return v.execution.input }

// Actor says who did the step's work: decom, if it has sent the step's request.
func (v *View) Actor() teardown.Actor {
	if v.execution.progress.Acted {
		return teardown.Decom
	}
	return teardown.Native
}

// Obstacle returns its argument in a run. A plan shows an obstacle once and then gets nil for it, so that it can
// tell what would follow.
func (v *View) Obstacle(err error) error {
	if err != nil && v.forecast != nil && v.forecast.shown[err.Error()] {
		return nil
	}
	return err
}

func (v *View) close() {
	if v.cloud.session != nil {
		v.cloud.session.Close()
	}
	if v.etcd.client != nil {
		v.etcd.client.Close()
	}
	if v.workload.cluster != nil {
		v.workload.cluster.Close()
	}
}

// reading is an answer that is asked for once. A failure is kept too, so that a system that hangs costs one wait.
type reading[T any] struct {
	value T
	err   error
	done  bool
}

func (r *reading[T]) get(ask func() (T, error)) (T, error) {
	if !r.done {
		r.value, r.err = ask()
		r.done = true
	}
	return r.value, r.err
}

func known[T any](value T) reading[T] { return reading[T]{value: value, done: true} }

// readings has one reading for each name.
type readings[T any] map[string]*reading[T]

func (r *readings[T]) of(name string) *reading[T] {
	if *r == nil {
		*r = readings[T]{}
	}
	if (*r)[name] == nil {
		(*r)[name] = &reading[T]{}
	}
	return (*r)[name]
}
