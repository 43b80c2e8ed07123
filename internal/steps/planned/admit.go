package planned

import (
	"context"
	"slices"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
)

// admit opens the run, checks that the work can be done, and waits until a control plane can be spared.
func admit(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	if m.Record.Open != v.Trigger {
		return step.Do(step.Mark(v, func(record *teardown.Record) {
			record.Maintenance, record.Remediation = teardown.MaintenanceState{AssignmentID: m.Assignment.AssignmentID}, teardown.RemediationState{}
		}))
	}
	if m.Record.Remediation.Tries > 0 || m.Set.Left {
		return step.End(teardown.Did(teardown.Decom, "goes on from where an earlier run was"))
	}
	if d := unlessOver(v); d.Decided() {
		return d
	}
	if d := unlessUnfit(ctx, v); d.Decided() {
		return d
	}
	if d := admitControlPlane(ctx, v); d.Decided() {
		return d
	}
	return step.End(teardown.Did(teardown.Decom, "the machine can be spared"))
}

func unlessUnfit(ctx context.Context, v *step.View) step.Decision {
	switch why, err := Unfit(ctx, v); {
	case err != nil:
		return steps.WaitWithoutLeases(err)
	case why != "":
		return conclude(v, teardown.ResultFailed, why)
	}
	return step.Decision{}
}

// Unfit says why the View's trigger cannot be served for its Machine, or returns "".
func Unfit(ctx context.Context, v *step.View) (why string, err error) {
	switch {
	case v.Machine.Target.API != teardown.ClusterAPI:
		return teardown.OnlyClusterAPI, nil
	case v.Machine.Pooled:
		return "it belongs to a pool, whose scaling group ends it regardless of holds", nil
	case v.Trigger == teardown.Replacement:
		group, err := v.Group(ctx)
		if err != nil {
			return "", err
		}
		return teardown.NoReplacement(v.Machine, group), nil
	}
	c := teardown.RebootCase{Machine: v.Machine}
	if c.Instance, err = v.Instance(ctx); err != nil {
		return "", err
	}
	// The cloud is asked only for as long as no answer has ruled the reboot out.
	if teardown.NoPlannedReboot(c) == "" {
		c.VM, err = v.VM(ctx)
	}
	if err == nil && teardown.NoPlannedReboot(c) == "" {
		c.Restarts, err = v.Restarts(ctx)
	}
	return teardown.NoPlannedReboot(c), err
}

// Leads returns the name of the Machine whose etcd member leads, as the View's control plane sees it, or "".
func Leads(ctx context.Context, v *step.View) (string, error) {
	if v.Machine.NoEtcd() != "" {
		return "", nil
	}
	own, err := v.Member(ctx)
	members := own.Membership.Members
	switch leader := slices.IndexFunc(members, func(member teardown.Member) bool { return member.Leader }); {
	case leader < 0:
		return "", err
	case own.Leader:
		return v.Machine.Target.Name, nil
	default:
		return members[leader].Machine, nil
	}
}

// admitControlPlane lets its caller go on for a worker machine, and for a control plane that has the slot and that the
// cluster can spare.
func admitControlPlane(ctx context.Context, v *step.View) step.Decision {
	if !v.Machine.ControlPlane {
		return step.Decision{}
	}
	return steps.Admit(v, guard(ctx, v))
}

func guard(ctx context.Context, v *step.View) error {
	if v.Machine.NoEtcd() != "" {
		return anotherServes(ctx, v)
	}
	member, err := v.Member(ctx)
	switch {
	case err != nil:
		return err
	case member.Owned != nil:
		return member.Owned.GuardReboot()
	case v.Trigger == teardown.PlannedReboot:
		return teardown.GuardReboot(member.Membership, member.Member)
	}
	group, err := v.Group(ctx)
	if err != nil {
		return err
	}
	return teardown.GuardReplacement(member.Membership, member.Member, group.Replicas)
}

// anotherServes takes the quorum guard's place under an external etcd.
func anotherServes(ctx context.Context, v *step.View) error {
	for _, peer := range v.Machine.Peers {
		if serves, err := v.ServesAPI(ctx, peer.NodeName); serves || err != nil {
			return err
		}
	}
	return teardown.Block(teardown.ReasonLastBackend, "no other control plane's API server is known to serve", "bring one back")
}
