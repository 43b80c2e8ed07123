package stackit

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
)

// Status is the status of a server.
type Status string

// The statuses that the simulator sets by itself.
const (
	Active   Status = "ACTIVE"
	Inactive Status = "INACTIVE"
	Deleting Status = "DELETING"
	Deleted  Status = "DELETED"
)

// Resource has the fields that all resources of a project share. Left empty, ID and Region are chosen by the cloud.
type Resource struct {
	ID, Project, Region, Name string
	// DeletedAt is zero while the resource exists. DeletedBy is empty unless a call asked for its deletion.
	DeletedAt time.Time
	DeletedBy Source
}

// Exists reports whether the resource is still there.
func (r Resource) Exists() bool { return r.DeletedAt.IsZero() }

func (r *Resource) complete() {
	r.ID, r.Region = cmp.Or(r.ID, uuid.NewString()), cmp.Or(r.Region, Region)
}

func (r *Resource) remove(by Source) {
	if r.Exists() {
		r.DeletedAt, r.DeletedBy = time.Now(), by
	}
}

// Network is a private network.
type Network struct{ Resource }

// Server is a virtual machine.
type Server struct {
	Resource
	Labels, Metadata map[string]string
	UserData         string
	Status           Status
	// Reboots has the action, soft or hard, of each reboot so far.
	Reboots []string
}

// NIC is a network interface, which OpenStack calls a port.
type NIC struct {
	Resource
	Network string
	// Device is the server that uses it, if any.
	Device string
	// Type is server unless it is set.
	Type string
	// GoesWithServer is set for a NIC that the cloud made for a server. Any other outlives its server.
	GoesWithServer bool
}

// Volume is a disk.
type Volume struct {
	Resource
	// Server is the one that it is attached to, if any.
	Server                    string
	Boot, DeleteOnTermination bool
}

func (s *Server) snapshot() Server {
	copied := *s
	copied.Labels, copied.Metadata, copied.Reboots = maps.Clone(s.Labels), maps.Clone(s.Metadata), slices.Clone(s.Reboots)
	return copied
}

// The methods below read and change ground truth out of band: no scope, fault or call log applies.
// They panic on an ID that the cloud never had.

// AddNetwork creates a network.
func (c *Cloud) AddNetwork(network Network) Network {
	c.mu.Lock()
	defer c.mu.Unlock()
	network.complete()
	c.networks = append(c.networks, network)
	return network
}

// AddServer creates a running server, with no NIC and no volume.
func (c *Cloud) AddServer(server Server) Server {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.addServer(server).snapshot()
}

func (c *Cloud) addServer(server Server) *Server {
	server = server.snapshot()
	server.complete()
	server.Status = Active
	c.servers = append(c.servers, &server)
	c.emit(VMStarted, &server)
	return &server
}

// AddNIC creates a NIC.
func (c *Cloud) AddNIC(nic NIC) NIC {
	c.mu.Lock()
	defer c.mu.Unlock()
	return *c.addNIC(nic)
}

func (c *Cloud) addNIC(nic NIC) *NIC {
	nic.complete()
	nic.Type = cmp.Or(nic.Type, "server")
	c.nics = append(c.nics, &nic)
	return &nic
}

// AddVolume creates a volume.
func (c *Cloud) AddVolume(volume Volume) Volume {
	c.mu.Lock()
	defer c.mu.Unlock()
	volume.complete()
	c.volumes = append(c.volumes, &volume)
	return volume
}

// Server returns a server, deleted or not.
func (c *Cloud) Server(id string) Server {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.server(id).snapshot()
}

// NIC returns a NIC, deleted or not.
func (c *Cloud) NIC(id string) NIC {
	c.mu.Lock()
	defer c.mu.Unlock()
	return *c.nic(id)
}

// Volume returns a volume, deleted or not.
func (c *Cloud) Volume(id string) Volume {
	c.mu.Lock()
	defer c.mu.Unlock()
	return *c.volume(id)
}

// Servers returns every server, deleted ones included, oldest first.
func (c *Cloud) Servers() (servers []Server) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, server := range c.servers {
		servers = append(servers, server.snapshot())
	}
	return servers
}

// NICs returns every NIC, deleted ones included, oldest first.
func (c *Cloud) NICs() (nics []NIC) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, nic := range c.nics {
		nics = append(nics, *nic)
	}
	return nics
}

// EditServer changes a server's labels, metadata, status and the like. Observers are not called.
func (c *Cloud) EditServer(id string, edit func(*Server)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit(c.server(id))
}

// EditNIC changes a NIC.
func (c *Cloud) EditNIC(id string, edit func(*NIC)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit(c.nic(id))
}

// EndServer deletes a server at once, and leaves what outlives a server.
func (c *Cloud) EndServer(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endServer(c.server(id))
}

func (c *Cloud) endServer(server *Server) {
	if !server.Exists() {
		return
	}
	server.Status = Deleted
	server.remove(server.DeletedBy)
	for _, nic := range c.nics {
		if nic.Device == server.ID {
			nic.Device = ""
			if nic.GoesWithServer {
				nic.remove("")
			}
		}
	}
	for _, volume := range c.volumes {
		if volume.Server == server.ID {
			volume.Server = ""
			if volume.DeleteOnTermination {
				volume.remove("")
			}
		}
	}
	c.emit(VMDestroyed, server)
}

func (c *Cloud) server(id string) *Server {
	return find(c.servers, func(s *Server) bool { return s.ID == id })
}

func (c *Cloud) nic(id string) *NIC {
	return find(c.nics, func(n *NIC) bool { return n.ID == id })
}

func (c *Cloud) volume(id string) *Volume {
	return find(c.volumes, func(v *Volume) bool { return v.ID == id })
}

// find returns nil if no row matches.
func find[Row any](rows []*Row, matches func(*Row) bool) *Row {
	if i := slices.IndexFunc(rows, matches); i >= 0 {
		return rows[i]
	}
	return nil
}
