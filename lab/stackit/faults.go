package stackit

import (
	"cmp"
	"slices"
	"time"
)

// Effect is what a fault does to a call.
type Effect int

// The ways in which a call can go wrong.
const (
	// DelayOnly serves the call after the fault's Delay.
	DelayOnly Effect = iota
	// Throttle answers 429.
	Throttle
	// Fail answers with the fault's Status, 500 by default.
	Fail
	// HTML answers as a proxy would, with a web page and the fault's Status, 502 by default.
	HTML
	// Deny answers 403.
	Deny
	// DropReply serves the call, then closes the connection without a reply.
	DropReply
	// Vanish removes the NIC in the path first, as if somebody else had been faster.
	Vanish
)

// Fault disturbs calls. Empty selectors match every call, that for a token included; the oldest matching fault wins.
type Fault struct {
	// Source is FromWire unless it is set.
	Source    Source
	Operation Operation
	Account   string
	Mentions  string
	// Times is the number of calls to disturb; 0 means until cleared.
	Times  int
	Effect Effect
	// Delay comes before any effect.
	Delay  time.Duration
	Status int
}

// InjectedFault is a fault in force.
type InjectedFault struct {
	fault Fault
	cloud *Cloud
	hits  int
}

// Inject puts a fault in force.
func (c *Cloud) Inject(fault Fault) *InjectedFault {
	injected := &InjectedFault{fault: fault, cloud: c}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = append(c.faults, injected)
	return injected
}

// Clear ends the fault. It may be called twice.
func (f *InjectedFault) Clear() {
	f.cloud.mu.Lock()
	defer f.cloud.mu.Unlock()
	f.cloud.faults = slices.DeleteFunc(f.cloud.faults, func(other *InjectedFault) bool { return other == f })
}

// Hits counts the calls disturbed so far.
func (f *InjectedFault) Hits() int {
	f.cloud.mu.Lock()
	defer f.cloud.mu.Unlock()
	return f.hits
}

// admit logs a call, returns the first matching fault and counts the hit. If none matches, it returns a fault that does nothing.
func (c *Cloud) admit(call Call) Fault {
	c.mu.Lock()
	defer c.mu.Unlock()
	call.Time = time.Now()
	c.calls = append(c.calls, call)
	for _, injected := range c.faults {
		f := injected.fault
		switch {
		case call.Source != cmp.Or(f.Source, FromWire),
			f.Operation != "" && f.Operation != call.Operation,
			f.Account != "" && f.Account != call.Account,
			f.Mentions != "" && !call.Mentions(f.Mentions),
			f.Times > 0 && injected.hits >= f.Times:
			continue
		}
		injected.hits++
		return f
	}
	return Fault{}
}

// HoldDeletion keeps a server in status DELETING, once anybody deletes it, until release is called.
// That may be called twice.
func (c *Cloud) HoldDeletion(id string) (release func()) {
	held := make(chan struct{})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holds[id] = held
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.holds[id] == held {
			delete(c.holds, id)
			close(held)
		}
	}
}
