package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// followDestroy checks the controller's word that the VM is gone, and destroys one that it has missed.
func followDestroy(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	if err := a.awaitController(ctx, teardown.DeletingNode); err != nil {
		return teardown.Outcome{}, err
	}
	vm, err := a.inspect(ctx)
	switch {
	case err != nil:
		return teardown.Outcome{}, err
	case a.session == nil:
		return a.unfollowed(), nil
	case vm == teardown.PowerUnlisted && a.inventory.Instance.ID == "":
		return teardown.Skip("not verified: the cloud lists no VM for the Machine, but nothing proves that it was asked in the right scope"), nil
	case vm == teardown.PowerUnlisted:
		return teardown.Leave("the cloud does not list the VM, but nothing proves that it was asked in the right scope", a.inventory.Instance.ID), nil
	case vm == teardown.PowerEnding:
		return teardown.Outcome{}, cmp.Or(a.save(ctx), a.awaitEnd())
	case !vm.Removed() && a.machine.Gone:
		return teardown.Leave("the Machine is gone, but its VM still exists", a.inventory.Instance.ID), nil
	case !vm.Removed():
		if vm, err = a.destroyMissed(ctx); err != nil {
			return teardown.Outcome{}, err
		}
	}
	a.vm = vm
	return a.judgeFollowedRemains(ctx)
}

// unfollowed is the outcome of a cloud step for which there is no session.
func (a *attempt) unfollowed() teardown.Outcome {
	if a.inventory.Instance.NoID == "" {
		return teardown.Skip("not verified: the Machine was gone before its VM could be recorded")
	}
	return a.leftToProvider()
}

func (a *attempt) destroyMissed(ctx context.Context) (vm teardown.Power, err error) {
	if err := a.unclaimed(ctx); err != nil {
		return "", err
	}
	// The destroy erases the link between the VM and its NICs.
	if err := a.save(ctx); err != nil {
		return "", err
	}
	err = a.operate(ctx, teardown.DestroyVM, func(op *cloud.Operation) (err error) {
		vm, err = a.session.Destroy(ctx, op)
		return err
	})
	return vm, err
}

func (a *attempt) judgeFollowedRemains(ctx context.Context) (teardown.Outcome, error) {
	summary := "VM " + a.inventory.Instance.ID + " is gone"
	switch {
	case a.inventory.Instance.ID == "":
		summary = "the cloud has no VM for the Machine"
	case a.actor() == teardown.Decom:
		summary = "the machine controller missed VM " + a.inventory.Instance.ID + ", so decom destroyed it"
	}
	disks, err := a.session.DeleteDisks(ctx, &cloud.Operation{})
	if err != nil || len(disks) == 0 {
		return teardown.Did(a.actor(), summary), err
	}
	outcome := teardown.Leave(summary+", but its boot volume remains", disks...)
	outcome.Actor = a.actor()
	return outcome, nil
}

// deleteFollowedNICs takes destroy-vm's verdict only as a reason to do nothing. Before it deletes, it reads the
// controller's stage again, and the session sees the VM gone for itself.
func deleteFollowedNICs(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	instance := a.inventory.Instance
	recorded := instance.Observed.NICs
	switch {
	case a.input.VM.Removed():
	case len(recorded) > 0:
		return teardown.Leave("the VM is not known to be gone, so its NICs stay", recorded...), nil
	case instance.NoID != "" && instance.Scope == (teardown.Scope{}):
		return a.leftToProvider(), nil
	default:
		return teardown.Skip("the VM is not known to be gone, and the cloud never showed its NICs"), nil
	}
	if err := a.awaitController(ctx, teardown.DeletingNode); err != nil {
		return teardown.Outcome{}, err
	}
	session, err := a.cloudSession(ctx)
	if err != nil {
		return teardown.Outcome{Leftovers: recorded}, err
	}
	if session == nil {
		return a.unfollowed(), nil
	}
	var remaining []string
	pass := func(op *cloud.Operation) (err error) {
		remaining, err = session.DeleteNICs(ctx, op)
		return err
	}
	if a.machine.Gone {
		// The request went with the Machine, and an operator may have withdrawn it before that.
		err = pass(&cloud.Operation{})
	} else {
		err = a.operate(ctx, teardown.DeleteNICs, pass)
	}
	switch {
	case err != nil && remaining == nil:
		return teardown.Outcome{Leftovers: recorded}, err
	case err != nil:
		return teardown.Outcome{Leftovers: remaining}, err
	case len(remaining) > 0:
		return teardown.Leave("these NICs outlived the VM, and decom may not delete them", remaining...), nil
	case a.actor() == teardown.Decom:
		return teardown.Did(teardown.Decom, "deleted the NICs that outlived the VM"), nil
	}
	return teardown.Did(teardown.Native, "no NIC of the machine's remains"), nil
}

// withTimeout ends a step that would keep a Machine, and so its Namespace, for too long. Beside its error, a step
// may return the Leftovers that it knows of; otherwise the VM stands for them.
func withTimeout(try stepFunc) stepFunc {
	return func(ctx context.Context, a *attempt) (teardown.Outcome, error) {
		outcome, err := try(ctx, a)
		if err == nil || errors.As(err, new(*teardown.Stop)) || errors.Is(err, teardown.ErrChanged) ||
			!a.machine.CleanUpTimedOut(time.Since(a.began), time.Now()) {
			return outcome, err
		}
		ids := outcome.Leftovers
		if len(ids) == 0 {
			ids = []string{cmp.Or(a.inventory.Instance.ID, a.machine.Target.Name)}
		}
		return teardown.Leave(fmt.Sprintf("gave up, so as not to keep the namespace (%s)", faultOf(err)), ids...), nil
	}
}
