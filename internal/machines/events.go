package machines

import (
	"context"

	"github.com/decom/decom/internal/teardown"
)

// Events records Kubernetes events on Machines.
type Events interface {
	// Record counts a repeat of the same message, and does not add it.
	Record(ctx context.Context, target teardown.Target, event Event) error
}
