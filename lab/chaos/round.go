package chaos

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/decom/decom/lab/chaos/check"
)

const (
	// gathering is how long a held call waits for the others of its round. It is below every timeout of decom's.
	gathering    = 3 * time.Second
	holdInterval = 50 * time.Millisecond
	lookInterval = time.Second
	// lingering gives a late call, or a thawed worker, time to do harm before the verdict.
	lingering = 3 * time.Second
	// grace is how long a violation may take to mend, as when the starter begins a lost run again.
	grace = 30 * time.Second
	// patience is how long a run may take after the last fault.
	patience = 3 * time.Minute
)

// round is trials that run at the same time, with faults of one family.
type round struct {
	*campaign
	trials []*trial
	lanes  []*lane
}

func (r *round) on(l *lane) []*trial {
	return where(r.trials, func(t *trial) bool { return t.lane == l })
}

func (r *round) each(ctx context.Context, do func(*trial, context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, t := range r.trials {
		group.Go(func() error {
			if err := do(t, ctx); err != nil {
				return fmt.Errorf("%s: %w", t.name(), err)
			}
			return nil
		})
	}
	return group.Wait()
}

// play returns a result for each trial. An error is the lab's, and never decom's.
func (r *round) play(ctx context.Context) ([]Result, error) {
	if err := r.prepare(ctx); err != nil {
		return nil, err
	}
	group, playing := errgroup.WithContext(ctx)
	var results []Result
	group.Go(func() error { return r.request(playing) })
	group.Go(func() (err error) {
		results, err = r.watch(playing)
		return err
	})
	err := group.Wait()
	for _, l := range r.lanes {
		l.wire.follow(nil)
		l.killWorkers(1)
	}
	return results, err
}

func (r *round) prepare(ctx context.Context) error {
	if err := r.each(ctx, (*trial).provide); err != nil {
		return err
	}
	for _, l := range r.lanes {
		if err := l.starter.Await(ctx, l.CheckHeld); err != nil {
			return err
		}
		voters, err := l.MemberNames(ctx)
		if err != nil {
			return err
		}
		for _, t := range r.on(l) {
			l.targets = append(l.targets, t.run.VMID)
		}
		for _, t := range r.on(l) {
			t.run.Voters, t.run.Targets = voters, l.targets
		}
		l.logs = []string{l.starter.LogPath(), l.workers[0].LogPath()}
		l.wire.follow(r.on(l))
	}
	return r.each(ctx, (*trial).prime)
}

// request delays the runs with early points, so that all come to their points together and one strike serves them.
func (r *round) request(ctx context.Context) error {
	var latest time.Duration
	for _, t := range r.trials {
		latest = max(latest, t.point.offset)
	}
	return r.each(ctx, func(t *trial, ctx context.Context) error {
		pause(ctx, latest-t.point.offset)
		return t.request(ctx)
	})
}

// watch strikes whenever calls are held, and returns when no verdict can change any more.
func (r *round) watch(ctx context.Context) ([]Result, error) {
	// Looks can take seconds, which a held call does not have.
	looking, stop := context.WithCancel(ctx)
	defer stop()
	looks := make(chan look)
	go r.keepLooking(looking, looks)

	lastStrike := time.Now()
	var conclusiveSince time.Time
	for ticks := time.Tick(holdInterval); ; {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-ticks:
			if struck, err := r.strikeIfDue(ctx); err != nil {
				return nil, err
			} else if struck {
				lastStrike, conclusiveSince = time.Now(), time.Time{}
			}
		case l := <-looks:
			if err := r.reviveProcesses(); err != nil {
				return nil, err
			}
			switch {
			case l.at.Before(lastStrike):
				continue
			case !l.conclusive():
				conclusiveSince = time.Time{}
			case conclusiveSince.IsZero():
				conclusiveSince = l.at
			}
			wait := lingering
			if l.anyViolation() {
				wait = grace
			}
			if l.conclusive() && l.at.Sub(conclusiveSince) >= wait || l.at.Sub(lastStrike) >= patience {
				return r.results(l), nil
			}
		}
	}
}

