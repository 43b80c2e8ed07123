package steps

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// LeftToProvider is the outcome of a cloud step where decom cannot act in the cloud.
func LeftToProvider(v *step.View) teardown.Outcome {
	return LeftTo("the provider", whyNoCloud(v))
}

func whyNoCloud(v *step.View) string {
	return cmp.Or(v.Inventory.Instance.NoID, "the Machine was gone before its VM could be recorded")
}

// Unseen hands end the outcome of destroy-vm where decom cannot look in the cloud. Without an adapter the provider's
// word is all that there can be. With one, a VM whose ID is known may well remain.
func Unseen(ctx context.Context, v *step.View, end func(teardown.Outcome) step.Decision) step.Decision {
	id, outcome := v.VMID(), LeftToProvider(v)
	switch other, err := claimantIf(ctx, v, v.HasAdapter()); {
	case err != nil:
		return step.Wait(err)
	case id == "" || other != nil:
	case v.Machine.Infra.Gone && v.Machine.ProviderID != "" && v.Machine.Record.VMGone == v.Machine.ProviderID:
		outcome = teardown.Skip("an earlier run saw VM " + id + " gone, when " + v.Machine.Infra.Ref.String() + " was deleted")
	case v.HasAdapter():
		return step.End(teardown.Leave("nobody has seen the VM gone ("+whyNoCloud(v)+"), so it may remain", id))
	default:
		outcome.Summary += ", so it has not seen VM " + id + " gone"
	}
	return end(outcome)
}

func claimantIf(ctx context.Context, v *step.View, wanted bool) (*teardown.Target, error) {
	if !wanted {
		return nil, nil
	}
	return v.Claimant(ctx)
}

// LeaveUnlessClaimed ends a step with what is left of a VM that still exists. A VM that another Machine has, as after a
// restore, is no leftover: people delete what a report lists.
func LeaveUnlessClaimed(ctx context.Context, v *step.View, leftOver teardown.Outcome) step.Decision {
	switch other, err := v.Claimant(ctx); {
	case err != nil:
		return step.Wait(err)
	case other != nil:
		return step.Skip(fmt.Sprintf("VM %s lives on, since Machine %s has it", v.VMID(), other))
	}
	return step.End(leftOver)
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
	waiting := v.Machine.AwaitProvider("VM " + v.Inventory.Instance.ID + " to be destroyed")
	if vm, _ := v.VM(ctx); vm == teardown.PowerEnding {
		waiting.Cause, waiting.Fix = "", "ask the cloud why the VM does not finish its termination"
	}
	return step.Wait(waiting).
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
		return LeaveUnlessClaimed(ctx, v, teardown.Leave("the VM is not known to be gone, so its NICs may remain", recorded...))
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
		return step.Do(step.DeleteNICs(v.Authorised()))
	case len(remaining) > 0:
		return step.End(teardown.Leave("these NICs outlived the VM", remaining...))
	}
	return step.End(teardown.Did(v.Actor(), "no NIC remains of the "+teardown.Count(len(recorded), "NIC")+" recorded"))
}
