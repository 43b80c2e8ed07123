package hetzner

import (
	"net"
	"net/http"
	"slices"
)

// Error is a refusal by the Cloud API.
type Error struct {
	Status        int
	Code, Message string
}

func (e *Error) Error() string { return e.Message + " (" + e.Code + ")" }

func notFound(what string) *Error {
	return &Error{http.StatusNotFound, "not_found", what + " not found"}
}

func unprocessable(code, message string) *Error {
	return &Error{http.StatusUnprocessableEntity, code, message}
}

type resource struct {
	kind string
	id   int64
}

type action struct {
	id              int64
	account, status string
	resource        resource
}

// change starts the action that a call asks for.
func (c *Cloud) change(call Call, injected *InjectedFault) (*action, *Error) {
	plan, on := c.planServer, resource{"server", call.ID}
	if call.Operation == AddTarget || call.Operation == RemoveTarget {
		plan, on = c.planTarget, resource{"load_balancer", call.ID}
	}
	effect, refusal := plan(call)
	if refusal != nil {
		return nil, refusal
	}
	if c.busy[on] {
		return nil, &Error{http.StatusLocked, "locked", "another action is running on this " + on.kind}
	}
	a := &action{id: c.nextID(), account: call.Account, status: "running", resource: on}
	c.actions[a.id] = a
	c.busy[on] = true
	end := func() {
		delete(c.busy, on)
		a.status = "error"
		if injected.fault.Effect != FailAction {
			a.status = "success"
			effect()
		}
	}
	duration, held := c.settings.ActionDuration, injected.fault.Effect == HoldAction
	if duration == 0 && !held {
		end()
		return a, nil
	}
	if call.Operation == DeleteServer && !held && injected.fault.Effect != FailAction {
		c.setStatus(c.servers[call.ID], Deleting)
	}
	go func() {
		if held {
			select {
			case <-injected.cleared:
			case <-c.closed:
			}
		}
		c.sleep(duration)
		c.mu.Lock()
		defer c.mu.Unlock()
		select {
		case <-c.closed:
		default:
			end()
		}
	}()
	return a, nil
}

func (c *Cloud) findServer(account string, id int64) (*Server, *Error) {
	if server := c.servers[id]; server != nil && server.Account == account && server.Status != Deleted {
		return server, nil
	}
	return nil, notFound("server")
}

func (c *Cloud) findBalancer(account string, id int64) (*Balancer, *Error) {
	if balancer := c.balancers[id]; balancer != nil && balancer.Account == account && !balancer.Deleted {
		return balancer, nil
	}
	return nil, notFound("load balancer")
}

func (c *Cloud) planServer(call Call) (func(), *Error) {
	server, refusal := c.findServer(call.Account, call.ID)
	switch {
	case refusal != nil:
		return nil, refusal
	case server.Locked:
		return nil, &Error{http.StatusLocked, "locked", "server is locked"}
	case server.Protected && call.Operation == DeleteServer:
		return nil, &Error{http.StatusLocked, "protected", "server is protected against deletion"}
	}
	return func() {
		switch op, running := call.Operation, server.Status == Running; {
		case op == DeleteServer:
			server.DeletedBy = call.Source
			c.setStatus(server, Deleted)
		case op == PowerOn && !running:
			server.Hung = false
			c.setStatus(server, Running)
		case op == Reset && running:
			server.Hung = false
			c.emit(Event{Kind: VMReset, Server: server.snapshot()})
		case !running || server.Hung:
			// The action succeeds although the guest ignores the ACPI request.
		case op == Reboot:
			c.emit(Event{Kind: VMRebooted, Server: server.snapshot()})
		case op == Shutdown:
			c.setStatus(server, Off)
		}
	}, nil
}

func (c *Cloud) planTarget(call Call) (func(), *Error) {
	balancer, refusal := c.findBalancer(call.Account, call.ID)
	if refusal != nil {
		return nil, refusal
	}
	target := call.Target
	server, _ := c.findServer(call.Account, target.Server)
	listed, adding, metal := slices.ContainsFunc(balancer.Targets, target.is), call.Operation == AddTarget, c.metalAt(target.IP)
	switch {
	case server == nil && net.ParseIP(target.IP) == nil:
		return nil, unprocessable("invalid_input", "invalid input in field 'server' or 'ip'")
	case !adding && !listed:
		return nil, &Error{http.StatusNotFound, "load_balancer_target_not_found", "target not found"}
	case adding && listed:
		return nil, &Error{http.StatusConflict, "target_already_defined", "target is already defined"}
	case adding && server == nil && (metal == nil || metal.Account != call.Account):
		return nil, unprocessable("ip_not_owned", "the IP is not owned by the project's owner")
	case adding && target.UsePrivateIP && (server == nil || server.Network == 0):
		return nil, unprocessable("server_not_attached_to_network", "server is not attached to the network")
	}
	return func() {
		c.changeTargets(func() {
			balancer.Targets = slices.DeleteFunc(balancer.Targets, target.is)
			if adding && (server == nil || server.Status != Deleted) {
				balancer.Targets = append(balancer.Targets, target)
			}
		})
	}, nil
}
