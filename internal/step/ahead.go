package step

import (
	"context"
	"errors"
	"time"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// aheadTimeout keeps a later step's trouble from delaying this step's end. That step then gets its own activity.
const aheadTimeout = 2 * time.Second

var errHasWork = errors.New("the step has something to change")

// looksAhead is true for a worker machine's removal, in which most steps have nothing to do.
func (e *Execution) looksAhead(v *View) bool {
	in := e.input
	return in.LookAhead && !in.Trigger.OfLiveMachine() && in.Intervention == nil && !v.Machine.ControlPlane && v.Inventory.OfWorkerMachine()
}

// lookAhead returns the outcomes of the next steps, as far as they end on this pass's reading with no change and no wait.
// It changes nothing itself, so a workflow may ignore them.
func (e *Execution) lookAhead(ctx context.Context, v *View) []teardown.Outcome {
	ctx, cancel := context.WithTimeout(ctx, aheadTimeout)
	defer cancel()
	input := e.input
	input.Progress = teardown.Progress{}
	if e.finalVM != "" {
		input.VM = e.finalVM
	}
	// A step that would have to connect to the cloud has work to do, and the VM may have changed since this pass saw it.
	_, _ = v.cloud.connected.get(func() (cloud.Session, error) { return nil, errHasWork })
	v.cloud.power = reading[teardown.Power]{}
	var ahead []teardown.Outcome
	for _, name := range teardown.OftenIdleAfter(e.name) {
		next := e.runner.beginPlanned(name, input)
		next.standing = e.standing
		v.attach(next)
		var work error
		outcome, err := next.settle(ctx, v, func(action Action) error {
			if action.apply != nil && (action.needless == nil || !action.needless(ctx, v)) {
				work = errHasWork
			}
			return work
		})
		// A step may catch the error of an action, and end all the same.
		if work != nil || err != nil || outcome.State == teardown.LeftOver {
			break
		}
		next.logEnd(outcome)
		ahead = append(ahead, next.complete(outcome))
	}
	return ahead
}
