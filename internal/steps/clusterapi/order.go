package clusterapi

import (
	"context"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
)

// keepOrder puts back the hooks and the pause for as long as they still hold something up. A hook that is put back
// races Cluster API, so later passes go on looking for an InfraMachine that was deleted all the same.
func keepOrder(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	if v.Trigger != teardown.Deletion || m.Gone && v.Inventory.ClusterUID == "" {
		return step.Decision{}
	}
	var d step.Decision
	lacksDrain := steps.LacksDrainHook(v) && m.NoDrain() == ""
	restore := machines.Edit{
		HoldDrain:     lacksDrain && !m.Holds.Draining,
		HoldTerminate: lacksTerminateHook(v),
	}
	if restore != (machines.Edit{}) {
		d = step.Do(step.Edit(restore, nil), step.Note("decom placed a hook that was missing"))
	}
	// The first step pauses a held machine only once it has its turn.
	if needsPause(v) && (v.Step != teardown.MarkDeleting || restore.HoldTerminate || v.Inventory.PastNoReturn) {
		d = d.And(step.Mark(v, nil), step.Pause(m.Infra.Ref))
		if v.Step != teardown.MarkDeleting {
			d = d.And(step.Note("decom's pause was missing from " + m.Infra.Ref.String() + ", and is back"))
		}
	}
	switch {
	case !v.Inventory.PastNoReturn && !restore.HoldTerminate && m.Escaped():
		return steps.LoseOrder(v, d, steps.PastHolds)
	case lacksDrain && !restore.HoldDrain:
		return steps.LoseOrder(v, d, "Cluster API began its drain without decom's hook")
	case providerOvertakes(ctx, v):
		return steps.LoseOrder(v, d, "decom's pause is off "+m.Infra.Ref.String()+", whose provider destroys every disk that is still attached")
	}
	return d
}

// lacksTerminateHook reports whether somebody else has taken off the pre-terminate hook, which would still hold the VM.
func lacksTerminateHook(v *step.View) bool {
	m := v.Machine
	return !m.Gone && !m.Holds.Terminate && !v.Inventory.PastNoReturn && !m.Infra.Going()
}

// needsPause reports whether the provider has yet to be kept from undoing this run's work.
func needsPause(v *step.View) bool {
	m, traits := v.Machine, v.Traits()
	needed := traits.PauseToRemove || traits.PauseToDetach && steps.HasBalancer(v)
	return needed && v.Trigger == teardown.Deletion && v.Inventory.Instance.ID != "" && !m.Gone && !m.Infra.PausedByDecom && !m.Infra.Going()
}

// providerOvertakes reports whether the provider is free to destroy a VM that decom was to destroy. It is too late for a
// pause by then.
func providerOvertakes(ctx context.Context, v *step.View) bool {
	infra := v.Machine.Infra
	if v.Step != teardown.DestroyVM || v.Inventory.OrderLost || !v.Traits().PauseToRemove || infra.PausedByDecom || infra.DeletedAt.IsZero() ||
		v.FinalVM() != "" || v.Actor() == teardown.Decom || v.Input().Intervention != nil {
		return false
	}
	vm, _ := v.VM(ctx)
	return vm != "" && vm != teardown.PowerUnlisted && !vm.Removed()
}
