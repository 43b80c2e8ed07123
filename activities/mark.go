package activities

import (
	"context"
	"strings"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// markDeleting records what the machine consists of, and waits until it may be disrupted.
func markDeleting(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	if a.machine.Gone {
		return teardown.Outcome{}, &teardown.Stop{Why: "the Machine was gone before the run could record it"}
	}
	vm, err := a.inspect(ctx)
	if err != nil {
		return teardown.Outcome{}, err
	}
	// An escaped machine is paused first, which may yet win back control of the order.
	if a.machine.Escaped() {
		if err := a.markAndPause(ctx); err != nil {
			return teardown.Outcome{}, err
		}
	}
	if err := a.admitRemoval(ctx); err != nil {
		return teardown.Outcome{}, err
	}
	if err := a.markAndPause(ctx); err != nil {
		return teardown.Outcome{}, err
	}
	return teardown.Did(teardown.Decom, a.describeInventory(vm)), nil
}

// markAndPause writes the record first, so that no pause exists without a record that answers for it.
func (a *attempt) markAndPause(ctx context.Context) error {
	if err := a.edit(ctx, machines.Edit{Status: inProgress}); err != nil {
		return err
	}
	if !a.needsPause() {
		return nil
	}
	infra := &a.machine.Infra
	if err := a.Machines.Pause(ctx, infra.Ref); err != nil {
		return err
	}
	infra.PausedByDecom = true
	return nil
}

// needsPause reports whether the provider has yet to be kept from undoing this run's work.
func (a *attempt) needsPause() bool {
	infra := a.machine.Infra
	needed := a.traits().PauseToRemove || a.traits().PauseToDetach && a.hasBalancer()
	return needed && a.input.Trigger == teardown.Deletion && a.inventory.Instance.ID != "" && !infra.PausedByDecom && !infra.Going()
}

func (a *attempt) describeInventory(vm teardown.Power) string {
	instance := a.inventory.Instance
	parts := []string{"recorded VM " + instance.ID + " with " + teardown.Count(len(instance.Observed.NICs), "NIC")}
	switch {
	case instance.ID == "":
		parts[0] = "recorded no VM: " + instance.NoID
	case vm != teardown.PowerOn:
		parts[0] += " (" + string(vm) + ")"
	}
	if a.inventory.EtcdMember != "" {
		parts = append(parts, "etcd member "+a.inventory.EtcdMember)
	}
	if a.machine.Infra.PausedByDecom {
		parts = append(parts, "provider paused")
	}
	if a.input.Trigger == teardown.Deletion && a.machine.Escaped() {
		parts = append(parts, "it got past decom's holds, so the order of the steps is not enforced")
	}
	return strings.Join(parts, "; ")
}
