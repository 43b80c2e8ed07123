package provider

import (
	"context"
	"sync"
)

// Gate holds up a machine's next pass, after its pause check.
type Gate struct {
	reached, released chan struct{}
	release           sync.Once
}

type gateKey struct {
	ref      Ref
	deleting bool
}

// StallReconcile holds the machine's next unpaused, ordinary pass. Once released, that pass acts on what it had read.
func (c *Controller) StallReconcile(ref Ref) *Gate { return c.addGate(gateKey{ref, false}) }

// HoldDelete holds the machine's delete path before it calls the cloud.
func (c *Controller) HoldDelete(ref Ref) *Gate { return c.addGate(gateKey{ref, true}) }

// Reached is closed when a pass waits at the gate.
func (g *Gate) Reached() <-chan struct{} { return g.reached }

// Release opens the gate for good. It may be called twice.
func (g *Gate) Release() { g.release.Do(func() { close(g.released) }) }

func (c *Controller) addGate(key gateKey) *Gate {
	gate := &Gate{reached: make(chan struct{}), released: make(chan struct{})}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gates[key] = gate
	return gate
}

// throughGate runs pass after the gate, if there is one, has opened.
func (c *Controller) throughGate(ctx context.Context, key gateKey, pass func() error) error {
	c.mu.Lock()
	gate := c.gates[key]
	delete(c.gates, key)
	c.mu.Unlock()
	if gate != nil {
		close(gate.reached)
		select {
		case <-gate.released:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return pass()
}
