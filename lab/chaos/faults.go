package chaos

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/decom/decom/lab"
)

// fault is one way to disturb a run. Runs whose faults have the same family can share a strike.
type fault struct {
	name, family string
	// strike comes while calls are held at their points. It is nil for a fault that needs no moment.
	strike func(context.Context, *strike) error
	// after holds the reply to a side effect, and not its request.
	after bool
	// slowJob keeps the point's cloud job pending until the next worker has taken over.
	slowJob bool
	flaky   bool
	cuts    api
	// labWide faults hit every cluster, so they come when no other is being tried.
	labWide bool
	// once allows one strike in a round: a second could come when a Machine is gone.
	once bool
	// points returns all that the fault can be aimed at, and how many of them a full run tries.
	points func(*scenario, baseline) (points []point, tried int)
}

var (
	noFault   = &fault{name: "clean", family: "clean"}
	killAfter = &fault{name: "kill-after", family: "kill", strike: killWorker, after: true, points: everyEffect}
)

func allFaults() []*fault {
	return []*fault{
		{name: "kill-before", family: "kill", strike: killWorker, points: everyEffect},
		killAfter,
		{name: "kill-with-job-pending", family: "kill", strike: killWorker, after: true, slowJob: true, points: cloudEffects},
		{name: "freeze", family: "freeze", strike: freezeWorker, points: effectsToFreeze},
		{name: "kill-starter", family: "kill-starter", strike: killStarter, points: requestAndSome},
		cutOff(managementAPI), cutOff(workloadAPI), cutOff(cloudAPI),
		{name: "flaky-cloud", family: "flaky-cloud", flaky: true, points: repeats},
		{name: "restart-temporal", family: "restart-temporal", strike: restartTemporal, labWide: true, points: someEffects},
		{name: "lose-temporal", family: "lose-temporal", strike: loseTemporal, labWide: true, once: true, points: effectsOnAMachine},
	}
}

// strike is one blow at the runs whose calls are held.
type strike struct {
	lab   *lab.Lab
	lanes []*lane
	// first is the trial whose dice decide how long the fault lasts.
	first *trial
	holds []*hold
}

// release ends the holds. The calls go on, or else their connections break. Only the first release counts.
func (s *strike) release(goOn bool) {
	for _, h := range s.holds {
		h.verdict <- goOn
	}
	s.holds = nil
}

func (s *strike) eachLane(do func(*lane) error) (err error) {
	for _, l := range s.lanes {
		err = errors.Join(err, do(l))
	}
	return err
}

func killWorker(ctx context.Context, s *strike) error {
	for _, l := range s.lanes {
		l.killWorkers(0)
	}
	s.release(false)
	pause(ctx, s.first.between(300*time.Millisecond, 2*time.Second))
	return s.eachLane((*lane).startWorker)
}

// freezeWorker outlasts the heartbeat's timeout, and often that of the held call. The call then arrives late, and the
// old worker wakes up beside its successor.
func freezeWorker(ctx context.Context, s *strike) error {
	err := s.eachLane(func(l *lane) error { return errors.Join(l.signalWorkers(syscall.SIGSTOP), l.startWorker()) })
	pause(ctx, s.first.between(10*time.Second, longestFreeze))
	s.release(true)
	return errors.Join(err, s.eachLane(func(l *lane) error { return l.signalWorkers(syscall.SIGCONT) }))
}

func killStarter(ctx context.Context, s *strike) error {
	for _, l := range s.lanes {
		l.starter.Kill()
	}
	s.release(true)
	pause(ctx, s.first.between(2*time.Second, 8*time.Second))
	return s.eachLane((*lane).startStarter)
}

func cutOff(to api) *fault {
	name := "cut-" + string(to)
	return &fault{name: name, family: name, cuts: to, points: effectsOn(to), strike: func(ctx context.Context, s *strike) error {
		for _, l := range s.lanes {
			l.wire.cutOff(to)
			defer l.wire.cutOff("")
		}
		s.release(true)
		pause(ctx, s.first.between(10*time.Second, 20*time.Second))
		return nil
	}}
}

func restartTemporal(ctx context.Context, s *strike) error {
	s.lab.Temporal.Stop()
	s.release(true)
	pause(ctx, s.first.between(2*time.Second, 10*time.Second))
	return s.lab.Temporal.Start(ctx)
}

func loseTemporal(ctx context.Context, s *strike) error {
	if err := s.lab.Temporal.LoseDatabase(); err != nil {
		return err
	}
	s.release(true)
	return s.lab.Temporal.Start(ctx)
}
