package step

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/decom/decom/internal/teardown"
)

// blockersKept bounds what a step remembers of past blockers, since every later memo of its run repeats that.
const blockersKept = 5

func (e *Execution) publish() { e.heartbeat(e.progress) }

// unlessStalled turns a wait that has made no progress for too long into a blocker.
func (e *Execution) unlessStalled(v *View, err error) error {
	waiting, waits := errors.AsType[*teardown.Waiting](err)
	if !waits {
		return err
	}
	p := &e.progress
	if p.Awaited != waiting.For || p.AwaitedSince.IsZero() {
		p.Awaited, p.AwaitedSince = waiting.For, time.Now().UTC()
	}
	stallsAt := waiting.StallsAt(p.AwaitedSince)
	if time.Now().Before(stallsAt) {
		v.LookAgainBy(stallsAt)
		return err
	}
	return waiting.Stalled()
}

func (e *Execution) recordWait(err error, blocker *teardown.Blocker) {
	defer e.publish()
	p := &e.progress
	last := p.Blocker
	p.Detail, p.Blocker = "", blocker
	if blocker == nil {
		p.Detail = teardown.Clip(err.Error(), 1500)
		e.endBlockage()
		return
	}
	blocker.Since = time.Now().UTC().Truncate(time.Second)
	// A parked step's last blocker is as old as its last heartbeat.
	if last == nil || last.Reason != blocker.Reason || last.What != blocker.What && !e.parked() {
		e.log.Warn("Step is blocked", "reason", blocker.Reason, "what", blocker.What, "fix", blocker.Fix)
	}
	if last != nil && last.Reason == blocker.Reason {
		blocker.Since = last.Since
		return
	}
	e.endBlockage()
	what := teardown.Clip(blocker.What, 300)
	p.Blockages = appendKept(p.Blockages, teardown.Blockage{Reason: blocker.Reason, What: what, From: time.Now().UTC()})
	if entry := string(blocker.Reason) + ": " + what; !slices.Contains(p.WasBlockedBy, entry) {
		p.WasBlockedBy = appendKept(p.WasBlockedBy, entry)
	}
}

// appendKept returns a new slice, since a heartbeat that is being sent may share the old one.
func appendKept[T any](all []T, latest T) []T {
	return append(slices.Clone(all[max(0, len(all)+1-blockersKept):]), latest)
}

func (e *Execution) endBlockage() {
	all := slices.Clone(e.progress.Blockages)
	if n := len(all); n > 0 && all[n-1].Until.IsZero() {
		all[n-1].Until = time.Now().UTC()
		e.progress.Blockages = all
	}
}

// Note adds a remark to the step's outcome, on something that its own decision does not know of.
func Note(text string) Action {
	return Action{
		apply: func(_ context.Context, w writer) error {
			if p := &w.execution.progress; !slices.Contains(p.Notes, text) {
				w.Log.Warn("Step has a remark", "remark", text)
				p.Notes = appendKept(p.Notes, text)
				w.execution.publish()
			}
			return nil
		},
		assume: func(_ context.Context, v *View) error {
			v.forecast.note("The run would remark that " + text + ".")
			return nil
		},
	}
}

// complete adds to a step's outcome what its passes have gathered.
func (e *Execution) complete(outcome teardown.Outcome) teardown.Outcome {
	e.endBlockage()
	outcome.Step, outcome.WasBlockedBy, outcome.Blockages = e.name, e.progress.WasBlockedBy, e.progress.Blockages
	outcome.Deleted = e.progress.Deleted
	for _, note := range e.progress.Notes {
		outcome.Summary += "; " + note
	}
	return outcome
}
