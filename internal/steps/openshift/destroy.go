package openshift

import (
	"context"
	"fmt"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
)

// destroyVM sees the Machine API terminate the VM.
func destroyVM(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	vm, err := v.VM(ctx)
	id := v.Inventory.Instance.ID
	switch {
	case err != nil:
		return step.Wait(err)
	case v.Unsaved():
		return step.Do(step.Save())
	case vm == teardown.PowerEnding:
		return steps.AwaitVMEnd(ctx, v)
	case !vm.Removed() && !m.Gone && !m.OpenShift.LetGo:
		return step.Wait(awaitTermination(v)).Saying("verify that the Machine API terminates VM " + id).Assuming(func(a *step.Assumptions) {
			a.VMEnds(ctx)
			a.Machine.OpenShift.LetGo = true
		})
	case id == "":
		return steps.Unseen(ctx, v, step.End)
	}
	v.Conclude(vm)
	switch {
	case vm == teardown.PowerUnlisted:
		return step.End(steps.Unlisted(v))
	case !vm.Removed():
		return steps.LeaveUnlessClaimed(ctx, v, teardown.Leave("the Machine API has let go, but the VM still exists", id))
	}
	stale, d := staleTargets(ctx, v)
	switch {
	case d.Decided():
		return d
	case len(stale) > 0:
		return step.End(teardown.Leave("the VM is gone, but its address is still a target of", stale...))
	}
	return step.End(teardown.Did(teardown.Native, fmt.Sprintf("VM %s is gone", id)))
}

// awaitTermination points to the Machine's events, since the Machine API retries a refusal for ever and says so only
// there.
func awaitTermination(v *step.View) error {
	target, id := v.Machine.Target, v.Inventory.Instance.ID
	if held := v.Machine.AwaitRelease(drainOverdue(v)); held != nil {
		return held
	}
	waiting := &teardown.Waiting{For: "the Machine API to terminate the VM of Machine " + target.Name,
		Fix: fmt.Sprintf("`oc describe machine -n %s %s` shows its errors; look for termination protection", target.Namespace, target.Name)}
	if id != "" {
		// The cloud shows that the termination has not even begun.
		waiting.For, waiting.StallsAfter = "the Machine API to terminate VM "+id, v.ProviderGrace
	}
	return waiting
}

// staleTargets returns the pools that still have a VM that is gone. The Machine API deregisters only a VM that it
// finds, and a target that is an address outlives the VM. While the Machine exists, decom detaches it.
func staleTargets(ctx context.Context, v *step.View) ([]string, step.Decision) {
	if len(v.Inventory.Instance.Balancers) == 0 {
		return nil, step.Decision{}
	}
	pools, err := v.Pools(ctx)
	if teardown.AnyAttached(pools) && !v.Machine.Gone {
		_, d := balancer().EnsureDetached(ctx, v)
		return nil, d
	}
	return teardown.AttachedIDs(pools), step.Wait(err)
}

// deleteNICs does not wait for a permission, since the Machine API's own credentials never have those for NICs.
func deleteNICs(ctx context.Context, v *step.View) step.Decision {
	return steps.DeleteNICs(ctx, v).Catch(func(err error) step.Decision {
		switch nics := v.Inventory.Instance.Observed.NICs; {
		case !teardown.HasReason(err, teardown.ReasonCloudDenied):
			return step.Wait(err)
		case len(nics) > 0:
			return step.End(teardown.Leave(err.Error()+". These NICs may remain", nics...))
		}
		return step.Skip("not verified: " + err.Error())
	})
}
