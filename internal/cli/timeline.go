package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

// moment is one line of a timeline.
type moment struct {
	at          time.Time
	step        teardown.Step
	state, text string
}

// wasBlocked is the state of a blocker that is over.
const wasBlocked = "was-blocked"

func (m moment) row() []string { return []string{clock(m.at), string(m.step), m.state, m.text} }

// timeline returns a run's events in the order in which they happened.
func timeline(run runs.Run) []moment {
	moments := []moment{{at: run.Started, state: "started",
		text: fmt.Sprintf("%s (Machine %s, UID %s)", describeTrigger(run), run.Machine, run.Machine.UID)}}
	for _, step := range run.Steps {
		if run.Observed && step.State != teardown.Pending {
			step.Started = run.Started
		}
		if !step.Started.IsZero() {
			moments = append(moments, stepMoments(step)...)
		}
	}
	for _, i := range run.Interventions {
		moments = append(moments, moment{i.At, i.Step, string(i.Action), "asked by " + i.By()})
		if i.Refused != "" {
			moments = append(moments, moment{i.At, i.Step, "refused", i.Refused})
		}
	}
	if run.Receipt != nil {
		moments = append(moments, resourceMoments(run, run.Receipt.Finished)...)
		moments = slices.Insert(moments, 1, moment{at: run.Started, state: "cause", text: run.Receipt.Cause.String()})
	}
	slices.SortStableFunc(moments[1:], func(a, b moment) int { return a.at.Compare(b.at) })
	if !run.Open() {
		moments = append(moments, moment{at: run.Finished, state: string(run.State),
			text: sentences(strings.TrimSuffix("the run ended after "+elapsed(run.Started, run.Finished)+": "+run.Stopped, ": "), describeForced(run))})
	}
	if after := run.Aftermath; after != nil {
		at := endOr(after.Read, run.Finished)
		moments = append(moments, resourceMoments(run, at)...)
		for _, row := range aftermathRows(after) {
			moments = append(moments, moment{at: at, state: "read-back", text: strings.Join(row, " ")})
		}
	}
	return moments
}

func stepMoments(step teardown.Outcome) []moment {
	blocker, past := step.Blocker, step.Blockages
	if blocker != nil && step.Finished.IsZero() {
		since := blocker.Since
		if last := len(past) - 1; last >= 0 && past[last].Until.IsZero() && past[last].Reason == blocker.Reason {
			since, past = past[last].From, past[:last]
		}
		// A blocker's time is in whole seconds, so it may seem older than its step.
		now := moment{later(step.Started, since), step.Step, string(teardown.Blocked), string(blocker.Reason) + ": " + blocker.Error()}
		return append(blockageMoments(step, past), now)
	}
	moments := blockageMoments(step, past)
	// An older run kept no times, so its blockers have their step's start.
	if len(past) == 0 {
		for _, text := range step.WasBlockedBy {
			moments = append(moments, moment{step.Started, step.Step, wasBlocked, text})
		}
	}
	text := describeOutcome(step)
	if step.Actor == teardown.Native && step.State == teardown.Done && !step.Finished.IsZero() && !step.Forced {
		text += " (by the native controller; decom verified)"
	}
	return append(moments, moment{endOr(step.Finished, step.Started), step.Step, stateOf(step), text})
}

func blockageMoments(step teardown.Outcome, past []teardown.Blockage) []moment {
	var moments []moment
	for _, blockage := range past {
		text := string(blockage.Reason) + ": " + blockage.What
		if until := endOr(blockage.Until, step.Finished); !until.IsZero() {
			text += fmt.Sprintf(" (for %s, until %s)", elapsed(blockage.From, until), clock(until))
		}
		// A worker's clock may be behind Temporal's, which times the step.
		moments = append(moments, moment{later(step.Started, blockage.From), step.Step, wasBlocked, text})
	}
	return moments
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }
