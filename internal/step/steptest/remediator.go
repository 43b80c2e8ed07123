package steptest

import (
	"context"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

func (a machineAPI) stillLive(ctx context.Context, call Call, read teardown.Machine) (*Machine, error) {
	if err := a.w.write(ctx, call); err != nil {
		return nil, err
	}
	m := a.w.lookUp(read.Target)
	if m == nil || m.revision != read.Revision || m.deleting() || m.Moving {
		return nil, teardown.ErrChanged
	}
	return m, nil
}

func (a machineAPI) AskOwner(ctx context.Context, read teardown.Machine, why string) error {
	m, err := a.stillLive(ctx, AskOwner, read)
	if err != nil || m.Health.OwnerAsked {
		return err
	}
	a.w.judgeTarget(m, "asks for a replacement", m.remediated)
	m.Health.OwnerAsked = true
	a.w.change(decom, "asks the owner to replace %s: %s", m.Name, a.w.shown(why))
	return a.w.reply(AskOwner)
}

func (a machineAPI) Retract(ctx context.Context, read teardown.Machine) error {
	m, err := a.stillLive(ctx, Retract, read)
	if err != nil || !m.Health.OwnerAsked {
		return err
	}
	a.w.judgeOwn(m, "retracts a hand-over")
	m.Health.OwnerAsked, m.Health.OwnerRefuses, m.Health.OwnerSays = false, false, ""
	a.w.change(decom, "retracts the hand-over of %s", m.Name)
	return a.w.reply(Retract)
}

func (a machineAPI) DropVerdict(ctx context.Context, read teardown.Machine) error {
	m, err := a.stillLive(ctx, DropVerdict, read)
	if err != nil {
		return err
	}
	a.w.judgeOwn(m, "drops the verdict")
	m.Health.CheckFailed = false
	a.w.change(decom, "drops the health check's verdict on %s", m.Name)
	return a.w.reply(DropVerdict)
}

func (a machineAPI) DeleteOwnerless(ctx context.Context, read teardown.Machine) error {
	m, err := a.stillLive(ctx, DeleteOwnerless, read)
	if err != nil {
		return err
	}
	if m.Health.Owner != "" || !m.Health.CheckFailed {
		return teardown.ErrChanged
	}
	a.w.judgeTarget(m, "deletes the Machine", m.remediated && a.w.Policy.DeleteOwnerless)
	a.w.delete(decom, m)
	return a.w.reply(DeleteOwnerless)
}

func (a machineAPI) SetStatus(ctx context.Context, read teardown.Machine, status machines.RemediationStatus) error {
	if err := a.w.write(ctx, SetStatus); err != nil {
		return err
	}
	a.w.shown(status.Message)
	if m := a.w.lookUp(read.Target); m != nil && m.Health.Request != "" {
		m.Remediation = status
	}
	return nil
}
