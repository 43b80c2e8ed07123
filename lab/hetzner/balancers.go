package hetzner

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strings"
)

// Balancer is a load balancer with one service.
type Balancer struct {
	ID      int64
	Account string
	Labels  map[string]string
	// Port is the service's; 0 means 6443.
	Port    int
	Targets []Target
	Deleted bool
}

// Target has one of Server, IP and Selector.
type Target struct {
	Server       int64
	IP           string
	Selector     string
	UsePrivateIP bool
	// Unhealthy fails its health check. So does a server that is not running.
	Unhealthy bool
}

func (t Target) is(other Target) bool {
	return t.Server == other.Server && t.Selector == other.Selector && net.ParseIP(t.IP).Equal(net.ParseIP(other.IP))
}

func (b *Balancer) snapshot() Balancer {
	copied := *b
	copied.Labels, copied.Targets = maps.Clone(b.Labels), slices.Clone(b.Targets)
	return copied
}

// AddBalancer creates a load balancer.
func (c *Cloud) AddBalancer(balancer Balancer) Balancer {
	c.mu.Lock()
	defer c.mu.Unlock()
	balancer = balancer.snapshot()
	balancer.ID, balancer.Port = c.nextID(), cmp.Or(balancer.Port, 6443)
	c.changeTargets(func() { c.balancers[balancer.ID] = &balancer })
	return balancer.snapshot()
}

// Balancer returns the ground truth of a load balancer.
func (c *Cloud) Balancer(id int64) Balancer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.balancers[id].snapshot()
}

// EditBalancer changes a load balancer out of band.
func (c *Cloud) EditBalancer(id int64, edit func(*Balancer)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changeTargets(func() { edit(c.balancers[id]) })
}

// Attach adds a target out of band, or replaces the one that is there.
func (c *Cloud) Attach(id int64, target Target) {
	c.EditBalancer(id, func(b *Balancer) { b.Targets = append(slices.DeleteFunc(b.Targets, target.is), target) })
}

// Detach removes a target out of band.
func (c *Cloud) Detach(id int64, target Target) {
	c.EditBalancer(id, func(b *Balancer) { b.Targets = slices.DeleteFunc(b.Targets, target.is) })
}

// selected returns an account's servers that match a selector of the form a=b,c.
func (c *Cloud) selected(account, selector string) []*Server {
	return slices.DeleteFunc(byID(c.servers), func(server *Server) bool {
		return server.Account != account || server.Status == Deleted || selector != "" &&
			slices.ContainsFunc(strings.Split(selector, ","), func(term string) bool {
				key, wanted, exact := strings.Cut(term, "=")
				value, has := server.Labels[key]
				return !has || exact && value != strings.TrimPrefix(wanted, "=")
			})
	})
}

func (c *Cloud) metalAt(address string) *Metal {
	ip := net.ParseIP(address)
	for _, metal := range byID(c.metal) {
		if ip != nil && (ip.Equal(net.ParseIP(metal.IPv4)) || ip.Equal(net.ParseIP(metal.IPv6))) {
			return metal
		}
	}
	return nil
}

// route says that a balancer sends new connections to a cloud server, or to a dedicated one.
type route struct{ balancer, server, metal int64 }

func (c *Cloud) routes() (routes []route) {
	add := func(r route) {
		if !c.balancers[r.balancer].Deleted && !slices.Contains(routes, r) {
			routes = append(routes, r)
		}
	}
	for _, balancer := range byID(c.balancers) {
		for _, target := range balancer.Targets {
			switch metal := c.metalAt(target.IP); {
			case metal != nil:
				add(route{balancer: balancer.ID, metal: metal.Number})
			case target.Server != 0:
				add(route{balancer: balancer.ID, server: target.Server})
			case target.Selector != "":
				for _, server := range c.selected(balancer.Account, target.Selector) {
					add(route{balancer: balancer.ID, server: server.ID})
				}
			}
		}
	}
	return routes
}

// changeTargets tells observers of the routes that a change ends and begins.
func (c *Cloud) changeTargets(change func()) {
	emitAll := func(kind EventKind, routes, except []route) {
		for _, r := range routes {
			switch {
			case slices.Contains(except, r):
			case r.metal != 0:
				c.emit(Event{Kind: kind, Balancer: r.balancer, Metal: *c.metal[r.metal]})
			default:
				c.emit(Event{Kind: kind, Balancer: r.balancer, Server: c.servers[r.server].snapshot()})
			}
		}
	}
	before := c.routes()
	change()
	after := c.routes()
	emitAll(VMDetached, before, after)
	emitAll(VMAttached, after, before)
}
