// Package outage measures how long Temporal has been away.
package outage

import (
	"context"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/decom/decom/internal/runs"
)

const (
	probeTimeout = 5 * time.Second
	whileUp      = 5 * time.Second
	whileDown    = time.Second
)

// Probe returns nil when Temporal can serve runs. It asks about a run, since a frontend that has lost its
// database still passes a health check.
func Probe(ctx context.Context, temporal client.Client) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, err := runs.IsOpen(ctx, temporal, "decom-probe")
	return err
}

// Await waits until Temporal can serve runs. It returns false if ctx ends first.
func Await(ctx context.Context, temporal client.Client) bool {
	return wait.PollUntilContextCancel(ctx, whileDown, true, func(ctx context.Context) (bool, error) { return Probe(ctx, temporal) == nil, nil }) == nil
}

// Clock times an unbroken series of failed checks. The zero value has seen none.
type Clock struct {
	mu sync.Mutex
	up bool
	// began is when the first check of the series began, and lasted reaches to the end of the latest.
	began  time.Time
	lasted time.Duration
}

// Watch repeats a check until ctx ends.
func (c *Clock) Watch(ctx context.Context, check func(context.Context) error) {
	for {
		began, pause := time.Now(), whileUp
		err := check(ctx)
		if ctx.Err() != nil {
			return
		}
		c.note(began, err == nil)
		if err != nil {
			pause = whileDown
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (c *Clock) note(began time.Time, up bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.up = up
	if up {
		c.began, c.lasted = time.Time{}, 0
		return
	}
	if c.began.IsZero() {
		c.began = began
	}
	c.lasted = time.Since(c.began)
}

// Up reports whether the latest check passed.
func (c *Clock) Up() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.up
}

// Lasted returns how long checks have been seen to fail, or 0.
func (c *Clock) Lasted() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lasted
}
