package steptest

import (
	"slices"
	"time"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// Provider is a kind of infrastructure provider.
type Provider int

const (
	// PauseToRemove is like CloudStack. Its controller puts machines back in the load balancer and destroys every
	// attached disk with the VM. Its cloud works by jobs, and cannot tell whose a VM is.
	PauseToRemove Provider = iota
	// ProviderFirst is like AWS. NICs outlive the VM, and the load balancer drains old connections.
	ProviderFirst
	// PauseToDetach is like Hetzner Cloud. Its controller puts deleting machines back in the load balancer.
	PauseToDetach
	// ProviderDestroys is like a rented server, which only the provider may deprovision.
	ProviderDestroys
	// NoAdapter is a provider that decom does not know.
	NoAdapter
	// These two come with their machine API.
	openShiftProvider
	gardenerProvider
)

const (
	bootTime  = 20 * time.Second
	drainTime = 30 * time.Second
)

// Cloud is the cloud's state and habits.
type Cloud struct {
	// Balancers are the API load balancers that exist, and Configured those that the provider's objects name.
	Balancers, Configured []string
	// DrainLimit, if set, is decom's setting for load balancers that show a detached VM as draining for ever.
	DrainLimit time.Duration
	// NoExpunge keeps a VM that decom destroys listed, with its NICs.
	NoExpunge bool
	// WrongScope makes every list come back empty.
	WrongScope bool
	// NoReboot, if set, is why a restart would do harm.
	NoReboot string
	// NeverJoins keeps each Machine that a MachineSet creates from getting a Node.
	NeverJoins bool
	// Unsupported means that Gardener's controller cannot delete this cloud's VMs.
	Unsupported bool
	provider    Provider
	vms         []*VM
}

// Cure says what a restart does to a VM.
type Cure int

const (
	// AnyRestart boots the VM and cures it.
	AnyRestart Cure = iota
	// HardRestart means that the VM ignores a soft reboot.
	HardRestart
	// NoCure means that the VM boots, and its Node stays unhealthy.
	NoCure
	// NoBoot means that the cloud accepts each restart, and nothing happens.
	NoBoot
)

// VM is a virtual machine.
type VM struct {
	ID    string
	Power teardown.Power
	// Hung stops the whole VM, Sick only keeps its Node from being Ready, and APIServerDown stops only that.
	Hung, Sick, APIServerDown bool
	destroyedByDecom          bool
	Cure                      Cure
	// APIServerStopped means that a helper has stopped the API server, and that the kubelet has not brought it back.
	APIServerStopped bool
	Helper           HelperFate
	// Forgotten makes the native controller let go of the VM without destroying it.
	Forgotten bool
	// Slow keeps the VM from finishing its end.
	Slow bool
	// In are the load balancers that have it.
	In    []string
	Disks []*Disk
	NICs  []*NIC
	// Restarts counts the requests that the cloud accepted, and Boots those that came to a boot.
	Restarts, Boots int

	machine *Machine
	booting bool
	upSince time.Time
	// leaving are the load balancers that a job is taking the VM out of.
	leaving []string
	// fate is the state that follows PowerEnding.
	fate teardown.Power
}

// Disk is a disk that is attached to a VM.
type Disk struct {
	ID string
	// Persistent disks are PersistentVolumes, and the others are the machine's own. Stuck ones never detach.
	Persistent, Stuck bool
	// Outlives keeps a disk of the machine's own when the VM ends.
	Outlives bool
	Gone     bool
	detached bool
}

// NIC is a network interface.
type NIC struct {
	ID string
	// Outlives keeps a NIC of the machine's own when the VM ends. A Users NIC is not the machine's, and always stays.
	Outlives, Users bool
	Gone            bool
}

func (vm *VM) running() bool { return vm.Power == teardown.PowerOn && !vm.Hung && !vm.booting }

// Exists reports whether the VM could still run.
func (vm *VM) Exists() bool { return !vm.Power.Removed() }

func newCloud(config Config) Cloud {
	c := Cloud{provider: config.Provider, Balancers: []string{"lb"}, Configured: []string{"lb"}}
	switch config.API {
	case teardown.ClusterAPI:
	case teardown.OpenShift:
		c.provider = openShiftProvider
	case teardown.Gardener:
		c.provider = gardenerProvider
	}
	return c
}

func (c *Cloud) launch(m *Machine) *VM {
	vm := &VM{ID: "vm-" + m.Name, Power: teardown.PowerOn, machine: m, upSince: time.Now().Add(-time.Hour)}
	vm.NICs = []*NIC{{ID: "nic-" + m.Name, Outlives: c.provider == ProviderFirst}}
	if m.ControlPlane {
		vm.In = c.Balancers
	}
	c.vms = append(c.vms, vm)
	return vm
}

// vm returns the VM that the cloud lists or once listed under this ID, or nil.
func (c *Cloud) vm(id string) *VM {
	for _, vm := range c.vms {
		if vm.ID == id && !c.WrongScope {
			return vm
		}
	}
	return nil
}

func (c *Cloud) traits() cloud.Traits {
	p := c.provider
	return cloud.Traits{
		Group: "infrastructure", Kind: "InfraMachine",
		PauseToRemove:    p == PauseToRemove,
		PauseToDetach:    p == PauseToDetach || p == ProviderDestroys,
		ProviderDestroys: p == ProviderDestroys || p == openShiftProvider,
		ProvesOwnership:  p == ProviderFirst || p == PauseToDetach,
		ProviderDetaches: p == ProviderFirst,
		DrainLimit:       c.DrainLimit,
	}
}

// destroy begins the end of a VM.
func (w *World) destroy(who Actor, vm *VM) {
	w.judgeEnd(vm)
	vm.Power, vm.fate = teardown.PowerEnding, teardown.PowerGone
	if who == decom && w.Cloud.NoExpunge {
		vm.fate = teardown.PowerDestroyed
	}
	w.change(who, "destroys %s", vm.ID)
	for _, disk := range vm.Disks {
		if who != decom && w.Cloud.provider == PauseToRemove && !disk.detached && !disk.Gone {
			w.judgeDiskLoss(vm, disk)
			disk.Gone = true
			w.change(who, "destroys %s with it", disk.ID)
		}
	}
}

// runCloud finishes the cloud's jobs.
func (w *World) runCloud(vm *VM) {
	for _, balancer := range vm.leaving {
		vm.In = without(vm.In, balancer)
		w.change(CloudItself, "drops %s from %s", vm.ID, balancer)
	}
	vm.leaving = nil
	if vm.Power == teardown.PowerEnding && !vm.Slow {
		w.end(vm, vm.fate)
		w.change(CloudItself, "shows %s as %s", vm.ID, string(vm.Power))
	}
}

func (w *World) end(vm *VM, fate teardown.Power) {
	vm.Power = fate
	if w.Cloud.provider != openShiftProvider {
		// On OpenShift a target is an address, which outlives its VM.
		vm.In = nil
	}
	for _, disk := range vm.Disks {
		disk.Gone = disk.Gone || !disk.Persistent && !disk.Outlives
	}
	for _, nic := range vm.NICs {
		nic.Gone = nic.Gone || fate == teardown.PowerGone && !nic.Outlives && !nic.Users
	}
}

func (w *World) restart(vm *VM, way teardown.Restart) {
	vm.Restarts++
	w.change(decom, "restarts %s (%s)", vm.ID, string(way))
	if vm.Cure == NoBoot || vm.Cure == HardRestart && way == teardown.Soft {
		return
	}
	vm.Power, vm.booting = teardown.PowerOn, true
	w.After(bootTime, func() {
		if vm.booting = false; vm.Power != teardown.PowerOn {
			return
		}
		vm.Boots++
		if member := vm.machine.Member; member != nil {
			member.Crashed = false
		}
		vm.Hung, vm.Sick, vm.upSince = false, vm.Cure == NoCure, time.Now()
		w.change(CloudItself, "has booted %s", vm.ID)
	})
}

// register puts a control plane's VM in the load balancers that lack it, as a provider's controller does.
func (w *World) register(who Actor, vm *VM) {
	for _, balancer := range w.Cloud.Balancers {
		if vm.machine.ControlPlane && vm.Power == teardown.PowerOn && !slices.Contains(vm.In, balancer) {
			vm.In = append(slices.Clone(vm.In), balancer)
			vm.machine.reattached++
			w.change(who, "puts %s back in %s", vm.ID, balancer)
		}
	}
}

// runProvider is the controller of a Cluster API InfraMachine.
func (w *World) runProvider(m *Machine) {
	if m.Infra.Gone || m.Infra.PausedByDecom || m.Moving || w.Cluster.Paused {
		return
	}
	vm := m.VM
	switch {
	case !m.Infra.going():
		if !m.deleting() || w.Cloud.provider != ProviderFirst {
			w.register(ProviderController, vm)
		}
	case vm.Power == teardown.PowerEnding:
	case vm.Exists() && !vm.Forgotten && m.Infra.InstanceID == vm.ID:
		w.destroy(ProviderController, vm)
	default:
		m.Infra.Gone = true
		w.change(ProviderController, "lets InfraMachine %s go", m.Name)
	}
}
