package installed

import (
	"context"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// Record implements machines.Events.
func (s *Set) Record(ctx context.Context, target teardown.Target, event machines.Event) error {
	adapter, err := s.Adapter(target.API)
	if events, ok := adapter.(machines.Events); ok {
		return events.Record(ctx, target, event)
	}
	return err
}
