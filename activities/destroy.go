package activities

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// destroyVM ends when the cloud shows the VM gone.
func destroyVM(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	m := a.machine
	requested := m.Deleting() && a.input.Trigger == teardown.Deletion
	if requested {
		if err := m.MayDestroy(); err != nil {
			a.watchDetached(ctx)
			return teardown.Outcome{}, cmp.Or(a.yieldSlot(ctx), err)
		}
	}
	session, err := a.cloudSession(ctx)
	switch {
	case err != nil:
		return teardown.Outcome{}, err
	case session == nil && !m.Gone && !m.Infra.Gone:
		if err := a.unpause(ctx); err != nil {
			return teardown.Outcome{}, err
		}
		return teardown.Outcome{}, teardown.Wait("the provider to finish with %s", m.Infra.Ref)
	case session == nil:
		return a.leftToProvider(), nil
	}

	if a.vm == "" {
		vm, err := a.endVM(ctx, session, requested)
		if err != nil {
			return teardown.Outcome{}, err
		}
		a.vm = vm
	}
	outcome, err := a.judgeRemains(ctx, session, requested)
	if err != nil {
		return teardown.Outcome{}, err
	}
	return outcome, a.unpause(ctx)
}

// endVM decides whose turn it is, and returns the VM's final state.
func (a *attempt) endVM(ctx context.Context, session cloud.Session, requested bool) (teardown.Power, error) {
	m, traits := a.machine, a.traits()
	switch {
	case requested && m.Infra.PausedByDecom && traits.PauseToRemove:
		return a.destroy(ctx, session)
	case requested && m.Infra.PausedByDecom:
		// This provider cleans up more than the VM, so it goes first.
		if m.NoEtcd() == "" {
			if err := a.ensureLeft(ctx); err != nil {
				return "", err
			}
		}
		return "", cmp.Or(a.unpause(ctx), teardown.ErrChanged)
	case traits.ProviderDestroys:
	case m.Infra.Gone && a.inventory.Infra.UID == "" && !traits.ProvesOwnership:
		// No InfraMachine was seen to name this VM, and the cloud cannot tell whose it is.
	case requested && (m.Infra.Gone || time.Since(m.Infra.DeletedAt) >= a.ProviderGrace):
		return a.destroy(ctx, session)
	case m.Gone && traits.ProvesOwnership && a.inventory.PastNoReturn && !m.Cluster.Gone:
		return a.destroyAbandoned(ctx, session)
	}
	return a.verifyDestroyed(ctx)
}

// destroyAbandoned finishes a VM that its provider let go of. The request for that is gone with the Machine,
// and Temporal's word for it is not enough: no other Machine may have this VM.
func (a *attempt) destroyAbandoned(ctx context.Context, session cloud.Session) (teardown.Power, error) {
	vm, err := a.verifyDestroyed(ctx)
	if err != nil || vm.Removed() || vm == teardown.PowerUnlisted {
		return vm, err
	}
	if other, err := a.Machines.Claimant(ctx, a.inventory.Instance.ID, a.machine.Target); err != nil || other != nil {
		return vm, err
	}
	return a.destroy(ctx, session)
}

func (a *attempt) destroy(ctx context.Context, session cloud.Session) (vm teardown.Power, err error) {
	if a.pendingJob(teardown.DestroyVM) == "" {
		if vm, err = a.inspect(ctx); err != nil || vm == teardown.PowerGone {
			return vm, err
		}
		if vm == teardown.PowerEnding {
			return "", a.awaitEnd()
		}
		if err := a.unclaimed(ctx); err != nil {
			return "", err
		}
		if a.machine.NoEtcd() == "" {
			if err := a.ensureLeft(ctx); err != nil {
				return "", err
			}
		}
		// The destroy erases the link between the VM and its disks.
		if err := a.save(ctx); err != nil {
			return "", err
		}
	}
	err = a.operate(ctx, teardown.DestroyVM, func(op *cloud.Operation) (err error) {
		vm, err = session.Destroy(ctx, op)
		return err
	})
	if err != nil {
		return "", err
	}
	if a.power == teardown.PowerAbsent {
		// The request only fetched the proof of somebody else's work.
		a.progress.update(func(p *teardown.Progress) { p.Acted = false })
	}
	return vm, nil
}

// unclaimed returns nil if no other Machine has this VM.
func (a *attempt) unclaimed(ctx context.Context) error {
	id := a.inventory.Instance.ID
	other, err := a.Machines.Claimant(ctx, id, a.machine.Target)
	if err != nil || other == nil {
		return err
	}
	return teardown.Block(teardown.ReasonIdentity, fmt.Sprintf("VM %s is not destroyed, since Machine %s has it too", id, other),
		"correct the provider ID of the Machine that it does not belong to")
}

// verifyDestroyed waits for the provider. Once that has let go, whatever the cloud shows is final.
func (a *attempt) verifyDestroyed(ctx context.Context) (teardown.Power, error) {
	vm, err := a.inspect(ctx)
	if err != nil || vm == teardown.PowerGone {
		return vm, err
	}
	if err := a.save(ctx); err != nil {
		return "", err
	}
	if m := a.machine; !m.Gone && !m.Infra.Gone || vm == teardown.PowerEnding {
		return "", a.awaitEnd()
	}
	return vm, nil
}

func (a *attempt) awaitEnd() error {
	return teardown.Wait("VM %s to be destroyed", a.inventory.Instance.ID)
}

func (a *attempt) judgeRemains(ctx context.Context, session cloud.Session, requested bool) (teardown.Outcome, error) {
	instance := a.inventory.Instance
	switch {
	case a.vm == teardown.PowerUnlisted:
		return teardown.Leave("the cloud does not list the VM, but nothing proves that it was asked in the right scope", instance.ID), nil
	case !a.vm.Removed():
		return teardown.Leave("the provider has let go, but the VM still exists", instance.ID), nil
	}
	op := &cloud.Operation{}
	if requested && a.inventory.Infra.UID != "" {
		op.Confirm = a.confirm
	}
	disks, err := session.DeleteDisks(ctx, op)
	switch {
	case err != nil:
		return teardown.Outcome{}, err
	case a.vm == teardown.PowerDestroyed:
		return teardown.Leave("the VM is destroyed but not expunged, which is up to the cloud", append(disks, instance.ID)...), nil
	case len(disks) > 0:
		return teardown.Leave("the VM is gone, but its own disk remains", disks...), nil
	}
	summary := fmt.Sprintf("VM %s is gone", instance.ID)
	if a.vm == teardown.PowerAbsent {
		summary = fmt.Sprintf("the provider has let go, and VM %s is no longer listed", instance.ID)
	}
	if a.traits().ProviderDestroys {
		// "Gone" would suggest that it is no longer paid for.
		summary = fmt.Sprintf("the provider has deprovisioned server %s, which stays rented", instance.ID)
	}
	if own := instance.Observed.Disks; len(own) > 0 {
		summary += ", with " + teardown.Count(len(own), "data disk") + " of its own"
	}
	if kept := instance.Observed.KeptDisks; len(kept) > 0 && a.actor() == teardown.Decom {
		summary += "; kept attached disk " + teardown.Some(kept)
	}
	return teardown.Did(a.actor(), summary), nil
}

func (a *attempt) unpause(ctx context.Context) error {
	if !a.machine.Gone && !a.machine.Infra.PausedByDecom || a.inventory.Infra.Name == "" {
		return nil
	}
	return a.Machines.Unpause(ctx, a.inventory.Infra)
}
