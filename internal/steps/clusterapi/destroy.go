package clusterapi

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
)

// destroyVM ends when the cloud shows the VM gone, and its Node is gone too. The helper that has stopped its API server
// stays until then, since with an external etcd nothing else keeps that server from coming back.
func destroyVM(ctx context.Context, v *step.View) step.Decision {
	return steps.DeleteHelpers(v, destroyWithNode(ctx, v))
}

func destroyWithNode(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	if m.Deleting() && v.Trigger == teardown.Deletion {
		if v.Inventory.PastNoReturn && m.Held() {
			// Somebody has put back a hook that the run had released, which would hold the Machine for ever.
			return releaseHooks(ctx, v)
		}
		if held := m.MayDestroy(); held != nil {
			if d := balancer().WatchDetached(ctx, v); d.Decided() {
				return d
			}
			if !m.ControlPlane && !m.Held() && len(m.Holds.OthersDrain)+len(m.Holds.OthersTerminate) == 0 {
				v.WatchOnlyInfraDeletion()
			}
			return waitForOthers(v, held).Assuming(infraIsDeleted)
		}
	}
	if m.Gone && !m.Infra.Going() && !m.Spared() {
		return step.Wait(&teardown.Waiting{For: "the garbage collector to delete " + m.Infra.Ref.String() + ", whose Machine is gone",
			Fix: "check that kube-controller-manager runs, or delete that object, which ends the VM"})
	}
	switch hasCloud, err := v.HasCloud(ctx); {
	case err != nil:
		return step.Wait(err)
	case !hasCloud && m.Spared() && v.VMID() != "":
		return steps.LeaveUnlessClaimed(ctx, v, spared(v))
	case !hasCloud && providerHasVM(m):
		return step.Do(step.Unpause()).AndWait(m.AwaitProvider("the provider to finish with " + m.Infra.Ref.String())).
			Assuming(func(a *step.Assumptions) { a.Machine.Infra.Gone = true })
	case !hasCloud:
		return steps.Unseen(ctx, v, func(outcome teardown.Outcome) step.Decision { return endWithoutNode(ctx, v, outcome) })
	}
	if v.FinalVM() == "" {
		if d := endVM(ctx, v); d.Decided() {
			return d
		}
	}
	return judgeRemains(ctx, v)
}

// requested reports whether Kubernetes asks for the VM's end: the Machine is deleting, or it has gone and left the
// InfraMachine that the run's authority names deleting.
func requested(v *step.View) bool {
	m := v.Machine
	return v.Trigger == teardown.Deletion && v.Authorised() && (m.Deleting() || m.Gone && m.Infra.Ref == v.Inventory.Infra && !m.Infra.DeletedAt.IsZero())
}

// providerHasVM reports whether the provider has yet to finish with a VM that is to end.
func providerHasVM(m teardown.Machine) bool { return !m.Infra.Gone && !m.Spared() }

func spared(v *step.View) teardown.Outcome {
	return teardown.Leave("the Machine is gone, but "+v.Machine.Infra.Ref.String()+" was not deleted with it, so its VM remains", v.VMID())
}

// namedByInfra reports whether this run has seen the InfraMachine name the VM. Otherwise only the Machine does, and
// anybody who may edit the Machine can change that.
func namedByInfra(v *step.View) bool { return !v.Machine.Infra.Gone || v.Inventory.Infra.UID != "" }

// infraIsDeleted is what Cluster API does once every pre-terminate hook is off.
func infraIsDeleted(a *step.Assumptions) {
	m := a.Machine
	m.Holds.Terminate, m.Holds.OthersDrain, m.Holds.OthersTerminate = false, nil, nil
	if !m.Infra.Going() {
		m.Infra.DeletedAt = time.Now()
	}
}

// endVM decides who destroys the VM. It lets its caller go on once the VM's last state is settled.
func endVM(ctx context.Context, v *step.View) step.Decision {
	m, traits := v.Machine, v.Traits()
	switch {
	case requested(v) && m.Infra.PausedByDecom && traits.PauseToRemove:
		return destroy(ctx, v)
	case requested(v) && m.Infra.PausedByDecom:
		// This provider cleans up more than the VM, so it goes first.
		if d := ensureNoMember(ctx, v); d.Decided() {
			return d
		}
		return step.Do(step.Unpause())
	case m.Infra.PausedByDecom:
		// The VM is not this run's to destroy, and the pause may be one that a lost remediation left.
		return step.Do(step.Unpause())
	case traits.ProviderDestroys:
		return verifyDestroyed(ctx, v, "wait for the provider to deprovision server "+v.Inventory.Instance.ID+", which stays rented")
	case !v.Authorised(), !namedByInfra(v) && !traits.ProvesOwnership:
	case m.Infra.Gone && v.Inventory.Undrained:
		// Without decom, the Pods of a VM that its provider has let go of would live on.
	case requested(v) && (m.Infra.Gone || time.Since(m.Infra.DeletedAt) >= v.ProviderGrace):
		return destroy(ctx, v)
	case m.Gone && m.Infra.Gone && traits.ProvesOwnership && v.Inventory.PastNoReturn && !m.Cluster.Gone:
		return destroyAbandoned(ctx, v)
	}
	return verifyDestroyed(ctx, v, fmt.Sprintf("give the provider %s to destroy VM %s, and then do so itself", v.ProviderGrace, v.Inventory.Instance.ID))
}

