package remediation

import (
	"context"
	"time"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
)

const (
	// etcdTimeout is how long an etcd that cannot be asked delays the choice. After that the guard has failed.
	etcdTimeout = 30 * time.Second
	// guardTimeout is how long the guard must fail, so that one probe that timed out has no control plane replaced.
	guardTimeout = 5 * time.Second
)

// assess chooses between reboot and replacement, before anything is disturbed, and then waits for its turn to reboot.
func assess(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	state := m.Record.Remediation
	if m.Record.Open != teardown.Remediation && state.Request != m.Health.Request || state.Request == "" {
		state = teardown.RemediationState{Request: m.Health.Request}
	}
	// Nothing is detached before the pause is in place, so without the pause the choice is still open.
	state.Detached = state.Detached && (state.Tries > 0 || m.Infra.PausedByDecom)
	if state.Detached && state.Tries == 0 && state.NoReboot == "" {
		// The run that made the choice is lost, and another machine may have its Leases by now.
		if d := readmitDetach(ctx, v); d.Decided() {
			return d
		}
	}
	switch {
	case state.Tries > 0 || state.NoReboot != "" || state.Detached:
		return prepareReboot(ctx, v, state).AndEnd(teardown.Did(teardown.Decom, "goes on with the choice made earlier"))
	case m.Health.Request == "":
		return step.Stop("the request was withdrawn")
	}
	if d := awaitUnhealthy(ctx, v); d.Decided() {
		return d
	}
	m.Record.Remediation = state
	c := teardown.RebootCase{Machine: m, Now: time.Now()}
	if err := gatherFacts(ctx, v, &c); err != nil {
		return steps.WaitWithoutLeases(err)
	}
	state.NoReboot = teardown.NoReboot(c)
	if d := awaitApproval(v, state.NoReboot); d.Decided() {
		return d
	}
	if state.NoReboot != "" {
		return step.Do(steps.SaveReboot(v, state)).AndEnd(teardown.Did(teardown.Decom, "no reboot: "+state.NoReboot))
	}
	if d := admitReboot(ctx, v, c.VM); d.Decided() {
		return d
	}
	return prepareReboot(ctx, v, state).AndEnd(teardown.Did(teardown.Decom, "a reboot may help"))
}

// awaitUnhealthy lets its caller go on only for a machine that still needs help. A health check lags behind a recovery.
func awaitUnhealthy(ctx context.Context, v *step.View) step.Decision {
	node, err := steps.NodeState(ctx, v)
	if err := unlessRescue(ctx, v, err); err != nil {
		return steps.WaitWithoutLeases(err)
	}
	if judgeNode(v, node) != teardown.NodeUnhealthy {
		return steps.WaitWithoutLeases(forHealthCheck("the health check to withdraw its request, since the Node is Ready")).Assuming(requestIsWithdrawn)
	}
	return step.Decision{}
}

func requestIsWithdrawn(a *step.Assumptions) { a.Machine.Health.Request = "" }

// gatherFacts asks the cheapest questions first, and stops at the first answer that rules a reboot out.
func gatherFacts(ctx context.Context, v *step.View, c *teardown.RebootCase) (err error) {
	if c.Instance, err = v.Instance(ctx); err != nil || teardown.NoReboot(*c) != "" {
		return err
	}
	return askCloudAndEtcd(ctx, v, c)
}

func askCloudAndEtcd(ctx context.Context, v *step.View, c *teardown.RebootCase) (err error) {
	if c.VM, err = v.VM(ctx); err != nil || teardown.NoVM(c.VM) {
		return err
	}
	if c.Restarts, err = v.Restarts(ctx); err != nil || c.Restarts.Obstacle != "" || c.VM == teardown.PowerOff || v.Machine.NoEtcd() != "" {
		return err
	}
	member, err := v.Member(ctx)
	if err != nil {
		c.Quorum = err
		return doubtQuorum(v, err, etcdTimeout)
	}
	switch {
	case member.Owned != nil:
		c.Quorum = member.Owned.GuardReboot()
	case member.Listed:
		c.Quorum = teardown.GuardReboot(member.Membership, member.Member)
	}
	if c.Quorum != nil {
		return doubtQuorum(v, teardown.Wait("a second look at etcd, since a reboot could cost quorum"), guardTimeout)
	}
	v.Clocks.QuorumInDoubt = time.Time{}
	return nil
}

// doubtQuorum returns why to look again, until the guard has failed for the whole timeout.
func doubtQuorum(v *step.View, why error, timeout time.Duration) error {
	if teardown.Elapsed(&v.Clocks.QuorumInDoubt) < timeout {
		return v.Obstacle(why)
	}
	return nil
}

// prepareReboot stores the choice, and keeps the provider from putting a detached machine back.
func prepareReboot(ctx context.Context, v *step.View, state teardown.RemediationState) step.Decision {
	if v.Machine.Health.Request == "" {
		// The run only has its marks to undo, which nothing may hold up.
		return step.Do(steps.SaveReboot(v, state))
	}
	if _, err := v.Instance(ctx); err != nil {
		return step.Wait(err)
	}
	state.Detached = state.Detached || state.NoReboot == "" && !state.Cured && steps.HasBalancer(v)
	infra := v.Machine.Infra
	if !state.Detached || infra.PausedByDecom || infra.Going() {
		return step.Do(steps.SaveReboot(v, state))
	}
	d := step.Do(steps.SaveReboot(v, state), step.Pause(infra.Ref))
	if state.Tries == 0 {
		// Nothing is disrupted yet, so other machines need not wait for a pause that is refused.
		return d.Catch(steps.WaitWithoutLeases)
	}
	return d
}
