package steps

import (
	"context"
	"slices"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// Finish removes decom's marks, however the run ended. last are a machine API's own actions, for a Machine that
// still exists and is not being moved.
func Finish(ctx context.Context, v *step.View, last ...step.Action) step.Decision {
	done := teardown.Did(teardown.Decom, "no mark remains")
	switch m := v.Machine; {
	case m.Moving:
		return step.Do(step.ReleaseLeases()).AndEnd(teardown.Skip("the move replaces the Machine's annotations"))
	case m.Gone:
		return uncordonSurvivor(ctx, v).AndEnd(done).After(step.ReleaseLeases(), step.Unpause())
	}
	unmark := step.Edit(machines.Edit{Unmark: true}, func(record *teardown.Record) { closeRecord(v, record) })
	return step.Do(last...).After(step.ReleaseLeases(), step.Unpause(), step.Retract(), unmark).AndEnd(done)
}

// FinishStep is Finish with nothing added.
func FinishStep(ctx context.Context, v *step.View) step.Decision { return Finish(ctx, v) }

func closeRecord(v *step.View, record *teardown.Record) {
	if record.Open == "" {
		return
	}
	record.Open, record.Paused = "", false
	switch completed := v.Input().Completed; {
	case v.Trigger == teardown.Remediation:
		// The Machine may live for years, in which its Node and member can change.
		record.Inventory, record.Job = teardown.Inventory{}, teardown.Job{}
		if completed || v.Machine.Health.Request == "" {
			record.Remediation = teardown.RemediationState{}
		}
	case completed && !slices.Contains(record.Served, v.Trigger):
		record.Served = append(slices.Clip(record.Served), v.Trigger)
	}
}

// uncordonSurvivor undoes the cordon if the Machine vanished while it was still held, as when its finalizers were
// stripped by hand.
func uncordonSurvivor(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	if v.Inventory.NodeName == "" || v.Inventory.PastNoReturn || v.Input().VM.Removed() || m.ClusterEnding() != "" || m.Paused != "" {
		return step.Decision{}
	}
	node, own, err := OwnNode(ctx, v)
	if err != nil || !own {
		return step.Wait(err)
	}
	return step.Do(step.Uncordon(node))
}
