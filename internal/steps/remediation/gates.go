package remediation

import (
	"context"
	"time"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
)

func judgeNode(v *step.View, node teardown.NodeState) teardown.NodeHealth {
	return teardown.JudgeNode(v.Machine.Health, node, time.Now())
}

func awaitVerdict() step.Decision {
	return step.Wait(forHealthCheck("the health check's verdict, since the Node is Ready"))
}

func forHealthCheck(awaited string) error {
	return &teardown.Waiting{For: awaited, Fix: "check that a MachineHealthCheck selects the Machine and is within its limit of unhealthy Machines, " +
		"or delete the MachineRemediation"}
}

// confirmNode looks at the Node again right before a disruption. Probes take seconds, and when a storm ends, the
// breaker closes at the very moment that Nodes recover.
func confirmNode(ctx context.Context, v *step.View, was teardown.NodeState) error {
	now, err := steps.ReadNodeState(ctx, v, v.NodeAgain)
	if err != nil {
		return unlessRescue(ctx, v, err)
	}
	if now.Ready != was.Ready || now.BootID != was.BootID {
		return teardown.ErrChanged
	}
	return nil
}

// unlessRescue forgives a dead workload API for a control plane that is off, since starting it can only help.
func unlessRescue(ctx context.Context, v *step.View, err error) error {
	if v.Machine.ControlPlane && teardown.HasReason(err, teardown.ReasonWorkloadAPI) {
		if vm, _ := v.VM(ctx); vm == teardown.PowerOff {
			return nil
		}
	}
	return err
}

// breaker returns nil only if most of the cluster's Nodes are known to be healthy.
func breaker(ctx context.Context, v *step.View) error {
	if v.Machine.Cluster.NeverInitialised {
		return nil
	}
	census, err := v.Census(ctx)
	if err != nil {
		return err
	}
	return v.Obstacle(teardown.Breaker(census.Unhealthy, census.Total))
}

// awaitApproval lets its caller go on if the policy allows a disruption of the machine. No other machine waits
// behind one that lacks approval.
func awaitApproval(v *step.View, noReboot string) step.Decision {
	plan := "reboot it, and have it replaced if that does not help"
	if noReboot != "" {
		plan = "have it replaced, since " + noReboot
	}
	if unapproved := v.Obstacle(teardown.AwaitApproval(v.Machine, plan)); unapproved != nil {
		return steps.WaitWithoutLeases(unapproved)
	}
	return step.Decision{}
}

// admitReboot lets its caller go on when the storm limits allow a reboot, and a running control plane has the slot.
// A run never waits for one of the two Leases while it holds the other.
func admitReboot(ctx context.Context, v *step.View, vm teardown.Power) step.Decision {
	if err := unlessRescue(ctx, v, breaker(ctx, v)); err != nil {
		return steps.WaitWithoutLeases(err)
	}
	if !v.HoldsPermit() {
		return step.Do(step.TakePermit()).Catch(steps.WaitWithoutSlot)
	}
	if !v.Machine.ControlPlane || vm == teardown.PowerOff {
		return step.Decision{}
	}
	return steps.Admit(v, nil).Catch(func(err error) step.Decision { return step.Do(step.ReleasePermit()).AndWait(err) })
}
