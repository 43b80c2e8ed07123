package machines

import (
	"context"
	"slices"

	"github.com/decom/decom/internal/teardown"
)

// OrphanedPauses returns the providers' objects that have decom's pause although no Machine refers to them, in one
// namespace or in all. While the pause stays, the provider never destroys the VM.
func OrphanedPauses(ctx context.Context, api API, namespace string) ([]teardown.Infra, error) {
	paused, err := api.Paused(ctx, namespace)
	if err != nil || len(paused) == 0 {
		return nil, err
	}
	// The Machines are listed last, so that the list has that of any pause which is not orphaned.
	all, err := api.All(ctx, namespace)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(paused, func(infra teardown.Infra) bool {
		return slices.ContainsFunc(all, func(m teardown.Machine) bool { return m.Infra.Ref.SameName(infra.Ref) })
	}), nil
}
