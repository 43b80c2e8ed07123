package installed

import (
	"context"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// AskOwner implements machines.Remedies.
func (s *Set) AskOwner(ctx context.Context, m teardown.Machine, why string) error {
	return s.remedy(m, func(r machines.Remedies) error { return r.AskOwner(ctx, m, why) })
}

// Retract implements machines.Remedies.
func (s *Set) Retract(ctx context.Context, m teardown.Machine) error {
	return s.remedy(m, func(r machines.Remedies) error { return r.Retract(ctx, m) })
}

// DeleteOwnerless implements machines.Remedies.
func (s *Set) DeleteOwnerless(ctx context.Context, m teardown.Machine) error {
	return s.remedy(m, func(r machines.Remedies) error { return r.DeleteOwnerless(ctx, m) })
}

// Inform implements machines.Remedies.
func (s *Set) Inform(ctx context.Context, m teardown.Machine, news machines.News) error {
	return s.remedy(m, func(r machines.Remedies) error { return r.Inform(ctx, m, news) })
}

// remedy does nothing for a machine API that has no remediation requests.
func (s *Set) remedy(m teardown.Machine, call func(machines.Remedies) error) error {
	adapter, err := s.Adapter(m.Target.API)
	if remedies, ok := adapter.(machines.Remedies); ok {
		return call(remedies)
	}
	return err
}
