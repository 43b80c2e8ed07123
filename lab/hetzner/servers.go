package hetzner

import (
	"cmp"
	"maps"
	"slices"
)

// Status is the status of a cloud server.
type Status string

// The statuses that the simulator sets by itself. Deleted is ground truth only: the wire answers not_found.
const (
	Running  Status = "running"
	Off      Status = "off"
	Deleting Status = "deleting"
	Deleted  Status = "deleted"
)

// Server is a cloud server.
type Server struct {
	ID            int64
	Account, Name string
	IP            string
	Labels        map[string]string
	Status        Status
	// Network is the ID of its private network, or 0.
	Network int64
	// Protected forbids its deletion, and Locked every action.
	Protected, Locked bool
	// Hung makes it ignore ACPI requests, until it is reset.
	Hung bool
	// PrimaryIPs are the IDs of its IPv4 and its IPv6 address.
	PrimaryIPs [2]int64
	// DeletedBy is empty unless a call deleted it.
	DeletedBy Source
}

// PrimaryIP is a public address, which may outlive its server.
type PrimaryIP struct {
	ID                  int64
	Account             string
	Assignee            int64
	AutoDelete, Deleted bool
}

// Metal is a dedicated server.
type Metal struct {
	Number        int64
	Account, Name string
	IPv4, IPv6    string
	// ResetTypes are those that Robot offers for it.
	ResetTypes []string
}

func (s *Server) snapshot() Server {
	copied := *s
	copied.Labels = maps.Clone(s.Labels)
	return copied
}

// AddServer creates a running server with two primary IPs. A zero ID is chosen by the cloud.
func (c *Cloud) AddServer(server Server) Server {
	c.mu.Lock()
	defer c.mu.Unlock()
	server = server.snapshot()
	server.ID, server.Status = cmp.Or(server.ID, c.nextID()), Running
	for i := range server.PrimaryIPs {
		ip := &PrimaryIP{ID: c.nextID(), Account: server.Account, Assignee: server.ID, AutoDelete: true}
		c.primaryIPs[ip.ID], server.PrimaryIPs[i] = ip, ip.ID
	}
	c.changeTargets(func() {
		c.servers[server.ID] = &server
		c.emit(Event{Kind: VMStarted, Server: server.snapshot()})
	})
	return server.snapshot()
}

// AddMetal rents a dedicated server. A zero number is chosen by the cloud, and nil reset types are the usual ones.
func (c *Cloud) AddMetal(metal Metal) Metal {
	c.mu.Lock()
	defer c.mu.Unlock()
	metal.Number = cmp.Or(metal.Number, c.nextID())
	if metal.ResetTypes == nil {
		metal.ResetTypes = []string{"sw", "hw", "man"}
	}
	c.metal[metal.Number] = &metal
	return metal
}

// The methods below read and change ground truth out of band: no scope, fault or call log applies.
// They panic on an ID that the cloud never had.

// Server returns a server, deleted or not.
func (c *Cloud) Server(id int64) Server {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.servers[id].snapshot()
}

// Servers returns every server, deleted ones included, by ID.
func (c *Cloud) Servers() []Server {
	c.mu.Lock()
	defer c.mu.Unlock()
	var servers []Server
	for _, server := range byID(c.servers) {
		servers = append(servers, server.snapshot())
	}
	return servers
}

// Metal returns a dedicated server.
func (c *Cloud) Metal(number int64) Metal {
	c.mu.Lock()
	defer c.mu.Unlock()
	return *c.metal[number]
}

// PrimaryIP returns an address, deleted or not.
func (c *Cloud) PrimaryIP(id int64) PrimaryIP {
	c.mu.Lock()
	defer c.mu.Unlock()
	return *c.primaryIPs[id]
}

// EditServer changes a server's labels, protection and the like. Observers are not called.
func (c *Cloud) EditServer(id int64, edit func(*Server)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit(c.servers[id])
}

// EditMetal changes a dedicated server.
func (c *Cloud) EditMetal(number int64, edit func(*Metal)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit(c.metal[number])
}

// EditPrimaryIP changes an address.
func (c *Cloud) EditPrimaryIP(id int64, edit func(*PrimaryIP)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit(c.primaryIPs[id])
}

// SetStatus forces a server's status. Off powers it off, Running on, and Deleted deletes it.
func (c *Cloud) SetStatus(id int64, status Status) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setStatus(c.servers[id], status)
}

func (c *Cloud) setStatus(server *Server, status Status) {
	if server.Status == status || server.Status == Deleted {
		return
	}
	c.changeTargets(func() {
		server.Status = status
		if kind, notify := map[Status]EventKind{Running: VMStarted, Off: VMStopped, Deleted: VMDestroyed}[status]; notify {
			c.emit(Event{Kind: kind, Server: server.snapshot()})
		}
		if status != Deleted {
			return
		}
		for _, id := range server.PrimaryIPs {
			ip := c.primaryIPs[id]
			ip.Assignee, ip.Deleted = 0, ip.AutoDelete
		}
		for _, balancer := range c.balancers {
			balancer.Targets = slices.DeleteFunc(balancer.Targets, func(t Target) bool { return t.Server == server.ID })
		}
	})
}

func byID[Row any](rows map[int64]*Row) (sorted []*Row) {
	for _, id := range slices.Sorted(maps.Keys(rows)) {
		sorted = append(sorted, rows[id])
	}
	return sorted
}
