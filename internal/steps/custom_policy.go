package steps

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/webhook"
)

// childNews is how long a run takes to tell its step that a child workflow has ended.
const childNews = 5 * time.Second

// applyPolicy decides for a step that has failed, or has yet to end.
func (p customPass) applyPolicy(ctx context.Context, err error) step.Decision {
	v, timeout := p.v, p.spec.Timeout.Duration
	passing, err := p.classify(err)
	waiting, waits := errors.AsType[*teardown.Waiting](err)
	overdue := !time.Now().Before(p.deadline)
	switch {
	case teardown.HasReason(err, teardown.ReasonForeignHook):
		// The step has yet to begin, and gets all of its time.
		v.Clocks.Custom = time.Time{}
		return step.Wait(err)
	case !waits && !isStepsFault(err):
		return step.Wait(err)
	case p.spec.OnFailure != v1alpha1.Continue && !waits:
		return step.Wait(err)
	case p.spec.OnFailure != v1alpha1.Continue && overdue:
		return step.Wait(teardown.Block(teardown.ReasonStalled, fmt.Sprintf("still %s, after the step's timeout of %s", waiting, timeout), waiting.Fix))
	case !waits && !passing:
		return endCustom(ctx, v, notDone(v, "it failed, and its policy is to continue: "+teardown.Cause(err)))
	case overdue && waits && v.Child() != nil && teardown.Elapsed(&v.Clocks.ChildOverdue) < childNews:
		// The child may have completed while the workers were away, and the run is only just hearing of that.
		waiting.AtMost = childNews
		return step.Wait(waiting)
	case overdue:
		return endCustom(ctx, v, notDone(v, fmt.Sprintf("it was not done within %s, and its policy is to continue: %s", timeout, teardown.Cause(err))))
	}
	v.LookAgainBy(p.deadline)
	// The timeout, and not the usual time, says when this wait needs a person.
	stallsAfter := timeout + time.Hour
	if !waits {
		return step.Wait(&teardown.Waiting{For: "the step to succeed", Cause: teardown.Cause(err), StallsAfter: stallsAfter}).
			Assuming(func(a *step.Assumptions) { a.CustomStepLasts(timeout) })
	}
	waiting.StallsAfter = stallsAfter
	return step.Wait(waiting)
}

// classify turns the faults of the step's own making into its blocker. passing means that more time may mend it.
func (p customPass) classify(err error) (passing bool, _ error) {
	if failure, ok := errors.AsType[*webhook.Failure](err); ok {
		p.backOff(failure.RetryAfter)
		return failure.Passing, teardown.Block(teardown.ReasonCustomStep, failure.What, failure.Fix)
	}
	return teardown.HasReason(err, teardown.ReasonWorkloadAPI), err
}

// ownFault makes bad input in the CustomStep or its Secrets a failure of the step, to which its policy applies.
func ownFault(err error) error {
	if blocker := teardown.AsBlocker(err); teardown.HasReason(err, teardown.ReasonBadInput) {
		return teardown.Block(teardown.ReasonCustomStep, blocker.What, blocker.Fix)
	}
	return err
}

// isStepsFault tells what a step's policy applies to from what halts any step, such as a pause or the stop switch.
func isStepsFault(err error) bool {
	if blocker, ok := errors.AsType[*teardown.Blocker](err); ok {
		return blocker.Reason == teardown.ReasonCustomStep || blocker.Reason == teardown.ReasonWorkloadAPI
	}
	return false
}
