package steps

import (
	"context"
	"time"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/custom"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// ListingCustomSteps adds to a removal's first step that it fixes the run's list of custom steps. A run that takes over from
// a lost one keeps that one's list.
func ListingCustomSteps(markDeleting step.Func) step.Func {
	return func(ctx context.Context, v *step.View) step.Decision {
		if v.Trigger != teardown.Deletion || len(v.Inventory.CustomSteps) > 0 || v.Inventory.DrainReleased || v.Machine.Gone && !v.Authorised() {
			return markDeleting(ctx, v)
		}
		selection, err := v.SelectCustomSteps(ctx)
		if err != nil {
			return step.Wait(err)
		}
		v.Inventory.CustomSteps = selection.Steps
		d := markDeleting(ctx, v)
		if len(selection.Steps) > 0 && v.Machine.Gone {
			d = d.After(step.Save())
		}
		if selection.Doubt != "" && d.Ends() {
			d = d.And(step.Note(selection.Doubt))
		}
		return d
	}
}

// Custom is the entry of every custom step of one machine API.
type Custom struct {
	// Prepare, if set, lets its caller go on when the machine is as a point before the VM's end promises.
	Prepare func(ctx context.Context, v *step.View, point teardown.Point) step.Decision
	// Uncordoned, if set, says why the Node is not cordoned at BeforeDrain.
	Uncordoned string
}

// Decide runs the step at its point, and applies its policy to whatever goes wrong.
func (c Custom) Decide(ctx context.Context, v *step.View) step.Decision {
	entry, listed := v.CustomEntry()
	switch {
	case !listed || v.Trigger != teardown.Deletion:
		return step.End(notDone(v, "it was not run, since the run's record does not list it"))
	case entry.Ended == teardown.LeftOver:
		return step.End(notDone(v, "an earlier attempt went on without it"))
	case entry.Ended != "":
		return step.End(teardown.Outcome{State: entry.Ended, Summary: "an earlier attempt has ended it"})
	case v.Machine.Gone && !v.Authorised():
		return step.End(notDone(v, "it was not run, since the Machine is gone and the run has no authority"))
	}
	object, err := v.CustomStep(ctx)
	if err != nil {
		return step.Wait(err)
	}
	if object == nil {
		return endCustom(ctx, v, teardown.Skip("CustomStep "+entry.Name+" has been deleted"))
	}
	if d := atPoint(ctx, v, entry.When, object.Spec); d.Decided() {
		return d
	}
	if try := v.Input().Custom.Try; try != v.Clocks.CustomTry {
		v.Clocks.Custom, v.Clocks.ChildOverdue, v.Clocks.CustomTry = time.Time{}, time.Time{}, try
	}
	teardown.Elapsed(&v.Clocks.Custom)
	pass := customPass{v: v, entry: entry, spec: object.Spec, deadline: v.Clocks.Custom.Add(object.Spec.Timeout.Duration)}
	d := step.Wait(ownFault(custom.Validate(object)))
	if !d.Decided() && c.Prepare != nil && entry.When != teardown.AfterDestroy {
		d = c.Prepare(ctx, v, entry.When)
	}
	if !d.Decided() {
		d = pass.run(ctx)
	}
	if d.Ends() && c.Uncordoned != "" && entry.When == teardown.BeforeDrain {
		d = d.And(step.Note(c.Uncordoned))
	}
	return d.Catch(func(err error) step.Decision { return pass.applyPolicy(ctx, err) })
}

// Skip goes on without the step, and stops its Job. The workflow cancels its child.
func (Custom) Skip(ctx context.Context, v *step.View, by string) step.Decision {
	return IfSkippable(SkipCase(v), endCustom(ctx, v, teardown.Skip(by)))
}

// atPoint lets its caller go on if the machine is at the step's point. A step is never run late, and never waits for a
// point that has passed.
func atPoint(ctx context.Context, v *step.View, point teardown.Point, spec v1alpha1.CustomStepSpec) step.Decision {
	m := v.Machine
	skip := func(why string) step.Decision { return endCustom(ctx, v, teardown.Skip("not run: "+why)) }
	switch never := m.Target.API.CannotRun(point, spec.Job != nil); {
	case never != "":
		return skip(never)
	case m.ClusterEnding() != "" && (point != teardown.AfterDestroy || spec.Job != nil):
		return skip(m.ClusterEnding())
	case point == teardown.AfterDestroy:
		return afterDestroy(ctx, v)
	case m.NodeName == "":
		return skip("the Machine never got a Node")
	case m.Passed(point) != "":
		return endCustom(ctx, v, notDone(v, "it is too late for "+string(point)+", since "+m.Passed(point)))
	}
	return step.Decision{}
}

// afterDestroy lets its caller go on if the VM is gone. Where decom cannot look in the cloud, the provider's word counts.
func afterDestroy(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	vm, d := LastVMState(ctx, v)
	if d.Decided() {
		return d
	}
	providerDone := m.Infra.Gone || m.OpenShift.LetGo || m.Gardener.Stage >= teardown.DeletingNode
	gone := vm.Removed() || providerDone && (v.VMID() == "" || m.Record.VMGone != "")
	if !gone && providerDone && !v.HasAdapter() {
		other, err := v.Claimant(ctx)
		if err != nil {
			return step.Wait(err)
		}
		gone = other == nil
	}
	// The VM's last state comes through Temporal, so the Machine must agree that decom has let it go.
	if !gone || m.Holds.Terminate && !providerDone {
		return endCustom(ctx, v, notDone(v, "it was not run, since the VM is not known to be gone"))
	}
	return step.Decision{}
}

// notDone is the outcome of a step whose work somebody must now do by hand.
func notDone(v *step.View, why string) teardown.Outcome {
	return teardown.Outcome{State: teardown.LeftOver, Summary: why, Leftovers: []string{string(v.Step)}}
}

// endCustom records that the step has ended, after it has stopped a Job that still runs.
func endCustom(ctx context.Context, v *step.View, outcome teardown.Outcome) step.Decision {
	entry, listed := v.CustomEntry()
	if !listed || v.Machine.Gone && !v.Authorised() {
		return step.End(outcome)
	}
	end := func(outcome teardown.Outcome) step.Decision {
		entry.Ended = outcome.State
		return step.Do(step.SaveCustomEntry(entry)).AndEnd(outcome)
	}
	if entry.JobNamespace == "" || v.Machine.ClusterEnding() != "" {
		return end(outcome)
	}
	job := custom.JobOf(entry, v.Machine.Target)
	mayRun := func(err error) step.Decision {
		outcome.State, outcome.Leftovers = teardown.LeftOver, append(outcome.Leftovers, "job/"+job.Namespace+"/"+job.Name)
		outcome.Summary += "; its Job may still run (" + teardown.Cause(err) + "), so delete it in the workload cluster"
		return end(outcome)
	}
	// A workload API that hangs must not delay the answer to an operator's skip.
	ctx, cancel := context.WithTimeout(ctx, verdictTimeout)
	defer cancel()
	switch state, err := v.Job(ctx, job); {
	case err != nil:
		return mayRun(err)
	case state.Runs():
		return end(outcome).After(step.DeleteJob(job, state)).Catch(func(err error) step.Decision {
			if isStepsFault(err) {
				return mayRun(err)
			}
			return step.Wait(err)
		})
	}
	return end(outcome)
}
