package installed

import (
	"context"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// Apart returns the machine APIs that All would list, each by itself, for a caller that goes on when one fails.
func (s *Set) Apart(ctx context.Context, namespace string) map[teardown.MachineAPI]machines.API {
	apis := map[teardown.MachineAPI]machines.API{}
	for _, m := range s.permitted(ctx, namespace) {
		apis[m.api] = m.Adapter
	}
	return apis
}
