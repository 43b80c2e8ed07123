package step

import (
	"context"
	"fmt"
	"slices"

	"github.com/decom/decom/internal/teardown"
)

// Step is one step as one machine API does it. Only Decide is always needed.
type Step struct {
	Decide Func
	// KeepOrder is asked once in each pass, before anything else. It puts back the holds and the pause that this step and
	// later ones rely on, or notes that their order is lost.
	KeepOrder Func
	// Skip carries out an operator's skip, which by words. It is needed where the table of steps allows one.
	Skip func(ctx context.Context, v *View, by string) Decision
	// KeepsLeases reports whether a paused run must keep its Leases, since something that it has set off may still
	// take a voter away, which another machine's guard would not see coming.
	KeepsLeases func(ctx context.Context, v *View) bool
	// Readmit takes back the Leases that a pause gave up, for a step that counts on an earlier step's admission.
	Readmit Func
	// TakenOver words the end of a live Machine's step by the Machine's deletion.
	TakenOver func(v *View) teardown.Outcome
	// Passed tells a plan what later steps may count on, where it cannot follow this step to its end.
	Passed func(*Assumptions)
	// FollowsInfraDeletion marks the step that has nothing to do, after a worker machine's drain, until the InfraMachine is
	// deleting.
	FollowsInfraDeletion bool
}

// Set has every step of one kind of run, Finish included. A removal's has one entry, Custom, for all custom steps.
type Set struct{ steps map[teardown.Step]Step }

// NewSet fails unless the entries are exactly the trigger's steps. There is no fallback to another Set.
func NewSet(trigger teardown.Trigger, entries map[teardown.Step]Step) (Set, error) {
	wanted := append(teardown.StepsOf(trigger), teardown.Finish)
	if trigger == teardown.Deletion {
		wanted = append(wanted, teardown.Custom)
	}
	for _, name := range wanted {
		switch entry := entries[name]; {
		case entry.Decide == nil:
			return Set{}, fmt.Errorf("step %s has no entry", name)
		case entry.Skip == nil && teardown.NeverSkipped(name, teardown.Target{}) == nil:
			return Set{}, fmt.Errorf("step %s can be skipped, but its entry has no Skip", name)
		}
	}
	for name := range entries {
		if !slices.Contains(wanted, name) {
			return Set{}, fmt.Errorf("a %s has no step %s", trigger, name)
		}
	}
	return Set{steps: entries}, nil
}

// KeepingOrder gives every entry but Finish the same KeepOrder.
func KeepingOrder(keep Func, entries map[teardown.Step]Step) map[teardown.Step]Step {
	for name, entry := range entries {
		if name != teardown.Finish {
			entry.KeepOrder = keep
			entries[name] = entry
		}
	}
	return entries
}

// KeepingLeases gives every entry the same KeepsLeases.
func KeepingLeases(keeps func(context.Context, *View) bool, entries map[teardown.Step]Step) map[teardown.Step]Step {
	for name, entry := range entries {
		entry.KeepsLeases = keeps
		entries[name] = entry
	}
	return entries
}

// Sets are all the steps that a Runner knows.
type Sets struct {
	Removal map[teardown.MachineAPI]Set
	// Live has a Set for each trigger of a live Machine.
	Live map[teardown.Trigger]Set
}

// lookUp returns a step that stops the run if the Sets have none, as when a workflow was started by hand.
func (s Sets) lookUp(request teardown.Request, name teardown.Step) Step {
	set := s.Removal[request.Machine.API]
	if request.Trigger.OfLiveMachine() {
		set = s.Live[request.Trigger]
	}
	if entry, found := set.steps[name.Activity()]; found {
		return entry
	}
	stop := Stop(fmt.Sprintf("this Machine's %s has no step %s", request.Trigger, name))
	return Step{
		Decide: func(context.Context, *View) Decision { return stop },
		Skip:   func(context.Context, *View, string) Decision { return stop },
	}
}

func (s Step) takenOver(v *View) teardown.Outcome {
	if s.TakenOver != nil {
		return s.TakenOver(v)
	}
	return teardown.Skip("the Machine's deletion takes over")
}
