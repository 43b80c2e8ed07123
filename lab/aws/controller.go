package aws

import (
	"net/url"
	"time"
)

// Controller is the cloud as a simulated provider controller sees it. Its calls are scoped and logged like
// those over HTTP, but no fault disturbs them. Their errors are of type *Error.
type Controller struct {
	cloud *Cloud
	place Place
}

// Controller returns the in-process client for a place.
func (c *Cloud) Controller(place Place) Controller { return Controller{cloud: c, place: place} }

func (p Controller) call(api API, action string, params url.Values) error {
	c := p.cloud
	c.mu.Lock()
	defer c.mu.Unlock()
	call := Call{Time: time.Now(), Source: FromProvider, API: api, Action: action, Place: p.place, Params: params}
	c.calls = append(c.calls, call)
	if _, refusal := c.dispatch(call); refusal != nil {
		return refusal
	}
	return nil
}

// Describe returns an instance if the cloud lists it.
func (p Controller) Describe(id string) (_ Instance, listed bool) {
	p.cloud.mu.Lock()
	defer p.cloud.mu.Unlock()
	instance, refusal := p.cloud.listedInstance(p.place, id)
	if refusal != nil {
		return Instance{}, false
	}
	return instance.snapshot(), true
}

// Terminate ends an instance, unless it is protected.
func (p Controller) Terminate(id string) error {
	return p.call(EC2, "TerminateInstances", url.Values{"InstanceId.1": {id}})
}

// Register puts an instance in a pool, on the pool's port.
func (p Controller) Register(poolID, instanceID string) error {
	return p.changePool(poolID, instanceID, "RegisterInstancesWithLoadBalancer", "RegisterTargets")
}

// Deregister takes an instance out of a pool, on the pool's port only.
func (p Controller) Deregister(poolID, instanceID string) error {
	return p.changePool(poolID, instanceID, "DeregisterInstancesFromLoadBalancer", "DeregisterTargets")
}

func (p Controller) changePool(poolID, instanceID, classicAction, action string) error {
	if isARN(poolID) {
		return p.call(ELBv2, action, url.Values{"TargetGroupArn": {poolID}, "Targets.member.1.Id": {p.targetID(poolID, instanceID)}})
	}
	return p.call(ClassicELB, classicAction, url.Values{"LoadBalancerName": {poolID}, "Instances.member.1.InstanceId": {instanceID}})
}

func (p Controller) targetID(poolID, instanceID string) string {
	c := p.cloud
	c.mu.Lock()
	defer c.mu.Unlock()
	if pool := c.listedPool(p.place, poolID); pool != nil && pool.byAddress() {
		return c.instance(instanceID).IP
	}
	return instanceID
}
