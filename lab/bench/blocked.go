package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
)

const (
	actionsTarget, resumeTarget, obeyTarget = 5000, 20, 5
	// The parked runs are watched from their second attempt after the parking, for parkedRounds more.
	parkedRounds = 4
	day          = 24 * time.Hour
)

// measureBlocked has two blocked drains for each run: one that goes on by itself, and one that an operator steers.
func measureBlocked(ctx context.Context, t *trial) error {
	env, err := t.newEnvironment(ctx, lab.ClusterSpec{ControlPlanes: 1, Mode: lab.Enforce})
	if err != nil {
		return err
	}
	blockades := make([]*blockade, 2*t.Runs)
	for i := range blockades {
		if blockades[i], err = env.newBlockade(ctx, fmt.Sprintf("app%d", i), 1); err != nil {
			return err
		}
	}
	if err := env.countActions(ctx, blockades); err != nil {
		return err
	}
	resumed, paused, skipped := make([]float64, t.Runs), make([]float64, t.Runs), make([]float64, t.Runs)
	group, running := errgroup.WithContext(ctx)
	for i := range t.Runs {
		group.Go(func() (err error) {
			resumed[i], err = blockades[i].timeResumption(running)
			return err
		})
	}
	group.Go(func() (err error) {
		// The pause and the skip each meet a run that is parked.
		for i := 0; i < t.Runs && err == nil; i++ {
			if i%2 == 0 {
				paused[i], err = blockades[t.Runs+i].timeCommand(running, "pause")
			} else {
				skipped[i], err = blockades[t.Runs+i].timeCommand(running, "skip", "drain", "--reason", "a measurement")
			}
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	t.figure("From a budget's end, right after a pass, to the eviction", Seconds, samples{decom: resumed}).
		setVerdict(fmt.Sprintf("%d s", resumeTarget), slices.Max(resumed) <= resumeTarget)
	for _, command := range []struct {
		name string
		took []float64
	}{{"pause", paused}, {"skip", skipped}} {
		if took := slices.DeleteFunc(command.took, func(s float64) bool { return s == 0 }); len(took) > 0 {
			t.figure("Until `decom "+command.name+"` has taken effect", Seconds, samples{decom: took}).
				setVerdict(fmt.Sprintf("%d s", obeyTarget), slices.Max(took) <= obeyTarget)
		}
	}
	return nil
}

// countActions adds what the runs cost until they were parked to their rate since then. The rate of retries is taken
// from one attempt's end to another's, since a fixed span of time would cut each run's count short by chance.
func (env *environment) countActions(ctx context.Context, blockades []*blockade) error {
	// The server counts actions by namespace, so a sweep that fell into this minute would be projected as the runs' own.
	schedule, err := env.sweepSchedule(ctx, env.lab.Management)
	if err != nil {
		return err
	}
	if err := until(ctx, "the Schedule to be paused", func() error { return schedule.Pause(ctx, client.SchedulePauseOptions{}) }); err != nil {
		return err
	}
	env.addCleanup(func() { _ = schedule.Unpause(context.WithoutCancel(ctx), client.ScheduleUnpauseOptions{}) })
	before, err := env.count(ctx)
	if err != nil {
		return err
	}
	if err := env.tracker.awaitStable(ctx, true); err != nil {
		return err
	}
	if err := each(ctx, len(blockades), func(ctx context.Context, i int) error { return blockades[i].delete(ctx) }); err != nil {
		return err
	}
	awaitAll := func(number func(i int) int32) ([]attempt, counts, time.Time, error) {
		attempts := make([]attempt, len(blockades))
		for i, b := range blockades {
			if attempts[i], err = b.awaitAttempt(ctx, number(i)); err != nil {
				return nil, counts{}, time.Time{}, err
			}
		}
		now, err := env.count(ctx)
		return attempts, now, time.Now(), err
	}
	first, parked, from, err := awaitAll(func(int) int32 { return 2 })
	if err != nil {
		return err
	}
	last, after, to, err := awaitAll(func(i int) int32 { return first[i].number + parkedRounds })
	if err != nil {
		return err
	}
	var retries, retrying float64
	for i := range blockades {
		retries += float64(last[i].number - first[i].number)
		retrying += last[i].ended.Sub(first[i].ended).Seconds()
	}
	runs, watched := float64(len(blockades)), after.since(parked)
	if watched.retries == 0 {
		return errors.New("the server's metrics show no action")
	}
	perSecond := retries/retrying + (watched.actions-watched.retries)/runs/to.Sub(from).Seconds()
	untilParked := parked.since(before).actions / runs
	env.figure("Temporal's actions until a blocked run is parked", Count, samples{decom: {untilParked}})
	firstDay := untilParked + perSecond*(day-from.Sub(blockades[0].began)).Seconds()
	env.figure("Temporal's actions in its first day, projected", Count, samples{decom: {firstDay}}).setVerdict(fmt.Sprint(actionsTarget), firstDay <= actionsTarget)
	return nil
}

// attempt is one of a parked activity's that has ended.
type attempt struct {
	number int32
	ended  time.Time
}

// awaitAttempt returns the drain's latest attempt, once that has at least this number and has parked it.
func (b *blockade) awaitAttempt(ctx context.Context, number int32) (latest attempt, _ error) {
	machine := b.workers[0].Object()
	if err := b.lab.Management.Client.Get(ctx, b.workers[0].Key(), machine); err != nil {
		return latest, err
	}
	id := teardown.Target{Namespace: machine.GetNamespace(), Name: machine.GetName(), UID: string(machine.GetUID())}.WorkflowID()
	err := until(ctx, "a parked attempt", func() error {
		description, err := b.temporal.DescribeWorkflow(ctx, id, "")
		if err != nil {
			return err
		}
		for _, pending := range description.RawResponse.GetPendingActivities() {
			// Temporal shows the number of the attempt to come.
			latest = attempt{number: pending.GetAttempt() - 1, ended: pending.GetLastAttemptCompleteTime().AsTime()}
			if pending.GetLastFailure().GetApplicationFailureInfo().GetType() == teardown.Parked && latest.number >= number {
				return nil
			}
		}
		return fmt.Errorf("the run of %s has made %d", machine.GetName(), latest.number)
	})
	return latest, err
}

// timeResumption ends the budget at the worst moment, which is right after a pass.
func (b *blockade) timeResumption(ctx context.Context) (float64, error) {
	latest, err := b.awaitAttempt(ctx, 0)
	if err == nil {
		_, err = b.awaitAttempt(ctx, latest.number+1)
	}
	if err != nil {
		return 0, err
	}
	took, err := b.liftAndFinish(ctx)
	if err != nil {
		return 0, err
	}
	eviction, err := b.cluster.Journal.Await(ctx, b.workers[0].NodeName, journal.PodDeletionBegan)
	return eviction.Time.Sub(took.from).Seconds(), err
}

// timeCommand runs an intervention, which returns once the run has obeyed it.
func (b *blockade) timeCommand(ctx context.Context, command string, args ...string) (float64, error) {
	began := time.Now()
	result, err := b.decom().Run(ctx, append([]string{command, "-n", b.cluster.Namespace, b.workers[0].Name}, args...)...)
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("decom %s: %s", command, result.Stderr)
	}
	return time.Since(began).Seconds(), err
}
