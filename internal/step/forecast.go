package step

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/teardown"
)

// forecast is a plan in the making.
type forecast struct {
	plan teardown.Plan
	// shown are the obstacles that the plan has met, by their text.
	shown map[string]bool
	// said is what the current step would do. Each entry continues "would".
	said []string
	// later, if set, is the outcome of every step that follows.
	later teardown.Outcome
	// drained is the Node whose drain a step has looked at.
	drained    *corev1.Node
	drainFacts reading[teardown.DrainFacts]
}

// forecastStep follows the step's own decisions, as Execution.act does. It assumes each action's effect, and what
// each wait will bring, until the step ends or meets the same obstacle again. The first blocker is the step's state.
func forecastStep(ctx context.Context, v *View) (teardown.Outcome, error) {
	f, step := v.forecast, v.execution.step
	f.said = nil
	assume := func(action Action) error {
		f.say(action.describe)
		if action.assume == nil {
			return nil
		}
		return v.Obstacle(action.assume(ctx, v))
	}
	if step.KeepOrder != nil {
		step.KeepOrder(ctx, v).follow(assume)
	}
	var blocker *teardown.Blocker
	obstacle := errUndecided
	for range mostDecisions {
		d := Wait(teardown.Authorise(v.Machine, v.Trigger))
		if !errors.As(d.wait, new(*teardown.Stop)) {
			d = step.Decide(ctx, v).follow(assume)
		}
		switch stop, stopped := errors.AsType[*teardown.Stop](d.wait); {
		case stopped && stop.Takeover:
			f.later = teardown.Skip("the Machine's deletion would take over")
			return f.word(step.takenOver(v), blocker), nil
		case stopped:
			f.plan.Stopped, f.later = stop.Why, teardown.Skip("the run would have stopped")
			return teardown.Skip(stop.Why), nil
		case errors.Is(d.wait, teardown.ErrChanged):
			return teardown.Outcome{}, d.wait
		case d.wait == nil && d.end != nil:
			f.completeDrain(ctx, v)
			return f.word(*d.end, blocker), nil
		case d.wait == nil:
			continue
		}
		isNew := v.Obstacle(d.wait) != nil
		if !isNew && d.assume == nil {
			obstacle = d.wait
			break
		}
		if isNew && blocker == nil {
			blocker = teardown.AsBlocker(d.wait)
		}
		f.shown[d.wait.Error()] = true
		if d.assume != nil {
			d.assume(v.assumptions())
		}
	}
	if step.Passed != nil {
		step.Passed(v.assumptions())
	}
	if blocker == nil {
		blocker = teardown.AsBlocker(obstacle)
	}
	if blocker == nil {
		return teardown.Outcome{State: teardown.Pending, Summary: "not known yet: " + obstacle.Error()}, nil
	}
	return teardown.Outcome{State: teardown.Blocked, Blocker: blocker}, nil
}

// word turns the outcome that a step would end with into a plan's.
func (f *forecast) word(outcome teardown.Outcome, blocker *teardown.Blocker) teardown.Outcome {
	switch would := "would " + strings.Join(f.said, ", "); {
	case len(f.said) == 0 || outcome.State == teardown.Skipped:
	case outcome.State == teardown.LeftOver:
		outcome.Summary = would + ", and then report that " + outcome.Summary
	default:
		outcome.Summary = would
	}
	if blocker != nil {
		outcome.State, outcome.Blocker = teardown.Blocked, blocker
	}
	return outcome
}

func (f *forecast) say(text string) {
	if text != "" && !slices.Contains(f.said, text) {
		f.said = append(f.said, text)
	}
}

func (f *forecast) note(text string) {
	if !slices.Contains(f.plan.Notes, text) {
		f.plan.Notes = append(f.plan.Notes, text)
	}
}
