// Package chaos disturbs decom from outside while it takes machines out of service on Cluster API with CloudStack,
// and has package check judge every run. docs/chaos.md gives the method.
package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	temporalclient "go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/chaos/check"
)

const (
	// JobDuration is for the lab's cloud. A job that is still pending at decom's first look brings more side effects.
	JobDuration = 300 * time.Millisecond

	// lanesOfAKind and laneWidth keep two cores busy, and no busier.
	lanesOfAKind = 2
	laneWidth    = 12
	// quickWidth lets one round hold the whole quick slice.
	quickWidth = 20
	// maxTries is how many runs may try to reach one point.
	maxTries = 3
)

// Options select and seed the runs.
type Options struct {
	Seed uint64
	Only Patterns
	// Quick only kills the worker, in the deletion of a worker, up to the destroy. It leaves Temporal alone.
	Quick bool
	// Progress gets a line for each run; nil discards them.
	Progress io.Writer
}

// campaign is one call of Run.
type campaign struct {
	Options
	lab      *lab.Lab
	temporal temporalclient.Client
	began    time.Time

	mu      sync.Mutex
	queue   []aim
	planned int
	report  Report
}

// Run returns what the checker found, as far as it got. An error means that the lab failed, and says nothing of decom.
// Unless it is Quick, nothing else may use the lab's Temporal meanwhile.
func Run(ctx context.Context, l *lab.Lab, options Options) (Report, error) {
	options.Progress = cmp.Or(options.Progress, io.Discard)
	c := &campaign{Options: options, lab: l, began: time.Now(), report: Report{Seed: options.Seed}}
	err := c.run(ctx)
	c.report.Seconds = time.Since(c.began).Round(time.Second).Seconds()
	if err == nil && len(c.report.Broken) == 0 && c.planned == 0 && !slices.ContainsFunc(c.report.Runs, func(r Result) bool { return c.Only.selects(r.Name) }) {
		err = errors.New("--only selects no point of the clean runs. Fix: choose one of their side effects")
	}
	return c.report, err
}

func (c *campaign) run(ctx context.Context) (err error) {
	if c.temporal, err = c.lab.Temporal.Dial(ctx); err != nil {
		return err
	}
	defer c.temporal.Close()
	// These come first, so that a substitution that no longer applies fails at once.
	builds, err := c.buildBroken(ctx)
	if err != nil {
		return err
	}
	scenarios := where(allScenarios(), func(s *scenario) bool { return c.Only.selects(s.name) && (!c.Quick || s == workerDeletion) })
	if err := c.disturb(ctx, scenarios); err != nil {
		return err
	}
	return c.tryBroken(ctx, builds)
}

// disturb has each kind of lane go at its own pace, until only the faults that hit the whole lab are left.
func (c *campaign) disturb(ctx context.Context, scenarios []*scenario) (err error) {
	crews := []*crew{
		{campaign: c, spec: laneSpec{controlPlanes: true, width: 1}},
		{campaign: c, spec: laneSpec{width: laneWidth, owners: slices.Contains(scenarios, replacement)}},
		{campaign: c, spec: laneSpec{controlPlanes: true, secondPeer: true, width: 1}},
	}
	if c.Quick {
		crews[1].spec.width = quickWidth
	}
	var all []*berth
	group, working := errgroup.WithContext(ctx)
	for _, crew := range crews {
		group.Go(func() error {
			return crew.work(working, where(scenarios, crew.spec.suits))
		})
	}
	err = group.Wait()
	for _, crew := range crews {
		all = append(all, crew.berths...)
	}
	if err == nil {
		err = c.drain(ctx, true, all...)
	}
	for _, b := range all {
		err = errors.Join(err, c.vacate(ctx, b))
	}
	return err
}

// berth is the place of a lane, which is opened when a round needs it, and again after a violation has spoilt it.
type berth struct {
	spec laneSpec
	lane *lane
}

// crew is the lanes of one kind.
type crew struct {
	*campaign
	spec   laneSpec
	berths []*berth
}

func (c *crew) work(ctx context.Context, scenarios []*scenario) error {
	if len(scenarios) == 0 {
		return nil
	}
	for range lanesOfAKind {
		c.berths = append(c.berths, &berth{spec: c.spec})
	}
	if err := c.survey(ctx, c.berths[0], scenarios); err != nil {
		return err
	}
	// The open lane takes its share first, so that a small selection starts no second cluster.
	first := c.take(false, c.berths[:1])
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if _, err := c.play(ctx, first); err != nil {
			return err
		}
		return c.drain(ctx, false, c.berths[0])
	})
	for _, b := range c.berths[1:] {
		group.Go(func() error { return c.drain(ctx, false, b) })
	}
	return group.Wait()
}

