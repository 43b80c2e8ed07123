package aws

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// State is the state of an instance, as EC2 spells it.
type State string

// The states of an instance.
const (
	Pending      State = "pending"
	Running      State = "running"
	Stopping     State = "stopping"
	Stopped      State = "stopped"
	ShuttingDown State = "shutting-down"
	Terminated   State = "terminated"
)

// Instance is a VM.
type Instance struct {
	Place
	ID, Name, IP string
	Tags         map[string]string
	State        State
	// Protected is the attribute disableApiTermination.
	Protected bool
	// Unlisted hides it, as happens just after a launch and an hour after termination.
	Unlisted bool
	Reboots  int
	// TerminatedBy is empty unless a call ended it.
	TerminatedBy Source
	// Type and Image are empty unless RunInstances launched it.
	Type, Image string
	// metadata has the options of its metadata service that a call has set, by the name of their parameter.
	metadata map[string]string
}

// ProviderID is how Kubernetes names the instance.
func (i Instance) ProviderID() string { return "aws:///" + i.Zone() + "/" + i.ID }

const rootDevice = "/dev/sda1"

// RootVolume is the ID of the instance's one volume, which is deleted with it.
func (i Instance) RootVolume() string { return "vol-" + strings.TrimPrefix(i.ID, "i-") }

func (i *Instance) snapshot() Instance {
	copied := *i
	copied.Tags, copied.metadata = maps.Clone(i.Tags), maps.Clone(i.metadata)
	return copied
}

func (i *Instance) ending() bool { return i.State == ShuttingDown || i.State == Terminated }

// Interface is an elastic network interface.
type Interface struct {
	Place
	ID string
	// InstanceID is what it is attached to, or "".
	InstanceID          string
	DeleteOnTermination bool
	// Type is "interface" unless set.
	Type                              string
	RequesterManaged, OperatorManaged bool
	Tags                              map[string]string
	SecurityGroups                    []string
	Deleted                           bool
	// primary is set for the interface that an instance was launched with.
	primary bool
}

func (n *Interface) snapshot() Interface {
	copied := *n
	copied.Tags, copied.SecurityGroups = maps.Clone(n.Tags), slices.Clone(n.SecurityGroups)
	return copied
}

// OwnershipTags are what Cluster API's provider puts on a Machine's instance and its interfaces.
func OwnershipTags(cluster, namespace, machine string) map[string]string {
	return map[string]string{
		"sigs.k8s.io/cluster-api-provider-aws/cluster/" + cluster: "owned",
		"kubernetes.io/cluster/" + cluster:                        "owned",
		"MachineName":                                             namespace + "/" + machine,
	}
}

// AddInstance launches an instance, running unless it has a State, with one interface that goes with it.
func (c *Cloud) AddInstance(spec Instance) Instance {
	c.mu.Lock()
	defer c.mu.Unlock()
	instance := c.addInstance(spec, Interface{Tags: spec.Tags})
	c.setState(instance, cmp.Or(spec.State, Running))
	return instance.snapshot()
}

// addInstance returns a pending instance.
func (c *Cloud) addInstance(spec Instance, nic Interface) *Instance {
	instance := spec.snapshot()
	instance.ID, instance.State = c.newID("i-"), Pending
	c.instances = append(c.instances, &instance)
	nic.Place, nic.InstanceID, nic.DeleteOnTermination, nic.primary = spec.Place, instance.ID, true, true
	c.addInterface(nic)
	return &instance
}

// AddInterface creates an interface, attached if it has an InstanceID.
func (c *Cloud) AddInterface(spec Interface) Interface {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.addInterface(spec)
}

func (c *Cloud) addInterface(spec Interface) Interface {
	nic := spec.snapshot()
	nic.ID, nic.Type = c.newID("eni-"), cmp.Or(spec.Type, "interface")
	c.interfaces = append(c.interfaces, &nic)
	return nic.snapshot()
}

func (c *Cloud) instance(id string) *Instance {
	return must(find(c.instances, func(i *Instance) bool { return i.ID == id }), id)
}

func (c *Cloud) listedInstance(place Place, id string) (*Instance, *Error) {
	if instance := find(c.instances, func(i *Instance) bool { return i.ID == id && i.Place == place && !i.Unlisted }); instance != nil {
		return instance, nil
	}
	return nil, refuse("InvalidInstanceID.NotFound", "The instance ID '%s' does not exist", id)
}

func (c *Cloud) setState(instance *Instance, state State) {
	if instance.State == state {
		return
	}
	if state == Terminated {
		c.setState(instance, ShuttingDown)
		c.release(instance)
	}
	instance.State = state
	kinds := map[State]EventKind{Running: VMStarted, Stopped: VMStopped, ShuttingDown: VMDestroyed, Terminated: VMTerminated}
	if kind, notify := kinds[state]; notify {
		c.emit(Event{Kind: kind, Instance: instance.snapshot()})
	}
}

// release erases every link to a terminated instance. A target that is only an address has no such link, and stays.
func (c *Cloud) release(instance *Instance) {
	for _, nic := range c.interfaces {
		if nic.InstanceID == instance.ID {
			nic.InstanceID, nic.Deleted = "", nic.DeleteOnTermination
		}
	}
	for _, pool := range c.pools {
		if !pool.byAddress() {
			c.deregisterEverywhere(pool, instance.ID)
		}
	}
}

func (c *Cloud) terminate(instance *Instance, by Source) *Error {
	switch {
	case instance.ending():
	case instance.Protected:
		return refuse("OperationNotPermitted",
			"The instance '%s' may not be terminated. Modify its 'disableApiTermination' instance attribute and try again.", instance.ID)
	default:
		instance.TerminatedBy = by
		c.setState(instance, ShuttingDown)
		c.after(c.settings.TerminationTime, func() { c.setState(instance, Terminated) })
	}
	return nil
}

func (c *Cloud) reboot(instance *Instance) *Error {
	switch {
	case instance.ending():
	case instance.State != Running:
		return refuse("IncorrectState", "Cannot reboot instance %s that is currently in %s state.", instance.ID, instance.State)
	default:
		instance.Reboots++
		c.emit(Event{Kind: VMRebooted, Instance: instance.snapshot()})
	}
	return nil
}

func (c *Cloud) start(instance *Instance) *Error {
	if instance.ending() || instance.State == Stopping {
		return refuse("IncorrectInstanceState", "The instance '%s' is not in a state from which it can be started.", instance.ID)
	}
	c.setState(instance, Running)
	return nil
}
