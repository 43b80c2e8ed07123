package cloudstack

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// Params are a request's parameters, by lower-cased name.
type Params map[string]string

// Source tells who made a call.
type Source string

// A call came over HTTP, or from the simulated provider's Session.
const (
	FromWire     Source = "wire"
	FromProvider Source = "provider"
)

// Call is one request as it arrived, whether or not it was then accepted.
type Call struct {
	Time    time.Time
	Source  Source
	Method  string
	Command string
	// Account is the owner of the API key; empty for an unknown key.
	Account string
	// Params lack the API key and the signature.
	Params Params
}

// Changes reports whether the command is one that changes the cloud.
func (c Call) Changes() bool {
	return !strings.HasPrefix(c.Command, "list") && !strings.HasPrefix(c.Command, "query")
}

// Mentions reports whether any parameter holds the ID.
func (c Call) Mentions(id string) bool {
	for _, value := range c.Params {
		if slices.Contains(strings.Split(value, ","), id) {
			return true
		}
	}
	return false
}

// Calls returns the call log, oldest first.
func (c *Cloud) Calls() []Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.calls)
}

// WireCalls returns the calls that came over HTTP: all, or those of the given commands.
func (c *Cloud) WireCalls(commands ...string) []Call {
	return slices.DeleteFunc(c.Calls(), func(call Call) bool {
		return call.Source != FromWire || len(commands) > 0 && !slices.Contains(commands, call.Command)
	})
}

func (c *Cloud) record(source Source, method string, req *request) Call {
	req.source = source
	params := maps.Clone(req.params)
	delete(params, "apikey")
	delete(params, "signature")
	call := Call{Time: time.Now(), Source: source, Method: method, Command: req.command, Account: req.caller.Name, Params: params}
	c.calls = append(c.calls, call)
	return call
}
