package gardener

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
)

// destroyVM checks the controller's word that the VM is gone, and destroys one that it has missed.
func destroyVM(ctx context.Context, v *step.View) step.Decision {
	if d := awaitController(ctx, v, teardown.DeletingNode); d.Decided() {
		return d.Saying("verify that the machine controller has destroyed VM " + v.Inventory.Instance.ID + ", and do so itself if that was missed")
	}
	if v.FinalVM() != "" {
		return judgeRemains(v)
	}
	vm, err := v.VM(ctx)
	switch id := v.Inventory.Instance.ID; {
	case err != nil:
		return step.Wait(err)
	case vm == "":
		return steps.Unseen(ctx, v, step.End)
	case vm == teardown.PowerUnlisted && id == "":
		return step.Skip("not verified: the cloud lists no VM for the Machine, but nothing proves that it was asked in the right scope")
	case vm == teardown.PowerUnlisted:
		return step.End(steps.Unlisted(v))
	case vm == teardown.PowerEnding:
		return steps.AwaitVMEnd(ctx, v).After(step.Save())
	case !vm.Removed() && v.Machine.Gone:
		// Gardener also lets go of a Machine in order to move it, so that its VM must live on.
		return steps.LeaveUnlessClaimed(ctx, v, teardown.Leave("the Machine is gone, but its VM still exists", id))
	case !vm.Removed():
		return step.Do(step.Destroy(v.Inventory.Instance))
	}
	v.Conclude(vm)
	return judgeRemains(v)
}

func judgeRemains(v *step.View) step.Decision {
	disks, looked := v.RemainingDisks()
	if !looked {
		return step.Do(step.DeleteDisks(false))
	}
	id := v.Inventory.Instance.ID
	summary := "VM " + id + " is gone"
	switch {
	case id == "":
		summary = "the cloud has no VM for the Machine"
	case v.Actor() == teardown.Decom:
		summary = "the machine controller missed VM " + id + ", so decom destroyed it"
	}
	if len(disks) == 0 {
		return step.End(teardown.Did(v.Actor(), summary))
	}
	outcome := teardown.Leave(summary+", but its boot volume remains", disks...)
	outcome.Actor = v.Actor()
	return step.End(outcome)
}

// deleteNICs takes destroy-vm's verdict only as a reason to do nothing. Before it deletes, it reads the controller's
// stage again, and the cloud adapter sees the VM gone for itself.
func deleteNICs(ctx context.Context, v *step.View) step.Decision {
	vm, d := steps.LastVMState(ctx, v)
	if d.Decided() {
		return d
	}
	switch instance := v.Inventory.Instance; {
	case vm.Removed():
	case len(instance.Observed.NICs) > 0:
		return steps.LeaveUnlessClaimed(ctx, v, teardown.Leave("the VM is not known to be gone, so its NICs may remain", instance.Observed.NICs...))
	case instance.NoID != "" && instance.Scope == (teardown.Scope{}):
		return step.End(steps.LeftToProvider(v))
	default:
		return step.Skip("the VM is not known to be gone, and the cloud never showed its NICs")
	}
	if d := awaitController(ctx, v, teardown.DeletingNode); d.Decided() {
		return d
	}
	hasCloud, err := v.HasCloud(ctx)
	switch remaining, looked := v.RemainingNICs(); {
	case err != nil:
		return step.Wait(err)
	case !hasCloud:
		return step.End(steps.LeftToProvider(v))
	case !looked:
		return step.Do(step.DeleteNICs(v.Authorised()))
	case len(remaining) > 0:
		return step.End(teardown.Leave("these NICs outlived the VM, and decom may not delete them", remaining...))
	case v.Actor() == teardown.Decom:
		return step.End(teardown.Did(teardown.Decom, "deleted the NICs that outlived the VM"))
	}
	return step.End(teardown.Did(teardown.Native, "no NIC of the machine's remains"))
}

// withTimeout ends a step that would keep a Machine, and so its Namespace, for too long.
func withTimeout(decide step.Func, leftovers func(*step.View) []string) step.Func {
	return func(ctx context.Context, v *step.View) step.Decision {
		return decide(ctx, v).Catch(func(err error) step.Decision {
			if errors.As(err, new(*teardown.Stop)) || errors.Is(err, teardown.ErrChanged) || !v.Machine.CleanUpTimedOut(time.Since(v.Began), time.Now()) {
				return step.Wait(err)
			}
			why := fmt.Sprintf("gave up, so as not to keep the namespace (%s)", teardown.Cause(err))
			if ids := leftovers(v); len(ids) > 0 {
				return step.End(teardown.Leave(why+", so this may remain", ids...))
			}
			return step.Skip("not verified: " + why)
		})
	}
}

func vmLeftovers(v *step.View) []string {
	return []string{cmp.Or(v.VMID(), v.Machine.Target.Name)}
}

// nicLeftovers prefers what the cloud has just named to what was recorded.
func nicLeftovers(v *step.View) []string {
	if remaining, _ := v.RemainingNICs(); len(remaining) > 0 {
		return remaining
	}
	return v.Inventory.Instance.Observed.NICs
}
