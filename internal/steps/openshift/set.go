// Package openshift has the steps of a removal on OpenShift. decom's hooks put the steps in order, while the Machine
// API drains and terminates and the etcd operator removes the member.
package openshift

import (
	"context"
	"time"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
)

// Set returns the steps.
func Set() (step.Set, error) {
	custom := steps.Custom{Uncordoned: "the Node was not cordoned yet, since the Machine API does that as it drains"}
	return step.NewSet(teardown.Deletion, step.KeepingOrder(keepOrder, map[teardown.Step]step.Step{
		teardown.MarkDeleting: {Decide: steps.ListingCustomSteps(markDeleting)},
		teardown.DetachLB:     {Decide: detach, Skip: balancer().SkipDetach},
		teardown.Reboot:       {Decide: steps.NoReboot, Skip: steps.SkipOnly},
		teardown.Drain:        {Decide: drain, Skip: steps.SkipOnly},
		teardown.LeaveEtcd:    {Decide: leaveEtcd, KeepsLeases: steps.MemberMayBeLeaving},
		teardown.DestroyVM:    steps.Destroy(destroyVM),
		teardown.DeleteNICs:   {Decide: deleteNICs, Skip: steps.SkipNICs},
		teardown.PruneEtcd:    {Decide: pruneEtcd, Skip: steps.SkipPrune},
		teardown.Custom:       {Decide: custom.Decide, Skip: custom.Skip},
		teardown.Finish:       {Decide: finish},
	}))
}

// keepOrder can only say that a hook is missing, since a deleting Machine takes no new one.
func keepOrder(_ context.Context, v *step.View) step.Decision {
	switch m := v.Machine; {
	case v.Inventory.PastNoReturn || m.Gone && v.Inventory.ClusterUID == "":
	case m.Unordered():
		return steps.LoseOrder(v, step.Decision{}, steps.PastHolds)
	case steps.LacksDrainHook(v) && m.NoOpenShiftDrain() == "" && m.Record.DrainStarted.IsZero():
		return steps.LoseOrder(v, step.Decision{}, "decom's preDrain hook is off the Machine")
	}
	return step.Decision{}
}

// balancer judges a peer by its Node, since decom reads no Pod here and the load balancer's own check asks /readyz.
func balancer() steps.Balancer {
	return steps.Balancer{Serves: func(ctx context.Context, v *step.View, name string) (bool, error) {
		node, err := readNode(ctx, v, name)
		return node.Ready, err
	}}
}

// markDeleting records the VM and the member's ID, before a replacement can take over its address.
func markDeleting(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	if m.Gone {
		return steps.GoneBeforeMark(v)
	}
	vm, err := v.VM(ctx)
	if err != nil {
		return step.Wait(err)
	}
	if m.NoEtcd() == "" {
		if _, err := v.Member(ctx); err != nil && !m.Unordered() {
			return step.Wait(err)
		}
	}
	return steps.MarkDeleting(v, vm).AndEnd(steps.DescribeInventory(v, m, vm))
}

// detach waits until the API loses nothing by the detach.
func detach(ctx context.Context, v *step.View) step.Decision {
	if d := balancer().NoDetach(ctx, v); d.Decided() {
		return d
	}
	if v.Clocks.Detached.IsZero() || attached(ctx, v) {
		if _, d := admit(ctx, v, teardown.OpenShiftRemoval.MayDetach); d.Decided() {
			return d
		}
	}
	return balancer().Detach(ctx, v)
}

// attached is false if the load balancers cannot be read, which the caller's next reading of them reports.
func attached(ctx context.Context, v *step.View) bool {
	pools, _ := v.Pools(ctx)
	return teardown.AnyAttached(pools)
}

// drain releases the pre-drain hook once the member has left, and sees the Machine API drain.
func drain(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	if why := m.NoOpenShiftDrain(); why != "" {
		return step.Skip(why)
	}
	waiting := m.AwaitDrained(drainOverdue(v))
	if m.ControlPlane && !m.Holds.Drained {
		removal, d := admit(ctx, v, teardown.OpenShiftRemoval.Left)
		if d.Decided() {
			return d
		}
		if turn := removal.DrainTurn(); turn != nil && teardown.HasReason(waiting, teardown.ReasonEviction) {
			// A dead machine needs no slot, but the Machine API still holds its drain back for another Node's.
			waiting = turn
		}
		if hook := m.OpenShift.OperatorHook; hook != "" && m.NoEtcd() == "" && !m.OpenShift.Operator.NoRunningMachine {
			return step.Wait(teardown.AwaitEtcdOperator("take its hook " + hook + " off, now that the member has left")).Assuming(operatorHookGoes)
		}
	}
	// Other hooks hold the drain by themselves, and their owners may be waiting to be last.
	d := step.Do(step.Edit(machines.Edit{ReleaseDrain: m.Holds.Drain}, func(record *teardown.Record) {
		if len(m.Holds.OthersDrain) == 0 {
			teardown.Elapsed(&record.DrainStarted)
		}
	}))
	if waiting != nil {
		return d.AndWait(waiting).Assuming(machineAPIDrains).Saying("let the Machine API drain Node " + m.NodeName).
			Noting("The Machine API drains by its own rules, and decom reads no Pod here, so a disruption budget may still hold the drain up.")
	}
	return d.AndEnd(teardown.Did(teardown.Native, "the Machine API drained Node "+m.NodeName))
}

func machineAPIDrains(a *step.Assumptions) {
	a.Machine.Holds.OthersDrain, a.Machine.Holds.Drained = nil, true
}

func drainOverdue(v *step.View) bool {
	started := v.Machine.Record.DrainStarted
	return !started.IsZero() && time.Since(started) >= v.ProviderGrace
}

// finish releases the finalizer last, so that the record outlives every step. A run that was cut short leaves it for
// the next.
func finish(ctx context.Context, v *step.View) step.Decision {
	if m := v.Machine; v.Input().Completed && m.Deleting() && m.Holds.Finalizer && !m.Holds.Terminate {
		return steps.Finish(ctx, v, step.Edit(machines.Edit{ReleaseFinalizer: true}, nil))
	}
	return steps.Finish(ctx, v)
}
