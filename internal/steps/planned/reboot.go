package planned

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/steps/clusterapi"
	"github.com/decom/decom/internal/teardown"
)

// mostTries allows one more request if the first was lost or ignored.
const mostTries = 2

func balancer() steps.Balancer { return steps.Balancer{Serves: steps.ServesAPI, KeepsStoppedVM: true} }

// beforeRestart completes a step that prepares the restart, and that a run which is opened again may be past.
func beforeRestart(prepare step.Func) step.Func {
	return func(ctx context.Context, v *step.View) step.Decision {
		if v.Machine.Record.Remediation.Tries > 0 {
			return step.Skip("an earlier run has done this, and has asked for the reboot")
		}
		if d := unlessOver(v); d.Decided() {
			return d
		}
		if v.Machine.ControlPlane {
			// A pause gives the slot up, and so does a run that is lost.
			if d := steps.Admit(v, nil); d.Decided() {
				return d
			}
		}
		return prepare(ctx, v)
	}
}

func detach(ctx context.Context, v *step.View) step.Decision {
	if d := balancer().NoDetach(ctx, v); d.Decided() {
		return d
	}
	if state := v.Machine.Record.Remediation; !state.Detached {
		state.Detached = true
		return step.Do(steps.SaveReboot(v, state), step.Pause(v.Machine.Infra.Ref))
	}
	return balancer().Detach(ctx, v)
}

func drain(ctx context.Context, v *step.View) step.Decision {
	if d := balancer().WatchDetached(ctx, v); d.Decided() {
		return d
	}
	if d := vacate(ctx, v); d.Decided() {
		return d
	}
	return step.End(teardown.Did(teardown.Decom, "evicted "+teardown.Count(v.Evicted(), "Pod")))
}

func vacate(ctx context.Context, v *step.View) step.Decision {
	switch node, err := steps.NodeState(ctx, v); {
	case err != nil:
		return step.Wait(err)
	case !node.Exists || node.BootID == "":
		return conclude(v, teardown.ResultFailed, "it has no Node with a boot ID, so nothing could prove a reboot")
	}
	return clusterapi.Vacate(ctx, v)
}

// reboot restarts the drained machine, and ends when it is back or its time is up.
func reboot(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	sent, result := m.Record.Remediation.Tries > 0, m.Record.Maintenance
	switch {
	case result.Result == teardown.ResultServed:
		return steps.DeleteHelpers(v, step.End(teardown.Did(teardown.Decom, result.Why)))
	case result.Result != "":
		return steps.DeleteHelpers(v, step.Skip(result.Why))
	case sent && !m.Infra.Going():
		// A restart cannot be called back, so the run sees it through even if it has to give way.
		return awaitReturn(ctx, v)
	}
	return restart(ctx, v)
}

func awaitReturn(ctx context.Context, v *step.View) step.Decision {
	state := v.Machine.Record.Remediation
	node, err := steps.NodeState(ctx, v)
	if d := steps.ProveBoot(v, node); d.Decided() {
		return d
	}
	awaited := "a new boot ID"
	if err == nil {
		v.WatchNode()
	}
	if err == nil && state.Booted {
		if awaited, err = stillLacks(ctx, v, node); awaited == "" && err == nil {
			return conclude(v, teardown.ResultServed, "back from "+state.Way.InWords()+", with a new boot ID")
		}
	}
	switch deadline := state.Sent.Add(state.Timeout); {
	case time.Now().Before(deadline):
		if d := watchDetached(ctx, v); d.Decided() {
			return d
		}
		return steps.AwaitRestart(v, awaited, deadline).Saying(fmt.Sprintf("give it %s to come back with a new boot ID", state.Timeout))
	case err != nil:
		return step.Wait(err)
	case !state.Booted && node.Ready && state.Tries < mostTries:
		// A Node that has stayed Ready under its old boot ID for the whole timeout has not rebooted.
		return restart(ctx, v)
	}
	return conclude(v, teardown.ResultFailed, fmt.Sprintf("it did not come back: waited %s for %s after %s", state.Timeout, awaited, state.Way.InWords()))
}

