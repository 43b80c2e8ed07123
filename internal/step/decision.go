package step

import (
	"context"
	"errors"
	"slices"

	"github.com/decom/decom/internal/teardown"
)

// Func decides what a step does next. It may be called several times in one pass, and must then give the same
// answer unless an action has changed the View.
type Func func(ctx context.Context, v *View) Decision

// Decision is what to do next: carry out the actions in order, and then end the step, wait, or decide again at once
// on the same View. A function that makes only part of a step's decision returns the zero Decision to let its caller
// go on.
type Decision struct {
	do  []Action
	end *teardown.Outcome
	// wait is a *teardown.Waiting, a *teardown.Blocker, a *teardown.Stop or the error of a reading.
	wait error
	// assume tells a plan what will be true once the wait is over.
	assume func(*Assumptions)
	catch  func(error) Decision
}

// Action is one change. Only the runner can apply it, so a step that holds one cannot write.
type Action struct {
	// describe continues "would", as in "destroy VM vm-1". It is empty for decom's own bookkeeping.
	describe string
	// apply is idempotent, and leaves the View as a new reading would find it.
	apply func(context.Context, writer) error
	// assume gives a plan's View the same effect. Its error is the obstacle that apply would meet.
	assume func(context.Context, *View) error
	// needless, if set, changes nothing, and reports whether apply would change nothing either. It then leaves the View as
	// apply would.
	needless func(context.Context, *View) bool
}

// Do carries out actions, and then decides again.
func Do(actions ...Action) Decision { return Decision{do: actions} }

// End ends the step.
func End(outcome teardown.Outcome) Decision { return Decision{end: &outcome} }

// Skip ends a step that does not apply.
func Skip(reason string) Decision { return End(teardown.Skip(reason)) }

// Wait ends the pass, and the next one starts from a fresh reading. For a nil error it returns the zero Decision.
func Wait(why error) Decision { return Decision{wait: why} }

// Stop ends the whole run.
func Stop(why string) Decision { return Wait(&teardown.Stop{Why: why}) }

// Decided reports whether the Decision is not the zero one.
func (d Decision) Decided() bool { return len(d.do) > 0 || d.end != nil || d.wait != nil }

// Waits returns what the Decision waits for, or nil.
func (d Decision) Waits() error { return d.wait }

// Ends reports whether the Decision ends the step if its actions succeed.
func (d Decision) Ends() bool { return d.end != nil && d.wait == nil }

// And puts actions after the Decision's own.
func (d Decision) And(actions ...Action) Decision {
	d.do = slices.Concat(d.do, actions)
	return d
}

// AndEnd ends the step once the actions have succeeded, unless the Decision waits.
func (d Decision) AndEnd(outcome teardown.Outcome) Decision {
	d.end = &outcome
	return d
}

// Amending changes the outcome with which the Decision ends the step, if it has one.
func (d Decision) Amending(amend func(teardown.Outcome) teardown.Outcome) Decision {
	if d.end == nil {
		return d
	}
	return d.AndEnd(amend(*d.end))
}

// AndWait ends the pass once the actions have succeeded.
func (d Decision) AndWait(why error) Decision {
	d.wait = why
	return d
}

// After puts actions before the Decision's own.
func (d Decision) After(actions ...Action) Decision {
	d.do = slices.Concat(actions, d.do)
	return d
}

// Assuming tells a plan what will be true once the wait is over.
func (d Decision) Assuming(effect func(*Assumptions)) Decision {
	d.assume = effect
	return d
}

// Saying words, for a plan, work that is no action of decom's. The text continues "would".
func (d Decision) Saying(text string) Decision { return d.And(Action{describe: text}) }

// Noting adds a note to a plan, on something that the plan must assume or cannot see.
func (d Decision) Noting(text string) Decision {
	return d.After(Action{assume: func(_ context.Context, v *View) error {
		v.forecast.note(text)
		return nil
	}})
}

// Catch lets a handler decide instead if an action fails or the Decision waits. A handler that has nothing to add
// returns Wait with the same error.
func (d Decision) Catch(handler func(error) Decision) Decision {
	inner := d.catch
	d.catch = handler
	if inner != nil {
		d.catch = func(err error) Decision { return inner(err).Catch(handler) }
	}
	return d
}

// BestEffort keeps only the actions, and ignores their failure.
func (d Decision) BestEffort() Decision {
	if len(d.do) == 0 {
		return Decision{}
	}
	return Do(d.do...).Catch(func(error) Decision { return Do() })
}

// follow hands each action to carryOut, which applies it in a run and assumes it in a plan. It returns the Decision
// that stands after that, of which only the end or the wait is left to heed.
func (d Decision) follow(carryOut func(Action) error) Decision {
	for _, action := range d.do {
		if err := carryOut(action); err != nil {
			d.end, d.wait, d.assume = nil, err, nil
			break
		}
	}
	if d.wait == nil || d.catch == nil {
		return d
	}
	next := d.catch(d.wait)
	if next.assume == nil && errors.Is(next.wait, d.wait) {
		next.assume = d.assume
	}
	return next.follow(carryOut)
}

// mostDecisions bounds the decisions on one View. Only a step with a bug reaches it.
const mostDecisions = 32

var errUndecided = errors.New("the step keeps deciding, and neither ends nor waits")