func ensureNoMember(ctx context.Context, v *step.View) step.Decision {
	if v.Machine.NoEtcd() != "" {
		return step.Decision{}
	}
	return ensureLeft(ctx, v)
}

// destroyAbandoned finishes a VM that its provider let go of. The request for that is gone with the Machine, so it
// takes the run's authority, the cloud's tags, and that no other Machine has this VM.
func destroyAbandoned(ctx context.Context, v *step.View) step.Decision {
	vm, err := v.VM(ctx)
	if err != nil || vm.Removed() || vm == teardown.PowerUnlisted || vm == teardown.PowerEnding {
		return verifyDestroyed(ctx, v, "")
	}
	switch other, err := v.Claimant(ctx); {
	case err != nil:
		return step.Wait(err)
	case other != nil:
		return verifyDestroyed(ctx, v, "")
	}
	return destroy(ctx, v)
}

func destroy(ctx context.Context, v *step.View) step.Decision {
	if v.HasJob(teardown.DestroyVM) {
		return step.Do(step.Destroy(v.Inventory.Instance))
	}
	switch vm, err := v.VM(ctx); {
	case err != nil:
		return step.Wait(err)
	case vm == teardown.PowerGone:
		v.Conclude(vm)
		return step.Decision{}
	case vm == teardown.PowerEnding:
		return steps.AwaitVMEnd(ctx, v)
	}
	if d := ensureNoMember(ctx, v); d.Decided() {
		return d
	}
	return step.Do(step.Destroy(v.Inventory.Instance))
}

// verifyDestroyed waits for the provider, which planned words for a plan. Once the provider has let go, whatever the
// cloud shows is final.
func verifyDestroyed(ctx context.Context, v *step.View, planned string) step.Decision {
	vm, err := v.VM(ctx)
	switch m := v.Machine; {
	case err != nil:
		return step.Wait(err)
	case vm == teardown.PowerGone:
	case v.Unsaved():
		return step.Do(step.Save())
	case providerHasVM(m) || vm == teardown.PowerEnding:
		return steps.AwaitVMEnd(ctx, v).Saying(planned).Assuming(func(a *step.Assumptions) {
			a.VMEnds(ctx)
			a.Machine.Infra.Gone = true
		})
	}
	v.Conclude(vm)
	return step.Decision{}
}

// judgeRemains deletes the VM's own disks, lets the provider go on, and ends the step by what remains.
func judgeRemains(ctx context.Context, v *step.View) step.Decision {
	m, id, vm := v.Machine, v.Inventory.Instance.ID, v.FinalVM()
	disks, looked := v.RemainingDisks()
	outcome := teardown.Did(v.Actor(), describeGone(v))
	switch {
	case vm.Removed() && !looked:
		return step.Do(step.DeleteDisks(v.Trigger == teardown.Deletion && v.Authorised() && namedByInfra(v)))
	case m.Infra.PausedByDecom:
		return step.Do(step.Unpause())
	case vm == teardown.PowerUnlisted:
		return step.End(steps.Unlisted(v))
	case !vm.Removed() && m.Spared():
		return steps.LeaveUnlessClaimed(ctx, v, spared(v))
	case !vm.Removed():
		return steps.LeaveUnlessClaimed(ctx, v, teardown.Leave("the provider has let go, but the VM still exists", id))
	case vm == teardown.PowerDestroyed:
		outcome = teardown.Leave("the VM is destroyed but not expunged, which is up to the cloud", append(disks, id)...)
	case slices.ContainsFunc(disks, func(disk string) bool { return !v.Inventory.Instance.Observed.WasAttached(disk) }):
		outcome = teardown.Leave("the VM is gone, and a disk remains that no run saw on it; check whose it is before you delete it", disks...)
	case len(disks) > 0:
		outcome = teardown.Leave("the VM is gone, but its own disk remains", disks...)
	}
	return endWithoutNode(ctx, v, outcome)
}

func describeGone(v *step.View) string {
	instance := v.Inventory.Instance
	summary := fmt.Sprintf("VM %s is gone", instance.ID)
	switch {
	case v.Traits().ProviderDestroys:
		// "Gone" would suggest that the server is no longer paid for.
		summary = fmt.Sprintf("the provider has deprovisioned server %s, which stays rented", instance.ID)
	case v.FinalVM() == teardown.PowerAbsent:
		summary = fmt.Sprintf("the provider has let go, and VM %s is no longer listed", instance.ID)
	}
	if own := instance.Observed.Disks; len(own) > 0 {
		summary += ", with " + teardown.Count(len(own), "data disk") + " of its own"
	}
	if kept := instance.Observed.KeptDisks; len(kept) > 0 && v.Actor() == teardown.Decom {
		summary += "; kept attached disk " + teardown.Some(kept)
	}
	return summary
}