// survey makes the clean runs, and plans the faults from their side effects.
func (c *campaign) survey(ctx context.Context, b *berth, scenarios []*scenario) error {
	var aims []aim
	for _, s := range scenarios {
		aims = append(aims, slices.Repeat([]aim{{scenario: s, fault: noFault}}, s.samples())...)
	}
	results, err := c.play(ctx, []shift{{b, aims}})
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range scenarios {
		var runs [][]point
		for _, result := range where(results, func(r Result) bool { return r.Scenario == s.name }) {
			if len(result.Violations) > 0 || result.Kept != (s.goal == check.Cure) {
				return fmt.Errorf("the %s went wrong with no fault at all", s.name)
			}
			runs = append(runs, result.effects)
		}
		base, listed := newBaseline(runs), Scenario{Name: s.name}
		for _, p := range base.all {
			listed.Effects = append(listed.Effects, p.name)
		}
		aims := plan(s, base, c.Options)
		c.report.Scenarios, c.queue, c.planned = append(c.report.Scenarios, listed), append(c.queue, aims...), c.planned+len(aims)
		c.say("%s has %d side effects, and gets %d faults", s.name, len(base.all), len(aims))
	}
	// Neighbours share a round, so it is short and needs few strikes.
	slices.SortStableFunc(c.queue, func(a, b aim) int { return cmp.Compare(a.point.offset, b.point.offset) })
	return nil
}

// shift is one lane's part of a round.
type shift struct {
	*berth
	aims []aim
}

// take fills a round with aims of one family, or returns nil.
func (c *campaign) take(labWide bool, berths []*berth) (shifts []shift) {
	c.mu.Lock()
	defer c.mu.Unlock()
	family := ""
	for _, b := range berths {
		s := shift{berth: b}
		c.queue = slices.DeleteFunc(c.queue, func(a aim) bool {
			fits := len(s.aims) < b.spec.width && b.spec.suits(a.scenario) && a.fault.labWide == labWide && cmp.Or(family, a.fault.family) == a.fault.family
			if fits {
				s.aims, family = append(s.aims, a), a.fault.family
			}
			return fits
		})
		if len(s.aims) > 0 {
			shifts = append(shifts, s)
		}
	}
	return shifts
}

func (c *campaign) drain(ctx context.Context, labWide bool, berths ...*berth) error {
	for shifts := c.take(labWide, berths); shifts != nil; shifts = c.take(labWide, berths) {
		if _, err := c.play(ctx, shifts); err != nil {
			return err
		}
	}
	return nil
}

// play plays a round, enters its results, and queues again what it did not reach.
func (c *campaign) play(ctx context.Context, shifts []shift) ([]Result, error) {
	if len(shifts) == 0 {
		return nil, nil
	}
	r, err := c.newRound(ctx, shifts)
	if err != nil {
		return nil, err
	}
	results, err := r.play(ctx)
	if err != nil {
		return nil, err
	}
	for i, t := range r.trials {
		c.enter(t.aim, results[i])
	}
	for _, s := range shifts {
		for i, t := range r.trials {
			if t.lane == s.lane && len(results[i].Violations) > 0 {
				err = errors.Join(err, c.vacate(ctx, s.berth))
			}
		}
	}
	return results, errors.Join(err, r.each(ctx, func(t *trial, ctx context.Context) error {
		select {
		case <-t.lane.ctx.Done():
			// It went with its cluster.
			return nil
		default:
			return t.clearAway(ctx)
		}
	}))
}

func (c *campaign) newRound(ctx context.Context, shifts []shift) (r *round, err error) {
	r = &round{campaign: c}
	for _, s := range shifts {
		if s.lane == nil {
			if s.lane, err = c.openLane(ctx, s.spec); err != nil {
				return nil, err
			}
		}
		r.lanes = append(r.lanes, s.lane)
		for _, a := range s.aims {
			r.trials = append(r.trials, newTrial(a, s.lane, c.Seed))
		}
	}
	return r, nil
}

func (c *campaign) vacate(ctx context.Context, b *berth) error {
	l := b.lane
	if b.lane = nil; l == nil {
		return nil
	}
	err := l.close(context.WithoutCancel(ctx))
	l.wire.follow(nil)
	for _, kind := range l.wire.strays {
		c.remark("side effect %s named no machine, so no fault was aimed at it", kind)
	}
	return err
}
