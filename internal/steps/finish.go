package steps

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// Finish removes decom's marks, however the run ended, unless another run is due that relies on them. last are a
// machine API's own actions, for a Machine that still exists and is not being moved.
func Finish(ctx context.Context, v *step.View, last ...step.Action) step.Decision {
	done := teardown.Did(teardown.Decom, "no mark remains")
	switch m := v.Machine; {
	case m.Moving:
		return step.Do(step.ReleaseLeases(), step.DropAuthority()).AndEnd(teardown.Skip("the move replaces the Machine's annotations"))
	case belongToAnother(v):
		// Here and below, the starter opens the next run by the record on the Machine, which must be the authority's.
		return step.Do(step.Save()).AndEnd(teardown.Skip("the marks are those of the Machine's " + string(m.Record.Open) + ", and stay for its run"))
	case deletionStands(v):
		// Lifting the pause until the next run begins would let the provider overtake it.
		return step.Do(step.ReleaseLeases(), step.Save()).AndEnd(teardown.Skip("the Machine is still deleting, so the marks stay for the next run"))
	case m.Gone:
		d := uncordonSurvivor(ctx, v).After(step.ReleaseLeases(), step.Unpause())
		if d.Waits() != nil {
			return d
		}
		return DeleteHelpers(v, d.And(step.DropAuthority()).AndEnd(done))
	}
	unmark := step.Edit(machines.Edit{Unmark: true}, func(record *teardown.Record) { closeRecord(v, record) })
	return DeleteHelpers(v, step.Do(last...).After(step.ReleaseLeases(), step.Unpause(), step.Retract(), unmark).And(step.DropAuthority()).AndEnd(done))
}

// belongToAnother reports whether the marks are those of a lost run for another trigger, which the starter will open
// again. A deletion inherits the marks of whatever came before it.
func belongToAnother(v *step.View) bool {
	m := v.Machine
	inherits := v.Trigger == teardown.Deletion && (m.Deleting() || m.Gone)
	return m.Record.Open.Known() && m.Record.Open != v.Trigger && !inherits
}

// deletionStands reports whether the run leaves a deletion unserved, as when it was cancelled.
func deletionStands(v *step.View) bool {
	m := v.Machine
	if !m.Deleting() || m.Abandoned() || v.Trigger == teardown.Deletion && v.Input().Completed {
		return false
	}
	return !errors.As(teardown.Authorise(m, teardown.Deletion), new(*teardown.Stop))
}

// FinishStep is Finish with nothing added.
func FinishStep(ctx context.Context, v *step.View) step.Decision { return Finish(ctx, v) }

func closeRecord(v *step.View, record *teardown.Record) {
	if record.Open == "" {
		return
	}
	record.Open, record.Paused = "", false
	if vm := v.Input().VM; v.Trigger == teardown.InfraDeletion && (vm == teardown.PowerGone || vm == teardown.PowerAbsent) {
		// Without the InfraMachine, the run of the Machine's deletion may not know where to look.
		record.VMGone = v.Machine.ProviderID
	}
	switch completed := v.Input().Completed; {
	case v.Trigger.Planned():
		record.Inventory, record.Job, record.Remediation = teardown.Inventory{}, teardown.Job{}, teardown.RemediationState{}
		record.Maintenance, record.DrainStarted, record.VolumesStarted = teardown.MaintenanceState{}, time.Time{}, time.Time{}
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

// uncordonSurvivor undoes the cordon of a machine that outlives its Machine, as when that was restored under a new UID.
// A Node whose VM is on its way out stays cordoned, or Pods would return to it.
func uncordonSurvivor(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	switch vm, released := v.Input().VM, v.Inventory.PastNoReturn; {
	case v.Inventory.NodeName == "" || vm.Removed() || m.ClusterEnding() != "" || m.Paused != "":
		return step.Decision{}
	case m.Spared(), m.Infra.Gone && vm != "" && !released:
	case !m.Infra.Gone, vm == "" && released:
		return step.Decision{}
	default:
		// The VM was meant to end, or decom cannot see it, so only another Machine shows that it lives on.
		if other, err := v.Claimant(ctx); other == nil {
			return step.Wait(err)
		}
	}
	node, own, err := OwnNode(ctx, v)
	if err != nil || !own {
		return step.Wait(err)
	}
	return step.Do(step.Uncordon(node))
}
