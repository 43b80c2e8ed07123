package installed

import (
	"context"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// AskOwner implements machines.Remediator.
func (s *Set) AskOwner(ctx context.Context, m teardown.Machine, why string) error {
	return s.remedy(m, func(r machines.Remediator) error { return r.AskOwner(ctx, m, why) })
}

// Retract implements machines.Remediator.
func (s *Set) Retract(ctx context.Context, m teardown.Machine) error {
	return s.remedy(m, func(r machines.Remediator) error { return r.Retract(ctx, m) })
}

// DeleteOwnerless implements machines.Remediator.
func (s *Set) DeleteOwnerless(ctx context.Context, m teardown.Machine) error {
	return s.remedy(m, func(r machines.Remediator) error { return r.DeleteOwnerless(ctx, m) })
}

// SetStatus implements machines.Remediator.
func (s *Set) SetStatus(ctx context.Context, m teardown.Machine, news machines.RemediationStatus) error {
	return s.remedy(m, func(r machines.Remediator) error { return r.SetStatus(ctx, m, news) })
}

// remedy does nothing for a machine API that has no remediation requests.
func (s *Set) remedy(m teardown.Machine, call func(machines.Remediator) error) error {
	adapter, err := s.Adapter(m.Target.API)
	if remedies, ok := adapter.(machines.Remediator); ok {
		return call(remedies)
	}
	return err
}
