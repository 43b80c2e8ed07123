package activities

import (
	"context"
	"fmt"
	"time"

	"github.com/decom/decom/internal/teardown"
)

// handOver asks the owner to replace a machine that is still unhealthy, and waits. A deletion takes the run over;
// the step itself ends only if the machine is kept after all.
func handOver(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	m := a.machine
	t := m.Record.Remediation
	if t.Cured {
		return teardown.Skip("the machine is cured"), nil
	}
	// The owner may wait for another disruption, which needs them.
	if err := a.freeTurn(ctx); err != nil {
		return teardown.Outcome{}, err
	}
	if m.Health.Request == "" {
		return teardown.Skip("the request was withdrawn"), a.retract(ctx)
	}
	node, err := a.nodeState(ctx)
	if err != nil {
		return teardown.Outcome{}, err
	}
	switch teardown.JudgeNode(m.Health, node, time.Now()) {
	case teardown.NodeHealthy:
		return teardown.Skip("the machine has recovered"), a.retract(ctx)
	case teardown.NodeRecovering:
		return teardown.Outcome{}, teardown.Wait("the health check's verdict, since the Node is Ready")
	case teardown.NodeUnhealthy:
	}
	if m.Health.OwnerAsked {
		return teardown.Outcome{}, ownersAnswer(m.Health)
	}
	if !m.Health.CheckFailed {
		// An owner would only take the condition off again.
		return teardown.Outcome{}, notMarkedFailed(m.Target)
	}
	if err := a.awaitApproval(ctx, whyReplace(t)); err != nil {
		return teardown.Outcome{}, err
	}
	if err := a.breaker(ctx); err != nil {
		return teardown.Outcome{}, err
	}
	if err := a.confirmNode(ctx, node); err != nil {
		return teardown.Outcome{}, err
	}
	if m.Health.Owner == "" {
		return teardown.Outcome{}, a.withoutOwner(ctx)
	}
	t.HandedOver = true
	if err := a.saveTreatment(ctx, t); err != nil {
		return teardown.Outcome{}, err
	}
	if err := a.confirm(ctx); err != nil {
		return teardown.Outcome{}, err
	}
	if err := a.Remedies.AskOwner(ctx, a.machine, whyReplace(t)); err != nil {
		return teardown.Outcome{}, err
	}
	return teardown.Outcome{}, ownersAnswer(m.Health)
}

func notMarkedFailed(target teardown.Target) error {
	return teardown.Block(teardown.ReasonOwner,
		fmt.Sprintf("no health check has marked Machine %s as failed, and nothing is replaced without that", target),
		"delete its MachineRemediation, which a health check makes again together with the mark, or delete the Machine")
}

func ownersAnswer(health teardown.MachineHealth) error {
	if health.OwnerRefuses {
		return teardown.Block(teardown.ReasonOwner, fmt.Sprintf("%s does not replace the Machine: %s", health.Owner, health.OwnerSays),
			"resolve what it names, or delete the Machine")
	}
	return teardown.Wait("%s to replace the Machine", health.Owner)
}

func (a *attempt) withoutOwner(ctx context.Context) error {
	m := a.machine
	if !m.Health.Policy.DeleteOwnerless {
		return teardown.Block(teardown.ReasonOwner,
			fmt.Sprintf("Machine %s needs replacing, since %s, but has no owner to do that", m.Target, whyReplace(m.Record.Remediation)),
			"repair or delete it, or set deleteOwnerless in its remediation policy")
	}
	if err := a.confirm(ctx); err != nil {
		return err
	}
	if err := a.Remedies.DeleteOwnerless(ctx, m); err != nil {
		return err
	}
	a.noteActed()
	return teardown.ErrChanged
}

func (a *attempt) retract(ctx context.Context) error {
	if m := a.machine; !m.Record.Remediation.HandedOver || !m.Health.OwnerAsked || m.Deleting() {
		return nil
	}
	return a.Remedies.Retract(ctx, a.machine)
}

// takenOver words the end of a remediation's step by a deletion.
func (a *attempt) takenOver() teardown.Outcome {
	m := a.machine
	switch t := m.Record.Remediation; {
	case a.step != teardown.HandOver:
		return teardown.Skip("the Machine's deletion takes over")
	case t.HandedOver:
		return teardown.Did(teardown.Native, fmt.Sprintf("handed to %s, since %s; the Machine is deleting", m.Health.Owner, whyReplace(t)))
	case a.actor() == teardown.Decom:
		return teardown.Did(teardown.Decom, "deleted the ownerless Machine, since "+whyReplace(t))
	}
	return teardown.Skip("the Machine's deletion takes over")
}
