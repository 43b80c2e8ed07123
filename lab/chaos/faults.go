package chaos

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/chaos/check"
	"github.com/decom/decom/lab/journal"
)

// fault is one way to disturb a run. Runs whose faults have the same family can share an injection.
type fault struct {
	name, family string
	// inject is called while calls are held at their points. It is nil for a clean run and for a flaky cloud.
	inject func(context.Context, *injection) error
	// after holds the reply to a side effect instead of its request.
	after bool
	// slowJob keeps the point's cloud job pending until the next worker has taken over.
	slowJob bool
	flaky   bool
	cuts    api
	// labWide faults hit every cluster, so they run when no other fault is being tried.
	labWide bool
	// postgres marks a fault that needs Temporal on PostgreSQL, and that the quick slice then has too.
	postgres bool
	// once allows only one injection in a round, because a second could come after a Machine is gone.
	once bool
	// points returns all points at which the fault can be injected, and how many of them a full run tries.
	points func(*scenario, baseline) (points []point, tried int)
}

const stayAway = "kill-and-stay-away"

var (
	noFault   = &fault{name: "clean", family: "clean"}
	killAfter = &fault{name: "kill-after", family: "kill", inject: killWorker, after: true, points: everyEffect}
)

func allFaults() []*fault {
	return []*fault{
		{name: "kill-before", family: "kill", inject: killWorker, points: everyEffect},
		killAfter,
		{name: "kill-with-job-pending", family: "kill", inject: killWorker, after: true, slowJob: true, points: cloudEffects},
		{name: stayAway, family: stayAway, inject: killAndStayAway, after: true, points: atHelperCreation},
		{name: "freeze", family: "freeze", inject: freezeWorker, points: effectsToFreeze},
		{name: "kill-starter", family: "kill-starter", inject: killStarter, points: requestAndSome},
		cutOff(managementAPI), cutOff(workloadAPI), cutOff(cloudAPI),
		{name: "flaky-cloud", family: "flaky-cloud", flaky: true, points: repeats},
		{name: "restart-temporal", family: "restart-temporal", inject: restartTemporal, labWide: true, points: someEffects},
		{name: "restart-database", family: "restart-database", inject: restartDatabase, labWide: true, postgres: true, points: someEffects},
		{name: "lose-temporal", family: "lose-temporal", inject: loseTemporal, labWide: true, once: true, points: effectsOnAMachine},
	}
}

// injection is one occurrence of a fault, shared by the runs whose calls are held.
type injection struct {
	lab    *lab.Lab
	shards []*shard
	// first is the trial whose random numbers decide how long the fault lasts.
	first *trial
	holds []*hold
}

// release ends the holds. The calls go on if proceed is set, and otherwise their connections break.
// Only the first release counts.
func (inj *injection) release(proceed bool) {
	for _, h := range inj.holds {
		h.proceed <- proceed
	}
	inj.holds = nil
}

func (inj *injection) eachShard(do func(*shard) error) (err error) {
	for _, sh := range inj.shards {
		err = errors.Join(err, do(sh))
	}
	return err
}

func killWorker(ctx context.Context, inj *injection) error {
	for _, sh := range inj.shards {
		sh.killWorkers(0)
	}
	inj.release(false)
	sleep(ctx, inj.first.between(300*time.Millisecond, 2*time.Second))
	return inj.eachShard((*shard).startWorker)
}

// killAndStayAway starts no worker until the API server that a helper has stopped is back, or until the checker is sure
// to find it overdue.
func killAndStayAway(ctx context.Context, inj *injection) error {
	inj.first.shard.killWorkers(0)
	inj.release(false)
	m := inj.first.machine
	back := func() bool {
		events := inj.first.shard.Journal.Of(m.VMName, journal.APIServerExited, journal.APIServerRestarted)
		return len(events) > 0 && time.Since(events[len(events)-1].Time) > check.ServingAfter && m.APIServerAccepts(ctx)
	}
	for overdue := time.Now().Add(check.LongestOutage + time.Minute); ctx.Err() == nil && time.Now().Before(overdue) && !back(); {
		sleep(ctx, time.Second)
	}
	return inj.first.shard.startWorker()
}

// freezeWorker suspends the worker for longer than the heartbeat timeout, and often longer than the held call's timeout.
// The call then arrives late, and the old worker wakes up beside its successor.
func freezeWorker(ctx context.Context, inj *injection) error {
	freezeErr := inj.eachShard(func(sh *shard) error {
		stopErr := sh.signalWorkers(syscall.SIGSTOP)
		startErr := sh.startWorker()
		return errors.Join(stopErr, startErr)
	})
	sleep(ctx, inj.first.between(10*time.Second, longestFreeze))
	inj.release(true)
	resumeErr := inj.eachShard(func(sh *shard) error { return sh.signalWorkers(syscall.SIGCONT) })
	return errors.Join(freezeErr, resumeErr)
}

func killStarter(ctx context.Context, inj *injection) error {
	for _, sh := range inj.shards {
		sh.starter.Kill()
	}
	inj.release(true)
	sleep(ctx, inj.first.between(2*time.Second, 8*time.Second))
	return inj.eachShard((*shard).startStarter)
}

func cutOff(to api) *fault {
	name := "cut-" + string(to)
	return &fault{name: name, family: name, cuts: to, points: effectsOn(to), inject: func(ctx context.Context, inj *injection) error {
		for _, sh := range inj.shards {
			sh.interceptor.cutOff(to)
			defer sh.interceptor.cutOff("")
		}
		inj.release(true)
		sleep(ctx, inj.first.between(10*time.Second, 20*time.Second))
		return nil
	}}
}

func restartTemporal(ctx context.Context, inj *injection) error {
	inj.lab.Temporal.Stop()
	inj.release(true)
	sleep(ctx, inj.first.between(2*time.Second, 10*time.Second))
	return inj.lab.Temporal.Start(ctx)
}

// restartDatabase crashes PostgreSQL under a Temporal that keeps running, and so keeps answering.
func restartDatabase(ctx context.Context, inj *injection) error {
	database := inj.lab.Temporal.Database
	database.Crash()
	inj.release(true)
	sleep(ctx, inj.first.between(2*time.Second, 10*time.Second))
	return database.Start(ctx)
}

func loseTemporal(ctx context.Context, inj *injection) error {
	if err := inj.lab.Temporal.LoseDatabase(); err != nil {
		return err
	}
	inj.release(true)
	return inj.lab.Temporal.Start(ctx)
}
