package activities

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/slot"
	"github.com/decom/decom/internal/teardown"
)

const (
	// etcdTimeout is how long an etcd that cannot be asked delays the choice. After that the guard has failed.
	etcdTimeout = 30 * time.Second
	// guardTimeout keeps one probe that timed out from having a control plane replaced.
	guardTimeout = 5 * time.Second
)

// assess chooses between reboot and replacement, before anything is disturbed, and then waits for its turn to reboot.
func assess(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	m := a.machine
	t := m.Record.Remediation
	if m.Record.Open != teardown.Remediation && t.Request != m.Health.Request || t.Request == "" {
		t = teardown.RemediationState{Request: m.Health.Request}
		a.machine.Record.Remediation.Tries = 0
	}
	// Nothing is detached before the pause is in place, so without it the choice is still open.
	t.Detached = t.Detached && (t.Tries > 0 || m.Infra.PausedByDecom)
	switch {
	case t.Tries > 0 || t.NoReboot != "" || t.Detached:
		return teardown.Did(teardown.Decom, "goes on with the choice made earlier"), a.prepareReboot(ctx, t)
	case m.Health.Request == "":
		return teardown.Outcome{}, &teardown.Stop{Why: "the request was withdrawn"}
	}
	if err := a.awaitUnfit(ctx); err != nil {
		return teardown.Outcome{}, errors.Join(err, a.freeTurn(ctx))
	}
	c, err := a.rebootCase(ctx)
	if err != nil {
		return teardown.Outcome{}, errors.Join(err, a.freeTurn(ctx))
	}
	t.NoReboot = teardown.NoReboot(c)
	if err := a.awaitApproval(ctx, t.NoReboot); err != nil {
		return teardown.Outcome{}, err
	}
	if t.NoReboot != "" {
		return teardown.Did(teardown.Decom, "no reboot: "+t.NoReboot), a.saveTreatment(ctx, t)
	}
	if err := a.admitReboot(ctx, c.VM); err != nil {
		return teardown.Outcome{}, err
	}
	return teardown.Did(teardown.Decom, "a reboot may help"), a.prepareReboot(ctx, t)
}

// awaitUnfit returns nil only for a machine that still needs help. A health check lags behind a recovery.
func (a *attempt) awaitUnfit(ctx context.Context) error {
	node, err := a.nodeState(ctx)
	if err != nil {
		return a.unlessRescue(ctx, err)
	}
	if teardown.JudgeNode(a.machine.Health, node, time.Now()) != teardown.NodeUnhealthy {
		return teardown.Wait("the health check to withdraw its request, since the Node is Ready")
	}
	return nil
}

// unlessRescue forgives a dead workload API for a control plane that is off: starting it can only help.
func (a *attempt) unlessRescue(ctx context.Context, err error) error {
	var blocker *teardown.Blocker
	if a.machine.ControlPlane && errors.As(err, &blocker) && blocker.Reason == teardown.ReasonWorkloadAPI {
		if vm, _ := a.inspect(ctx); vm == teardown.PowerOff {
			return nil
		}
	}
	return err
}

// rebootCase gathers facts, cheapest first, and stops at the first that rules a reboot out.
func (a *attempt) rebootCase(ctx context.Context) (c teardown.RebootCase, err error) {
	c = teardown.RebootCase{Machine: a.machine, Now: time.Now()}
	if c.Instance, err = a.locate(ctx); err != nil || teardown.NoReboot(c) != "" {
		return c, err
	}
	return c, a.askCloudAndEtcd(ctx, &c)
}

func (a *attempt) askCloudAndEtcd(ctx context.Context, c *teardown.RebootCase) (err error) {
	if c.VM, err = a.inspect(ctx); err != nil || teardown.NoVM(c.VM) {
		return err
	}
	if c.Restarts, err = a.session.Restarts(ctx); err != nil || c.Restarts.Obstacle != "" || c.VM == teardown.PowerOff || a.machine.NoEtcd() != "" {
		return err
	}
	s, err := a.findSeat(ctx)
	if err != nil {
		c.Quorum = err
		return a.doubtQuorum(err, etcdTimeout)
	}
	if s.taken {
		c.Quorum = teardown.GuardReboot(s.Membership, s.member)
	}
	if c.Quorum != nil {
		return a.doubtQuorum(teardown.Wait("a second look at etcd, since a reboot could cost quorum"), guardTimeout)
	}
	a.quorumInDoubtSince = time.Time{}
	return nil
}

// doubtQuorum returns why to look again, until the guard has not passed for the given time.
func (e *execution) doubtQuorum(why error, patience time.Duration) error {
	if e.quorumInDoubtSince = cmp.Or(e.quorumInDoubtSince, time.Now()); time.Since(e.quorumInDoubtSince) < patience {
		return why
	}
	return nil
}

// admitReboot returns nil when the storm limits allow a reboot, and a running control plane has the slot.
func (a *attempt) admitReboot(ctx context.Context, vm teardown.Power) error {
	if err := a.unlessRescue(ctx, a.breaker(ctx)); err != nil {
		return errors.Join(err, a.freeTurn(ctx))
	}
	if err := slot.TakePermit(ctx, a.Management, a.machine.Target, a.ConcurrentReboots, a.isOpen); err != nil {
		return errors.Join(err, a.freeSlot(ctx))
	}
	if !a.machine.ControlPlane || vm == teardown.PowerOff {
		return nil
	}
	if err := a.admit(ctx, nil, nil); err != nil {
		return errors.Join(err, slot.FreePermit(ctx, a.Management, a.machine.Target))
	}
	return nil
}

// prepareReboot stores the choice, and keeps the provider from putting a detached machine back.
func (a *attempt) prepareReboot(ctx context.Context, t teardown.RemediationState) error {
	if a.machine.Health.Request == "" {
		// The run only has its marks to undo, which nothing may hold up.
		return a.saveTreatment(ctx, t)
	}
	if _, err := a.locate(ctx); err != nil {
		return err
	}
	t.Detached = t.Detached || t.NoReboot == "" && !t.Cured && a.hasBalancer()
	if err := a.saveTreatment(ctx, t); err != nil {
		return err
	}
	if infra := a.machine.Infra; t.Detached && !infra.PausedByDecom && !infra.Going() {
		err := a.Machines.Pause(ctx, infra.Ref)
		if err != nil && t.Tries == 0 {
			// Nothing is disrupted yet, so other machines need not wait.
			return errors.Join(err, a.freeTurn(ctx))
		}
		return err
	}
	return nil
}

func (a *attempt) saveTreatment(ctx context.Context, t teardown.RemediationState) error {
	record := a.machine.Record
	record.Remediation = t
	return a.edit(ctx, machines.Edit{Record: &record, Status: inTreatment})
}
