package proc

import (
	"context"
	"fmt"
	"time"
)

const (
	pollInterval   = 100 * time.Millisecond
	attemptTimeout = 10 * time.Second
	// awaitTimeout is long because many clusters may start at once on two cores.
	awaitTimeout = 4 * time.Minute
)

// Await repeats attempt until it returns nil. On giving up it reports the last answer.
func Await(ctx context.Context, what string, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, awaitTimeout)
	defer cancel()
	var last error
	for {
		attemptCtx, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := attempt(attemptCtx)
		cancel()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w (last answer: %w)", what, context.Cause(ctx), last)
		case <-time.After(pollInterval):
		}
	}
}
