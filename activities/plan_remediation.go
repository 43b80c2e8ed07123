package activities

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/decom/decom/internal/teardown"
)

func remediationPlans() map[teardown.Step]planFunc {
	return map[teardown.Step]planFunc{
		teardown.Assess:          planAssess,
		teardown.DetachLB:        planDetach,
		teardown.Reboot:          planReboot,
		teardown.HandOver:        planHandOver,
		teardown.Restore:         afterCure("would put it back in service, and undo every mark"),
		teardown.AwaitWithdrawal: afterCure("would wait for the health check to withdraw its request"),
	}
}

// planAssess makes the choice on which the later steps depend.
func planAssess(ctx context.Context, p *planner) (teardown.Outcome, error) {
	p.later = teardown.Outcome{State: teardown.Pending, Summary: "depends on the choice between reboot and replacement"}
	if err := p.awaitUnfit(ctx); isWait(err) {
		p.later = teardown.Skip("the machine needs no help now")
		return teardown.Did(teardown.Decom, "would be "+err.Error()), nil
	} else if err != nil {
		return teardown.Outcome{}, err
	}
	// A run would have waited for etcd this long.
	p.quorumInDoubtSince = time.Now().Add(-etcdTimeout)
	c, err := p.rebootCase(ctx)
	if err != nil {
		return teardown.Outcome{}, err
	}
	if c.VM != "" {
		_, _ = p.seeVM(ctx)
	}
	if p.etcd != nil {
		_, _ = p.seeSeat(ctx)
	}
	p.later, p.rebooting = teardown.Outcome{}, c
	t := &p.machine.Record.Remediation
	if t.NoReboot = teardown.NoReboot(c); t.NoReboot != "" {
		return teardown.Did(teardown.Decom, "no reboot: "+t.NoReboot), teardown.AwaitApproval(p.machine, "have it replaced")
	}
	t.Detached = p.hasBalancer()
	if err = cmp.Or(teardown.AwaitApproval(p.machine, "reboot it"), p.unlessRescue(ctx, p.breaker(ctx))); err == nil && p.machine.ControlPlane && c.VM != teardown.PowerOff {
		err = p.seeSlot(ctx)
	}
	return teardown.Did(teardown.Decom, "a reboot may help"), err
}

func planReboot(_ context.Context, p *planner) (teardown.Outcome, error) {
	if why := p.machine.Record.Remediation.NoReboot; why != "" {
		return teardown.Skip(why), nil
	}
	way, policy := teardown.Start, p.machine.Health.Policy
	if c := p.rebooting; c.VM != teardown.PowerOff {
		way = c.Restarts.Ways[0]
	}
	return teardown.Did(teardown.Decom, fmt.Sprintf("would try %s, and wait %s for a cure; the policy allows %s",
		wayInWords(way), policy.RebootTimeout, teardown.Count(policy.MaxReboots, "reboot"))), nil
}

func planHandOver(ctx context.Context, p *planner) (teardown.Outcome, error) {
	health := p.machine.Health
	var action string
	var refusal error
	switch {
	case !health.CheckFailed:
		action, refusal = "would replace nothing that no health check has marked as failed", notMarkedFailed(p.machine.Target)
	case health.Owner != "":
		action = "would ask " + health.Owner + " to replace the Machine"
	case health.Policy.DeleteOwnerless:
		action = "would delete the Machine, which has no owner"
	default:
		action, refusal = "would wait for a person, since the Machine has no owner", p.withoutOwner(ctx)
	}
	if p.machine.Record.Remediation.NoReboot == "" {
		return teardown.Did(teardown.Decom, "without a cure, "+action), nil
	}
	if refusal == nil {
		refusal = p.breaker(ctx)
	}
	return teardown.Did(teardown.Decom, action), refusal
}

func afterCure(action string) planFunc {
	return func(_ context.Context, p *planner) (teardown.Outcome, error) {
		if p.machine.Record.Remediation.NoReboot != "" {
			return teardown.Skip("the Machine's deletion would take over"), nil
		}
		return teardown.Did(teardown.Decom, "after a cure, "+action), nil
	}
}
