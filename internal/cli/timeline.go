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

// wasBlocked is the state of a blocker that is over. Its own time is not kept, so it has its step's start.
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
	slices.SortStableFunc(moments[1:], func(a, b moment) int { return a.at.Compare(b.at) })
	if !run.Open() {
		moments = append(moments, moment{at: run.Finished, state: string(run.State),
			text: strings.TrimSuffix("the run ended after "+elapsed(run.Started, run.Finished)+": "+run.Stopped, ": ")})
	}
	return moments
}

func stepMoments(step teardown.Outcome) []moment {
	if blocker := step.Blocker; blocker != nil && step.Finished.IsZero() {
		// A blocker's time is in whole seconds, so it may seem older than its step.
		since := slices.MaxFunc([]time.Time{step.Started, blocker.Since}, time.Time.Compare)
		return []moment{{since, step.Step, string(teardown.Blocked), string(blocker.Reason) + ": " + blocker.Error()}}
	}
	var moments []moment
	for _, past := range step.WasBlockedBy {
		moments = append(moments, moment{step.Started, step.Step, wasBlocked, past})
	}
	text := step.Summary
	if step.Actor == teardown.Native && step.State == teardown.Done && !step.Finished.IsZero() {
		text += " (by the native controller; decom verified)"
	}
	return append(moments, moment{endOr(step.Finished, step.Started), step.Step, string(step.State), text})
}
