package planned

import (
	"context"
	"errors"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
)

// finish puts a machine that stays back in its set and on the scheduler's list, and only then answers its Maintenance.
func finish(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	switch {
	case m.Gone || m.Deleting() || m.Moving || m.Record.Open != v.Trigger:
		return steps.Finish(ctx, v)
	case !v.Input().Completed && !errors.As(teardown.Authorise(m, v.Trigger), new(*teardown.Stop)):
		// A run that is cancelled may have a reboot under way, which the next one must not repeat.
		return step.Do(step.Save()).AndEnd(teardown.Skip("the work is not over, so the marks stay for the next run"))
	case m.Set.Left:
		return step.Do(step.RejoinSet())
	}
	if v.Trigger == teardown.PlannedReboot && m.ClusterEnding() == "" {
		switch node, own, err := steps.OwnNode(ctx, v); {
		case err != nil:
			return step.Wait(err)
		case own && v.OwnMarks(node) != 0:
			return step.Do(step.Uncordon(node))
		}
	}
	return steps.Finish(ctx, v).After(step.Answer())
}
