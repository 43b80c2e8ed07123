package activities

import (
	"cmp"
	"context"
	"slices"

	"github.com/decom/decom/internal/teardown"
)

// gatedPlans are the plans of the steps that differ for teardown.OpenShift.
func gatedPlans() map[teardown.Step]planFunc {
	return map[teardown.Step]planFunc{
		teardown.MarkDeleting: planGatedMark,
		teardown.DetachLB:     planGatedDetach,
		teardown.Drain:        planGatedDrain,
		teardown.LeaveEtcd:    planGatedLeave,
		teardown.DestroyVM:    planGatedDestroy,
	}
}

func planGatedMark(ctx context.Context, p *planner) (teardown.Outcome, error) {
	summary, err := p.foreseeRecord(ctx)
	if err != nil {
		return teardown.Outcome{}, err
	}
	if m := p.machine; m.NoEtcd() == "" && !m.Unordered() {
		_, err = p.seeSeat(ctx)
	}
	return teardown.Did(teardown.Decom, summary), err
}

// foreseeGate is passGate. A member that the operator is about to remove passes.
func (p *planner) foreseeGate(ctx context.Context, condition func(teardown.OpenShiftRemoval) error) (teardown.OpenShiftRemoval, error) {
	if p.machine.NoEtcd() == "" {
		if _, err := p.seeSeat(ctx); err != nil {
			return teardown.OpenShiftRemoval{}, err
		}
	}
	exit, err := p.gatedExit(ctx)
	if err != nil {
		return exit, err
	}
	return exit, unlessWait(condition(exit))
}

func planGatedDetach(ctx context.Context, p *planner) (teardown.Outcome, error) {
	outcome, err := planDetach(ctx, p)
	if outcome.State != teardown.Done {
		return outcome, err
	}
	_, gate := p.foreseeGate(ctx, teardown.OpenShiftRemoval.MayDetach)
	return outcome, cmp.Or(gate, err)
}

func planGatedDrain(ctx context.Context, p *planner) (teardown.Outcome, error) {
	m := p.machine
	if why := m.NoOpenShiftDrain(); why != "" {
		return teardown.Skip(why), nil
	}
	outcome := teardown.Did(teardown.Native, "would let the Machine API drain Node "+m.NodeName)
	p.note("The Machine API drains by its own rules, and decom reads no Pod here, so a disruption budget may still hold the drain up.")
	if m.ControlPlane && !m.Holds.Drained {
		exit, err := p.foreseeGate(ctx, teardown.OpenShiftRemoval.Left)
		// The slot is taken once the member has left.
		if exit.Listed = false; exit.NeedsSlot() {
			err = cmp.Or(err, exit.DrainTurn(), p.seeSlot(ctx))
		}
		if err != nil {
			return outcome, err
		}
	}
	// The operator's hook goes with the member.
	m.Holds.OthersDrain = slices.DeleteFunc(slices.Clone(m.Holds.OthersDrain), func(hook string) bool { return hook == m.OpenShift.OperatorHook })
	return outcome, unlessWait(m.AwaitDrained(false))
}

func planGatedLeave(ctx context.Context, p *planner) (teardown.Outcome, error) {
	switch m := p.machine; {
	case m.NoEtcd() != "":
		return teardown.Skip(m.NoEtcd()), nil
	case m.Unordered():
		return teardown.Skip("nothing holds the VM until its member has left"), nil
	}
	_, err := p.foreseeGate(ctx, teardown.OpenShiftRemoval.Left)
	if p.inventory.EtcdMember == "" {
		if err != nil {
			return teardown.Outcome{}, err
		}
		return teardown.Skip("no etcd member has this machine's address"), nil
	}
	return teardown.Did(teardown.Native, "would hold the VM until the etcd operator has removed member "+p.inventory.EtcdMember), err
}

func planGatedDestroy(ctx context.Context, p *planner) (teardown.Outcome, error) {
	vm, err := p.seeVM(ctx)
	m, instance := p.machine, p.inventory.Instance
	m.Holds.Drained = true
	switch held := m.AwaitRelease(false); {
	case err != nil:
		return teardown.Outcome{}, err
	case vm.Removed():
		return teardown.Did(teardown.Native, "VM "+instance.ID+" is gone already"), nil
	case instance.ID == "":
		return p.leftToProvider(), held
	case vm == teardown.PowerUnlisted:
		return unlistedVM(instance), held
	default:
		return teardown.Did(teardown.Native, "would verify that the Machine API terminates VM "+instance.ID), held
	}
}
