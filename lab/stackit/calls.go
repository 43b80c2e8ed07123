package stackit

import (
	"slices"
	"strings"
	"time"
)

// Operation is a call's method and path, below /v2/projects/{project}/regions/{region}.
type Operation string

// The operations that the simulator answers.
const (
	IssueToken      Operation = "POST " + TokenPath
	ListServers     Operation = "GET /servers"
	CreateServer    Operation = "POST /servers"
	GetServer       Operation = "GET /servers/{id}"
	DeleteServer    Operation = "DELETE /servers/{id}"
	RebootServer    Operation = "POST /servers/{id}/reboot"
	StartServer     Operation = "POST /servers/{id}/start"
	ListServerNICs  Operation = "GET /servers/{id}/nics"
	ListProjectNICs Operation = "GET /nics"
	GetProjectNIC   Operation = "GET /nics/{id}"
	GetNetwork      Operation = "GET /networks/{network}"
	ListNICs        Operation = "GET /networks/{network}/nics"
	GetNIC          Operation = "GET /networks/{network}/nics/{id}"
	DeleteNIC       Operation = "DELETE /networks/{network}/nics/{id}"
	ListVolumes     Operation = "GET /volumes"
	GetVolume       Operation = "GET /volumes/{id}"
	DeleteVolume    Operation = "DELETE /volumes/{id}"
)

// Source tells who made a call.
type Source string

// All calls come over HTTP, and the provider shares its key with decom, so only ProviderAgent tells them apart.
const (
	FromWire     Source = "wire"
	FromProvider Source = "provider"
)

// ProviderAgent is the User-Agent of the lab's provider.
const ProviderAgent = "lab-provider"

// Call is one request as it arrived, whether or not it was then accepted.
type Call struct {
	Time      time.Time
	Source    Source
	Operation Operation
	// Account is empty for unknown credentials.
	Account string
	// Project, Region, Network and ID are those in the path.
	Project, Region, Network, ID string
	// Malformed is set for an unknown operation, and for an ID in the path that is empty or no UUID.
	Malformed bool
}

// Changes reports whether the call asks for a change.
func (c Call) Changes() bool {
	return c.Operation != IssueToken && !strings.HasPrefix(string(c.Operation), "GET ")
}

// Mentions reports whether the path has the ID.
func (c Call) Mentions(id string) bool { return c.ID == id || c.Network == id }

// Calls returns the call log, oldest first.
func (c *Cloud) Calls() []Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.calls)
}

// WireCalls returns the calls that are not the provider's: all, or those of the given operations.
func (c *Cloud) WireCalls(operations ...Operation) []Call {
	return slices.DeleteFunc(c.Calls(), func(call Call) bool {
		return call.Source == FromProvider || len(operations) > 0 && !slices.Contains(operations, call.Operation)
	})
}
