package lab

import (
	"slices"
	"sync"
)

// cleanups undo a start in reverse order.
type cleanups struct {
	mu    sync.Mutex
	done  bool
	steps []func()
}

// add runs step at once if the cleanups have already run, so that a start that races a stop leaks nothing.
func (c *cleanups) add(step func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.done {
		step()
		return
	}
	c.steps = append(c.steps, step)
}

func (c *cleanups) run() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, step := range slices.Backward(c.steps) {
		step()
	}
	c.done, c.steps = true, nil
}
