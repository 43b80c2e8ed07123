package activities

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// followedPlans are the plans of the steps that differ for teardown.Gardener.
func followedPlans() map[teardown.Step]planFunc {
	steps := followedSteps()
	return map[teardown.Step]planFunc{
		teardown.MarkDeleting: planFollowedMark,
		teardown.DetachLB:     planBy(steps[teardown.DetachLB]),
		teardown.Drain: func(_ context.Context, p *planner) (teardown.Outcome, error) {
			return teardown.Did(teardown.Native, "would wait for the machine controller's drain, which decom cannot order or verify"),
				p.foreseeController(teardown.DeletingVM)
		},
		teardown.LeaveEtcd: planBy(steps[teardown.LeaveEtcd]),
		teardown.DestroyVM: planFollowedDestroy,
		teardown.DeleteNICs: func(ctx context.Context, p *planner) (teardown.Outcome, error) {
			if p.mayBeMoving() {
				return teardown.Did(teardown.Native, "would see to it that no NIC of the machine's remains"), nil
			}
			return planNICs(ctx, p)
		},
		teardown.PruneEtcd: planBy(steps[teardown.PruneEtcd]),
	}
}

func (p *planner) foreseeController(stage teardown.Stage) error {
	return unlessWait(p.machine.AwaitController(stage, time.Now()))
}

// mayBeMoving keeps a plan away from the cloud for as long as a run stays away.
func (p *planner) mayBeMoving() bool {
	return !p.live && p.machine.Gardener.Stage == teardown.NotBegun
}

func planFollowedMark(ctx context.Context, p *planner) (teardown.Outcome, error) {
	if err := p.foreseeController(teardown.FindingNode); err != nil || p.mayBeMoving() {
		return teardown.Did(teardown.Decom, "would record the VM once the machine controller has begun"), err
	}
	p.note("The machine controller cannot be held, so decom cannot order the steps.")
	summary, err := p.foreseeRecord(ctx)
	if err != nil {
		// The step goes on regardless, and destroy-vm meets the fault.
		summary = "could not record the VM yet"
	}
	return teardown.Did(teardown.Decom, summary), nil
}

func planFollowedDestroy(ctx context.Context, p *planner) (teardown.Outcome, error) {
	const verify = "would verify that the machine controller has destroyed %s, and do so itself if that was missed"
	held := p.foreseeController(teardown.DeletingNode)
	if p.mayBeMoving() {
		return teardown.Did(teardown.Native, fmt.Sprintf(verify, "the VM")), held
	}
	vm, err := p.seeVM(ctx)
	instance := p.inventory.Instance
	// The controller fails on such a VM once it gets there.
	if provider, ok := p.provider().(cloud.Followed); ok && p.machine.Gardener.Stage < teardown.DeletingNode {
		held = cmp.Or(provider.Stall(instance), held)
	}
	switch {
	case err != nil:
		return teardown.Outcome{}, cmp.Or(held, err)
	case p.session == nil:
		return p.leftToProvider(), held
	case instance.ID == "":
		return teardown.Did(teardown.Native, "the cloud lists no VM for the Machine"), held
	case vm == teardown.PowerUnlisted:
		return unlistedVM(instance), held
	case len(instance.Observed.Disks) > 0:
		return teardown.Leave(fmt.Sprintf(verify, "VM "+instance.ID)+"; its boot volume would remain", instance.Observed.Disks...), held
	}
	return teardown.Did(teardown.Native, fmt.Sprintf(verify, "VM "+instance.ID)), held
}
