package remediation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
)

// reboot restarts an unhealthy machine as often as its policy allows.
func reboot(ctx context.Context, v *step.View) step.Decision {
	health, state := v.Machine.Health, v.Machine.Record.Remediation
	if state.Cured || state.NoReboot != "" {
		return step.End(rebootOutcome(state))
	}
	node, nodeErr := steps.NodeState(ctx, v)
	if nodeErr == nil {
		v.WatchNode()
	}
	if d := steps.ProveBoot(v, node); d.Decided() {
		return d
	}
	verdict := judgeNode(v, node)
	deadline := state.Sent.Add(cmp.Or(health.Policy.RebootTimeout, state.Timeout))
	switch {
	// A Node can look Ready for a while after its VM was told to reboot, so only a new boot ID shows a cure.
	case verdict == teardown.NodeHealthy && state.Booted:
		state.Cured = true
		return endReboot(v, state)
	case time.Now().Before(deadline):
		return awaitBoot(ctx, v, state, deadline)
	case verdict == teardown.NodeRecovering:
		return awaitVerdict()
	case verdict == teardown.NodeHealthy:
		return stopRebooting(v, state, "it recovered without a proven reboot")
	case health.Request == "":
		return stopRebooting(v, state, "the request was withdrawn")
	}
	if err := unlessRescue(ctx, v, nodeErr); err != nil {
		return step.Wait(err)
	}
	return nextRestart(ctx, v, state, node)
}

func rebootOutcome(state teardown.RemediationState) teardown.Outcome {
	proven := teardown.Count(state.Proven, "reboot")
	switch {
	case state.Cured:
		return teardown.Did(teardown.Decom, fmt.Sprintf("cured by %s, the last of them %s", proven, state.Way.InWords()))
	case state.Proven > 0:
		return teardown.Did(teardown.Decom, fmt.Sprintf("not cured by %s: %s", proven, state.NoReboot))
	case state.Tries > 0:
		return teardown.Skip("asked the cloud, but no new boot ID shows a reboot: " + state.NoReboot)
	}
	return teardown.Skip(state.NoReboot)
}

func endReboot(v *step.View, state teardown.RemediationState) step.Decision {
	return step.Do(steps.SaveReboot(v, state)).AndEnd(rebootOutcome(state))
}

func stopRebooting(v *step.View, state teardown.RemediationState, why string) step.Decision {
	state.NoReboot = why
	return endReboot(v, state)
}

func skipReboot(_ context.Context, v *step.View, by string) step.Decision {
	stop := stopRebooting(v, v.Machine.Record.Remediation, "the reboot was "+by)
	return steps.IfSkippable(steps.SkipCase(v), stop.AndEnd(teardown.Skip(by)))
}

func awaitBoot(ctx context.Context, v *step.View, state teardown.RemediationState, deadline time.Time) step.Decision {
	// A withdrawn request does not get a lost pause back, and without one the provider would undo each detach.
	if m := v.Machine; m.Health.Request != "" || m.Infra.PausedByDecom {
		if d := balancer().WatchDetached(ctx, v); d.Decided() {
			return d
		}
	}
	awaited := "a new boot ID"
	if state.Booted {
		awaited = "the Node to be healthy"
	}
	policy := v.Machine.Health.Policy
	return steps.AwaitRestart(v, awaited, deadline).
		Saying(fmt.Sprintf("wait %s for a cure; the policy allows %s", policy.RebootTimeout, teardown.Count(policy.MaxReboots, "reboot"))).
		Noting("This plan takes it that the reboot cures the machine. Otherwise hand-over would have it replaced.")
}

// nextRestart decides afresh, since a reboot may come minutes after the run was admitted.
func nextRestart(ctx context.Context, v *step.View, last teardown.RemediationState, node teardown.NodeState) step.Decision {
	instance, err := v.Instance(ctx)
	c := teardown.RebootCase{Machine: v.Machine, Instance: instance, Now: time.Now()}
	// Only a reboot that brought no new boot can escalate. After any other, the cloud need not be asked for a no.
	if err == nil && instance.ID != "" && (!last.Booted || teardown.NoReboot(c) == "") {
		err = askCloudAndEtcd(ctx, v, &c)
	}
	if err != nil {
		return step.Wait(err)
	}
	next := last
	way, escalating := teardown.Escalation(last, c.Restarts)
	if escalating {
		// A harder way belongs to the same try, so neither the policy's limit nor the cool-down applies to it.
		c.Machine.Record.Remediation.Tries--
		c.Machine.Record.LastReboot = time.Time{}
	} else {
		next.Tries++
	}
	if why := teardown.NoReboot(c); why != "" {
		return stopRebooting(v, last, why)
	}
	switch {
	case c.VM == teardown.PowerOff:
		way = teardown.Start
	case !escalating:
		way = c.Restarts.Ways[0]
	}
	if d := mayRestart(ctx, v, c.VM, node); d.Decided() {
		return d
	}
	health := v.Machine.Health
	next.Way, next.BootID, next.Booted, next.Timeout = way, cmp.Or(node.BootID, health.BootID), false, health.Policy.RebootTimeout
	return step.Do(step.Restart(next)).Catch(func(err error) step.Decision {
		if !errors.As(err, new(step.RefusedError)) {
			return step.Wait(err)
		}
		// Without decom the machine would have been replaced by the end of the timeout.
		if teardown.Elapsed(&v.Clocks.RebootRefused) >= next.Timeout {
			return stopRebooting(v, last, "the cloud refuses to reboot it: "+teardown.Cause(err))
		}
		// Writing the record wakes this step, which must not make it hammer the cloud.
		v.BackOff(time.Second)
		return step.Wait(err)
	})
}

// mayRestart lets its caller go on once everything that must come before a restart holds.
func mayRestart(ctx context.Context, v *step.View, vm teardown.Power, node teardown.NodeState) step.Decision {
	if d := awaitApproval(v, ""); d.Decided() {
		return d
	}
	if d := admitReboot(ctx, v, vm); d.Decided() {
		return d
	}
	if d := balancer().StayDetached(ctx, v); d.Decided() {
		return d
	}
	return step.Wait(confirmNode(ctx, v, node))
}
