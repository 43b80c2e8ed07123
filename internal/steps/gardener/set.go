// Package gardener has the steps of a removal on Gardener. Nothing can hold its machine controller, so decom keeps the
// Machine with a finalizer, follows the controller's stages, and finishes what that leaves behind. The starter takes
// the finalizer off soon after the controller's own, so the later steps may have only the run's authority to go by.
package gardener

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
)

// Set returns the steps.
func Set() (step.Set, error) {
	noMember := skipped("the control plane is hosted, so no Machine runs etcd")
	noBalancer := skipped("the control plane is hosted, so no Machine is in an API load balancer")
	return step.NewSet(teardown.Deletion, map[teardown.Step]step.Step{
		teardown.MarkDeleting: {Decide: steps.ListingCustomSteps(markDeleting)},
		teardown.DetachLB:     {Decide: noBalancer, Skip: steps.SkipOnly},
		teardown.Reboot:       {Decide: steps.NoReboot, Skip: steps.SkipOnly},
		teardown.Drain:        {Decide: drain, Skip: steps.SkipOnly},
		teardown.LeaveEtcd:    {Decide: noMember},
		teardown.DestroyVM:    steps.Destroy(withTimeout(destroyVM, vmLeftovers)),
		teardown.DeleteNICs:   {Decide: withTimeout(deleteNICs, nicLeftovers), Skip: steps.SkipNICs},
		teardown.PruneEtcd:    {Decide: noMember, Skip: steps.SkipOnly},
		teardown.Custom:       {Decide: steps.Custom{}.Decide, Skip: steps.Custom{}.Skip},
		teardown.Finish:       {Decide: finish},
	})
}

func skipped(reason string) step.Func {
	return func(context.Context, *step.View) step.Decision { return step.Skip(reason) }
}

// markDeleting records what the machine consists of. Until the controller begins, a deletion cannot be told from a
// move, so the cloud is not asked before that.
func markDeleting(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	if m.Gone && controllerDone(v) {
		return step.End(teardown.Did(teardown.Decom, "the Machine is gone, so the run goes on from what the starter verified before it let go"))
	}
	if m.Gone {
		return steps.GoneBeforeMark(v)
	}
	if err := m.AwaitController(teardown.FindingNode, time.Now()); err != nil {
		return step.Wait(err).Assuming(controllerReaches(ctx, v, teardown.FindingNode))
	}
	v.Inventory.PastNoReturn = !m.Holds.Finalizer
	// The controller goes on regardless, and later steps look again, so a fault holds nothing up here.
	vm, err := v.VM(ctx)
	var summary string
	switch instance := v.Inventory.Instance; {
	case err != nil:
		summary = "the VM is not recorded yet: " + teardown.Clip(teardown.Cause(err), 300)
	case instance.ID == "":
		summary = "recorded no VM: " + instance.NoID
	case teardown.NoVM(vm) && !observed(v):
		summary = "recorded VM " + instance.ID + " (" + string(vm) + ")"
	default:
		summary = "recorded VM " + instance.ID + " with " + teardown.Count(len(instance.Observed.NICs), "NIC")
	}
	summary += "; the machine controller cannot be held, so decom cannot order the steps"
	if !m.Holds.Finalizer {
		summary += "; without decom's finalizer, the Machine may go before the clean-up"
	}
	d := steps.MarkDeleting(v, vm)
	if err != nil {
		d = step.Do(step.Mark(v, nil))
	}
	return d.Noting("The machine controller cannot be held, so decom cannot order the steps.").AndEnd(teardown.Did(teardown.Decom, summary))
}

func drain(ctx context.Context, v *step.View) step.Decision {
	if d := awaitController(ctx, v, teardown.DeletingVM); d.Decided() {
		return d.Saying("wait for the machine controller's drain, which decom cannot order or verify")
	}
	if v.Machine.Gone {
		return step.Skip("the Machine is gone")
	}
	return step.End(teardown.Did(teardown.Native, "the machine controller is past its drain, which decom cannot order or verify"))
}

// awaitController lets its caller go on once the controller has reached a stage. Until then it makes up for a VM that
// could not be recorded earlier.
func awaitController(ctx context.Context, v *step.View, stage teardown.Stage) step.Decision {
	m := v.Machine
	if m.Gone && !v.Inventory.PastNoReturn && !v.Authorised() {
		// A release leaves no other trace once the controller has let go.
		return step.Stop("the Machine is gone, since decom's finalizer was taken off it, as by `decom release` or in a move")
	}
	if m.Gardener.Stage >= teardown.DeletingNode && !v.HasAuthority() {
		// The starter may take the finalizer off from now on, which this run could not tell from a release.
		v.Inventory.PastNoReturn = true
	}
	why := m.AwaitController(stage, time.Now())
	if why == nil || errors.As(why, new(*teardown.Stop)) {
		return step.Wait(why)
	}
	if m.Gardener.ProviderFails() {
		if stall := v.Stall(ctx); stall != nil {
			why = stall
		}
	}
	d := step.Wait(why).Assuming(controllerReaches(ctx, v, stage))
	if m.Gardener.Stage == teardown.NotBegun || observed(v) {
		return d
	}
	if _, err := v.VM(ctx); err != nil {
		v.Log.Debug("Could not record the VM yet", "error", err.Error())
		return d
	}
	return d.After(step.Save())
}

// controllerReaches tells a plan how the controller goes on. On its way past the VM it first fails, if its provider
// is known to be unable to delete that VM.
func controllerReaches(ctx context.Context, v *step.View, stage teardown.Stage) func(*step.Assumptions) {
	return func(a *step.Assumptions) {
		state := &a.Machine.Gardener
		if stage >= teardown.DeletingNode && !state.ProviderFails() && v.Stall(ctx) != nil {
			state.Stage, state.Failure = teardown.DeletingVM, "its provider cannot delete the VM"
			return
		}
		state.Stage, state.Failure = stage, ""
		if stage >= teardown.DeletingNode {
			a.VMEnds(ctx)
		}
	}
}

// controllerDone reports whether the authority says that the controller gave the VM up. Without that, a Machine that is
// gone may have been moved.
func controllerDone(v *step.View) bool {
	return v.HasAuthority() && !v.Inventory.ControllerDone.IsZero()
}

// observed reports whether the cloud has ever shown the VM to this run.
func observed(v *step.View) bool { return v.Inventory.Instance.Observed.Endpoint != "" }

// cleanUpStands reports whether the run leaves undone what the starter has authorised, as when it was cancelled.
func cleanUpStands(v *step.View) bool {
	return controllerDone(v) && (v.Trigger != teardown.Deletion || !v.Input().Completed)
}

// finish takes the finalizer off last, unless the starter has. A run that was cut short leaves it for the next one.
func finish(ctx context.Context, v *step.View) step.Decision {
	switch m := v.Machine; {
	case m.Gone && cleanUpStands(v):
		return step.Skip("the clean-up is not over, so the authority stays for the next run")
	case m.Gone:
		return step.Do(step.DropAuthority()).AndEnd(teardown.Did(teardown.Decom, "no mark remains"))
	case !m.Deleting() || !v.Input().Completed && !m.Abandoned():
		return steps.Finish(ctx, v)
	}
	// Another party's finalizer may keep the object, which must not start another run.
	served := func(record *teardown.Record) {
		if v.Machine.BadRecord == nil && !slices.Contains(record.Served, teardown.Deletion) {
			record.Served = append(slices.Clip(record.Served), teardown.Deletion)
		}
	}
	return steps.Finish(ctx, v, step.Edit(machines.Edit{ReleaseFinalizer: true}, served))
}
