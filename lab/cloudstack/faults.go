package cloudstack

import (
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
	// Fail answers with the fault's Code, 530 by default.
	Fail
	// FailJob accepts the job, which then fails with the fault's Code, 530 by default.
	FailJob
	// HTML answers as a proxy would, with a web page and the fault's Code, 502 by default.
	HTML
	// Deny answers 432, as for a command that the caller's role lacks.
	Deny
	// DropReply serves the call, then closes the connection without a reply.
	DropReply
	// HoldJob accepts the job, and keeps it pending, with no effect, until the fault is cleared.
	HoldJob
)

// Fault disturbs wire calls. Empty selectors match every call; the oldest matching fault wins.
type Fault struct {
	Command string
	// Account selects the caller by name.
	Account string
	// Mentions selects calls that have this ID in any parameter.
	Mentions string
	// Times is the number of calls to disturb; 0 means until cleared.
	Times  int
	Effect Effect
	// Delay comes before any effect.
	Delay time.Duration
	Code  int
}

// InjectedFault is a fault in force.
type InjectedFault struct {
	fault   Fault
	cloud   *Cloud
	hits    int
	hit     chan struct{}
	cleared chan struct{}
}

// Inject puts a fault in force.
func (c *Cloud) Inject(fault Fault) *InjectedFault {
	injected := &InjectedFault{fault: fault, cloud: c, hit: make(chan struct{}), cleared: make(chan struct{})}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = append(c.faults, injected)
	return injected
}

// Clear ends the fault and releases the jobs that it holds. It may be called twice.
func (f *InjectedFault) Clear() {
	f.cloud.mu.Lock()
	defer f.cloud.mu.Unlock()
	if i := slices.Index(f.cloud.faults, f); i >= 0 {
		f.cloud.faults = slices.Delete(f.cloud.faults, i, i+1)
		close(f.cleared)
	}
}

// Hits counts the calls disturbed so far.
func (f *InjectedFault) Hits() int {
	f.cloud.mu.Lock()
	defer f.cloud.mu.Unlock()
	return f.hits
}

// Hit is closed when the first matching call arrives.
func (f *InjectedFault) Hit() <-chan struct{} { return f.hit }

// faultFor returns the first matching fault and counts the hit. If none matches, it returns a fault that does nothing.
func (c *Cloud) faultFor(call Call) *InjectedFault {
	for _, injected := range c.faults {
		f := injected.fault
		switch {
		case f.Command != "" && f.Command != call.Command,
			f.Account != "" && f.Account != call.Account,
			f.Mentions != "" && !call.Mentions(f.Mentions),
			f.Times > 0 && injected.hits >= f.Times:
			continue
		}
		injected.hits++
		if injected.hits == 1 {
			close(injected.hit)
		}
		return injected
	}
	return &InjectedFault{}
}
