package aws

import (
	"slices"
	"time"
)

// The methods in this file read and change ground truth out of band: no scope, fault or call log applies.
// They panic on an ID that the cloud never had.

// Instance returns an instance, terminated or not.
func (c *Cloud) Instance(id string) Instance {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.instance(id).snapshot()
}

// Instances returns every instance, terminated ones included, oldest first.
func (c *Cloud) Instances() []Instance {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []Instance
	for _, instance := range c.instances {
		all = append(all, instance.snapshot())
	}
	return all
}

// Interfaces returns the interfaces that exist, oldest first.
func (c *Cloud) Interfaces() []Interface {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []Interface
	for _, nic := range c.interfaces {
		if !nic.Deleted {
			all = append(all, nic.snapshot())
		}
	}
	return all
}

// Pool returns a pool with all its targets.
func (c *Cloud) Pool(id string) Pool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pool(id).snapshot()
}

// Keys returns every key, those of assumed roles included.
func (c *Cloud) Keys() []Key {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []Key
	for _, key := range c.keys {
		all = append(all, key)
	}
	return all
}

// SetState forces an instance's state, whatever protects it.
func (c *Cloud) SetState(id string, state State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setState(c.instance(id), state)
}

// EditInstance changes an instance's tags, protection or listing. Observers are not called.
func (c *Cloud) EditInstance(id string, edit func(*Instance)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit(c.instance(id))
}

// EditInterface changes an interface, such as what it is attached to.
func (c *Cloud) EditInterface(id string, edit func(*Interface)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit(must(find(c.interfaces, func(n *Interface) bool { return n.ID == id }), id))
}

// Attach registers an instance with a pool, on a port.
func (c *Cloud) Attach(poolID, instanceID string, port int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.register(c.pool(poolID), c.instance(instanceID), port)
}

// Detach deregisters an instance from a pool, on every port.
func (c *Cloud) Detach(poolID, instanceID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deregisterEverywhere(c.pool(poolID), instanceID)
}

// SetDeregistrationDelay gives a target group a delay of its own, for later deregistrations.
func (c *Cloud) SetDeregistrationDelay(poolID string, delay time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pool(poolID).ownDelay = &delay
}

// FinishDraining ends a pool's delays now.
func (c *Cloud) FinishDraining(poolID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.finishDrain(c.pool(poolID), func(Target) bool { return true })
}

// SetHealthy makes a pool's health check pass or fail for an instance. A new target is healthy.
func (c *Cloud) SetHealthy(poolID, instanceID string, healthy bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	targets := c.pool(poolID).Targets
	for i := range targets {
		if targets[i].InstanceID == instanceID {
			targets[i].Unhealthy = !healthy
		}
	}
}

// DeleteBalancer removes the balancer of that name, and empties its pools.
func (c *Cloud) DeleteBalancer(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	balancer := must(find(c.balancers, func(b *Balancer) bool { return b.Name == name }), name)
	balancer.Deleted = true
	for _, pool := range c.pools {
		if pool.balancer == balancer {
			for _, target := range slices.Clone(pool.Targets) {
				c.deregister(pool, target.InstanceID, target.Port)
			}
		}
	}
}
