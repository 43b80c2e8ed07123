package planned

import (
	"context"
	"fmt"
	"time"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// replacementPoll is how often the set is read. No watch of this run's reports on other Machines.
const replacementPoll = 5 * time.Second

// replace deletes the Machine once it can be spared. The deletion takes the run over, so the step itself ends only if the
// machine is kept after all.
func replace(ctx context.Context, v *step.View) step.Decision {
	if d := unlessOver(v); d.Decided() {
		return d
	}
	group, err := v.Group(ctx)
	switch why := teardown.NoReplacement(v.Machine, group); {
	case err != nil:
		return step.Wait(err)
	case group.Busy != "":
		return conclude(v, teardown.ResultPostponed, group.Busy)
	case why != "":
		return conclude(v, teardown.ResultFailed, why)
	}
	spared := admitControlPlane(ctx, v)
	if !v.Machine.ControlPlane {
		spared = awaitReplacement(v, group)
	}
	if spared.Decided() {
		return spared
	}
	return step.Do(step.DeleteReplaced())
}

// awaitReplacement lets its caller go on when the set has all its replicas available without this Machine.
func awaitReplacement(v *step.View, group teardown.Group) step.Decision {
	m := v.Machine
	left := m.Record.Maintenance.LeftSet
	switch {
	case left.IsZero() || left.After(time.Now().Add(m.Assignment.Timeout)):
		return step.Do(step.Mark(v, func(record *teardown.Record) { record.Maintenance.LeftSet = time.Now().UTC() }))
	case !m.Set.Outside:
		return step.Do(step.LeaveSet(group))
	case group.Available() >= group.Replicas:
		return step.Decision{}
	}
	has := fmt.Sprintf("%s has %d of its %d replicas available", m.Health.Owner, group.Available(), group.Replicas)
	deadline := left.Add(m.Assignment.Timeout)
	if !time.Now().Before(deadline) {
		return conclude(v, teardown.ResultFailed, fmt.Sprintf("its replacement did not become available within %s: %s", m.Assignment.Timeout, has))
	}
	v.LookAgainBy(deadline)
	v.KeepLooking(replacementPoll)
	waiting := &teardown.Waiting{For: "its replacement to be available", Cause: has, StallsAfter: m.Assignment.Timeout + time.Minute}
	return step.Wait(waiting).Saying(fmt.Sprintf("give that %s to become available", m.Assignment.Timeout)).Assuming((*step.Assumptions).ReplacementArrives)
}

// replaced words the end of replace by the Machine's deletion.
func replaced(v *step.View) teardown.Outcome {
	switch {
	case v.Actor() != teardown.Decom:
		return teardown.Skip("the Machine's deletion takes over")
	case v.Machine.ControlPlane:
		return teardown.Did(teardown.Decom, "deleted the Machine, which its owner replaces once it is gone")
	}
	return teardown.Did(teardown.Decom, "deleted the Machine, since its replacement is available")
}