// watchDetached leaves a machine alone whose pause is lost, since the provider would undo each detach.
func watchDetached(ctx context.Context, v *step.View) step.Decision {
	if !v.Machine.Infra.PausedByDecom {
		return step.Decision{}
	}
	return balancer().WatchDetached(ctx, v)
}

// stillLacks says what a machine that has booted lacks to be back, or returns "".
func stillLacks(ctx context.Context, v *step.View, node teardown.NodeState) (string, error) {
	if !node.Ready {
		return "its Node to be Ready", nil
	}
	if !v.Machine.ControlPlane {
		return "", nil
	}
	fault, err := steps.ServingFault(ctx, v)
	if fault == "" && err == nil {
		return "", nil
	}
	v.KeepLooking(time.Second)
	return "its API server and its etcd member to serve", err
}

// restart checks again all that the earlier steps have, since a drain can take hours.
func restart(ctx context.Context, v *step.View) step.Decision {
	for _, before := range []step.Func{
		func(context.Context, *step.View) step.Decision { return unlessOver(v) },
		vacate, unlessUnfit, admitControlPlane, balancer().StayDetached, handOverLeadership, stopAPIServer,
	} {
		if d := before(ctx, v); d.Decided() {
			return d
		}
	}
	node, err := steps.ReadNodeState(ctx, v, v.NodeAgain)
	if err != nil || node.BootID == "" {
		return step.Wait(cmp.Or(err, teardown.ErrChanged))
	}
	next := v.Machine.Record.Remediation
	next.Way, next.BootID, next.Timeout = nextWay(ctx, v), node.BootID, v.Machine.Assignment.Timeout
	next.Tries++
	return step.Do(keepHealthCheckOff(), step.Restart(next)).Catch(func(err error) step.Decision {
		if errors.As(err, new(step.RefusedError)) {
			if teardown.Elapsed(&v.Clocks.RebootRefused) >= next.Timeout {
				return conclude(v, teardown.ResultFailed, "the cloud refuses to reboot it: "+teardown.Cause(err))
			}
			// Writing the record wakes this step, which must not make it hammer the cloud.
			v.BackOff(time.Second)
		}
		return step.Wait(err)
	})
}

func keepHealthCheckOff() step.Action { return step.Edit(machines.Edit{SkipRemediation: true}, nil) }

// stopAPIServer may silence the Node already, since a kubelet of kubeadm's reports through its own API server.
func stopAPIServer(ctx context.Context, v *step.View) step.Decision {
	d := balancer().StopAPIServer(ctx, v)
	if d.Decided() {
		return d.After(keepHealthCheckOff())
	}
	return d
}

// nextWay goes by the readings that Unfit has made.
func nextWay(ctx context.Context, v *step.View) teardown.Restart {
	if vm, _ := v.VM(ctx); vm == teardown.PowerOff {
		return teardown.Start
	}
	offered, _ := v.Restarts(ctx)
	if harder, ok := teardown.Escalation(v.Machine.Record.Remediation, offered); ok {
		return harder
	}
	return offered.Ways[0]
}

// handOverLeadership spares etcd an election, during which writes would wait or fail.
func handOverLeadership(ctx context.Context, v *step.View) step.Decision {
	if v.Machine.NoEtcd() != "" {
		return step.Decision{}
	}
	member, err := v.Member(ctx)
	successor, found := teardown.Successor(member.Membership, member.Member, nil)
	if !member.Leader || member.Health != teardown.Healthy || !found {
		return step.Wait(err)
	}
	return step.Do(step.MoveLeadership(member, successor))
}

// restore never holds the run open for long, since the health check stays off the machine until it ends.
func restore(ctx context.Context, v *step.View) step.Decision {
	if state := v.Machine.Record; state.Remediation.Detached && (state.Maintenance.Result == teardown.ResultFailed && state.Remediation.Tries > 0 || v.Machine.Infra.Going()) {
		return steps.EndRestore(v, steps.LeftTo("the provider", state.Maintenance.Why))
	}
	return steps.Restore(ctx, v, func(teardown.Reason) bool { return true })
}
