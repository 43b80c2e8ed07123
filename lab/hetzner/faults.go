package hetzner

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"time"
)

// Effect is what a fault does to a call.
type Effect int

// The ways in which a call can go wrong.
const (
	// DelayOnly serves the call after the fault's Delay.
	DelayOnly Effect = iota
	// Throttle answers as each service does at its limit: 429, or 403 from Robot.
	Throttle
	// Fail answers with the fault's Status and Code, a server error by default.
	Fail
	// HTML answers as a proxy would, with a web page and the fault's Status, 502 by default.
	HTML
	// Deny answers 403 forbidden, or 401 from Robot.
	Deny
	// DropReply serves the call, then closes the connection without a reply.
	DropReply
	// FailAction accepts the action, which then ends in an error.
	FailAction
	// HoldAction accepts the action, and keeps it running, with no effect, until the fault is cleared.
	HoldAction
)

// Fault disturbs wire calls. Empty selectors match every call; the oldest matching fault wins.
type Fault struct {
	Operation Operation
	Account   string
	Mentions  int64
	// Times is the number of calls to disturb; 0 means until cleared.
	Times  int
	Effect Effect
	// Delay comes before any effect.
	Delay  time.Duration
	Status int
	Code   string
}

// InjectedFault is a fault in force.
type InjectedFault struct {
	fault        Fault
	cloud        *Cloud
	hits         int
	hit, cleared chan struct{}
}

// Inject puts a fault in force.
func (c *Cloud) Inject(fault Fault) *InjectedFault {
	injected := &InjectedFault{fault: fault, cloud: c, hit: make(chan struct{}), cleared: make(chan struct{})}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = append(c.faults, injected)
	return injected
}

// Clear ends the fault and releases the actions that it holds. It may be called twice.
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

// admit logs a call, returns the first matching fault and counts the hit. If none matches, it returns a fault that does nothing.
func (c *Cloud) admit(call Call) *InjectedFault {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.record(call)
	for _, injected := range c.faults {
		f := injected.fault
		switch {
		case f.Operation != "" && f.Operation != call.Operation,
			f.Account != "" && f.Account != call.Account,
			f.Mentions != 0 && !call.Mentions(f.Mentions),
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

// object is a JSON object of a reply.
type object = map[string]any

// serve answers a call, under the cloud's lock, unless a fault comes in between.
func (c *Cloud) serve(w http.ResponseWriter, call Call, answer func(*InjectedFault) (int, object)) {
	injected := c.admit(call)
	c.sleep(injected.fault.Delay)
	if injected.fault.Effect == HTML {
		w.Header().Set("Content-Type", "text/html")
		w.WriteHeader(cmp.Or(injected.fault.Status, http.StatusBadGateway))
		_, _ = io.WriteString(w, "<html><body><h1>Something went wrong</h1></body></html>")
		return
	}
	c.mu.Lock()
	status, body := answer(injected)
	text, err := json.Marshal(body)
	c.mu.Unlock()
	if err != nil || injected.fault.Effect == DropReply {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(text)
}
