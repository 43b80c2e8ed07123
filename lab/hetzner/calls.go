package hetzner

import (
	"slices"
	"strings"
	"time"
)

// Operation is a call's method and path.
type Operation string

// The Cloud API's operations, below /v1.
const (
	ListServers  Operation = "GET /servers"
	GetServer    Operation = "GET /servers/{id}"
	DeleteServer Operation = "DELETE /servers/{id}"
	Reboot       Operation = "POST /servers/{id}/actions/reboot"
	Reset        Operation = "POST /servers/{id}/actions/reset"
	PowerOn      Operation = "POST /servers/{id}/actions/poweron"
	Shutdown     Operation = "POST /servers/{id}/actions/shutdown"
	GetBalancer  Operation = "GET /load_balancers/{id}"
	AddTarget    Operation = "POST /load_balancers/{id}/actions/add_target"
	RemoveTarget Operation = "POST /load_balancers/{id}/actions/remove_target"
	GetPrimaryIP Operation = "GET /primary_ips/{id}"
	ListActions  Operation = "GET /actions"
)

// Robot's operations. Any other is a violation.
const (
	RobotGetServer Operation = "GET /server/{id}"
	RobotGetReset  Operation = "GET /reset/{id}"
	RobotReset     Operation = "POST /reset/{id}"
)

// Source tells who made a call.
type Source string

// A call came over HTTP, to one of the two services, or from the simulated provider's Session.
const (
	FromWire     Source = "wire"
	FromRobot    Source = "robot"
	FromProvider Source = "provider"
)

// Call is one request as it arrived, whether or not it was then accepted.
type Call struct {
	Time      time.Time
	Source    Source
	Operation Operation
	// Account is empty for unknown credentials.
	Account string
	// ID is the one in the path.
	ID int64
	// Target is that of AddTarget and RemoveTarget, and ResetType that of RobotReset.
	Target    Target
	ResetType string
}

// Changes reports whether the call asks for a change.
func (c Call) Changes() bool { return !strings.HasPrefix(string(c.Operation), "GET ") }

// Mentions reports whether the path or the target has the ID.
func (c Call) Mentions(id int64) bool { return c.ID == id || c.Target.Server == id }

// Calls returns the call log, oldest first.
func (c *Cloud) Calls() []Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.calls)
}

// WireCalls returns the calls that came over HTTP, to either service: all, or those of the given operations.
func (c *Cloud) WireCalls(operations ...Operation) []Call {
	return slices.DeleteFunc(c.Calls(), func(call Call) bool {
		return call.Source == FromProvider || len(operations) > 0 && !slices.Contains(operations, call.Operation)
	})
}

func (c *Cloud) record(call Call) {
	call.Time = time.Now()
	c.calls = append(c.calls, call)
}
