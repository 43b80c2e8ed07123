package steps

import (
	"context"
	"time"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// LeftToProvider is the outcome of a cloud step where decom cannot act in the cloud.
func LeftToProvider(v *step.View) teardown.Outcome {
	return LeftTo("the provider", v.Inventory.Instance.NoID)
}

// LeftTo is the outcome of a step whose work another party does, and decom does not verify.
func LeftTo(party, why string) teardown.Outcome {
	return teardown.Outcome{State: teardown.Skipped, Actor: teardown.Native, Summary: "left to " + party + ": " + why}
}

// Unlisted is the outcome for a VM that the cloud does not show, from a scope that nothing proves right.
func Unlisted(v *step.View) teardown.Outcome {
	return teardown.Leave("the cloud does not list the VM, but nothing proves that it was asked in the right scope", v.Inventory.Instance.ID)
}

// AwaitVMEnd waits for a destroy that is somebody else's, or is under way.
func AwaitVMEnd(ctx context.Context, v *step.View) step.Decision {
	return step.Wait(teardown.Wait("VM %s to be destroyed", v.Inventory.Instance.ID)).
		Assuming(func(a *step.Assumptions) { a.VMEnds(ctx) })
}

// Destroy is the entry of destroy-vm, for any machine API's decision.
func Destroy(decide step.Func) step.Step {
	return step.Step{Decide: decide, Skip: SkipDestroy, Passed: (*step.Assumptions).VMIsGone}
}

// verdictTimeout is how long delete-nics asks about a VM on which destroy-vm gave no verdict. That step is usually
// skipped because the cloud does not answer, which must not block the next one as well.
const verdictTimeout = 5 * time.Second

// LastVMState returns destroy-vm's verdict. If that step gave none, it asks the cloud, so that no NIC is reported
// that has gone meanwhile. Without an answer in time it lets its caller go on with "".
func LastVMState(ctx context.Context, v *step.View) (teardown.Power, step.Decision) {
	if verdict := v.Input().VM; verdict != "" {
		return verdict, step.Decision{}
	}
	vm, err := v.VM(ctx)
	if err != nil && time.Since(v.Began) < verdictTimeout {
		return "", step.Wait(v.Obstacle(teardown.Wait("the cloud to say whether the VM is gone")))
	}
	return vm, step.Decision{}
}

// DeleteNICs sees to it that no NIC of the machine's outlives its VM.
func DeleteNICs(ctx context.Context, v *step.View) step.Decision {
	vm, d := LastVMState(ctx, v)
	if d.Decided() {
		return d
	}
	instance, err := v.Instance(ctx)
	recorded := instance.Observed.NICs
	gone := vm == teardown.PowerGone || vm == teardown.PowerAbsent
	switch {
	case err != nil:
		return step.Wait(err)
	case instance.ID == "":
		return step.End(LeftToProvider(v))
	case !gone && len(recorded) > 0:
		return step.End(teardown.Leave("the VM is not known to be gone, and its NICs go with it", recorded...))
	case !gone:
		return step.Skip("the cloud never showed this VM's NICs")
	}
	if _, err := v.HasCloud(ctx); err != nil {
		if v.Machine.Cluster.Gone || v.Machine.Cluster.Deleting {
			return step.Skip("not verified, since the Cluster's credentials went with it")
		}
		return step.Wait(err)
	}
	switch remaining, done := v.RemainingNICs(); {
	case !done:
		return step.Do(step.DeleteNICs(true))
	case len(remaining) > 0:
		return step.End(teardown.Leave("these NICs outlived the VM", remaining...))
	}
	return step.End(teardown.Did(v.Actor(), "no NIC remains of the "+teardown.Count(len(recorded), "NIC")+" recorded"))
}