func (r *round) strikeIfDue(ctx context.Context) (struck bool, _ error) {
	var longest time.Duration
	allHeld := true
	for _, t := range r.trials {
		if since, armed := t.waiting(); !since.IsZero() {
			longest = max(longest, time.Since(since))
		} else if armed {
			allHeld = false
		}
	}
	if longest == 0 || !allHeld && longest < gathering {
		return false, nil
	}
	s := &strike{lab: r.lab, lanes: r.lanes}
	defer s.release(true)
	var aimedAt []*trial
	for _, t := range r.trials {
		if h := t.claim(); h != nil {
			s.holds, aimedAt = append(s.holds, h), append(aimedAt, t)
		}
	}
	if len(aimedAt) == 0 {
		return false, nil
	}
	s.first = aimedAt[0]
	fault := s.first.fault
	for _, t := range r.trials {
		if slices.Contains(aimedAt, t) {
			t.note("FAULT %s at %s", t.fault.name, t.point.name)
			continue
		}
		t.note("FAULT %s, aimed at other runs", fault.family)
		if fault.once {
			t.disarm()
		}
	}
	err := fault.strike(ctx, s)
	for _, t := range r.trials {
		t.note("the fault is over")
	}
	return true, err
}

func (r *round) reviveProcesses() error {
	for _, l := range r.lanes {
		logs, err := l.revive()
		if err != nil {
			return err
		}
		for _, log := range logs {
			r.remark("a process of decom's ended by itself during %s, and was started again; its log is %s", r.trials[0].fault.family, log)
		}
	}
	return nil
}

// look is the checker's verdicts at one time, in the order of the trials.
type look struct {
	at       time.Time
	verdicts []verdict
}

type verdict struct {
	world      check.World
	violations []check.Violation
}

func (r *round) keepLooking(ctx context.Context, looks chan<- look) {
	for ctx.Err() == nil {
		select {
		case looks <- r.look(ctx):
		case <-ctx.Done():
		}
		pause(ctx, lookInterval)
	}
}

func (r *round) look(ctx context.Context) look {
	l := look{at: time.Now(), verdicts: make([]verdict, len(r.trials))}
	runs := make([]check.Run, len(r.trials))
	for i, t := range r.trials {
		t.mu.Lock()
		runs[i] = t.run
		runs[i].Asked = t.asked
		t.mu.Unlock()
	}
	for _, lane := range r.lanes {
		world := lane.look(ctx, runs)
		for i, t := range r.trials {
			if t.lane == lane {
				l.verdicts[i] = verdict{world, check.Judge(runs[i], world)}
			}
		}
	}
	return l
}

// conclusive reports whether every run has either ended or broken a rule already.
func (l look) conclusive() bool {
	return !slices.ContainsFunc(l.verdicts, func(v verdict) bool { return len(v.violations) == 1 && v.violations[0].Rule == check.Finishes })
}

func (l look) anyViolation() bool {
	return slices.ContainsFunc(l.verdicts, func(v verdict) bool { return len(v.violations) > 0 })
}

func (r *round) results(l look) (results []Result) {
	for i, t := range r.trials {
		t.disarm()
		results = append(results, t.result(l.verdicts[i]))
	}
	return results
}

func (t *trial) result(v verdict) Result {
	result := Result{
		Name: t.name(), Scenario: t.scenario.name, Fault: t.fault.name, Faulted: t.faulted(),
		Kept: v.world.Has(t.run.Machine), Violations: v.violations,
	}
	for _, call := range v.world.Changes {
		if call.Command == "destroyVirtualMachine" && call.Mentions(t.run.VMID) {
			result.DestroyRequests++
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	result.effects = slices.Clone(t.effects)
	if len(v.violations) > 0 {
		result.Journal, result.Logs = slices.Clone(t.notes), t.lane.logs
		for _, entry := range t.lane.Journal.Of(t.run.VMName) {
			result.Journal = append(result.Journal, entry.String())
		}
		// Each line begins with its time.
		slices.SortStableFunc(result.Journal, func(a, b string) int { return strings.Compare(strings.Fields(a)[0], strings.Fields(b)[0]) })
	}
	return result
}
