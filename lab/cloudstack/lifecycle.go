package cloudstack

import (
	"cmp"
	"encoding/json"
	"time"
)

func (c *Cloud) setState(vm *VM, state State) {
	vm.State = state
	switch {
	case state == Running && !vm.poweredOn:
		vm.poweredOn = true
		c.emit(VMStarted, vm)
	case vm.in(Stopped, Destroyed, Expunging, Expunged, Errored) && vm.poweredOn:
		vm.poweredOn = false
		c.emit(VMStopped, vm)
	}
	if state == Destroyed {
		c.emit(VMDestroyed, vm)
	}
}

// target resolves the VM that a command acts on. Access is checked at submit, state only in the job.
func (c *Cloud) target(req *request) (*VM, *Error) {
	vm, err := c.vms.require(req, "id")
	if err != nil {
		return nil, err
	}
	if vm.State != Expunged && !c.mayTouch(req.caller, vm.Owner) {
		return nil, notPermitted(req.caller, vm.ID)
	}
	return vm, nil
}

func (c *Cloud) powerJob(req *request, change func(*VM) *Error) (json.RawMessage, *Error) {
	vm, err := c.target(req)
	if err != nil {
		return nil, err
	}
	return c.submit(req, vm.ID, vm.ID, func() (json.RawMessage, *Error) {
		if vm.State == Expunged {
			return nil, invalid("Unable to find a virtual machine with id " + vm.ID)
		}
		if err := change(vm); err != nil {
			return nil, err
		}
		return keyed("virtualmachine", c.describeVM(vm)), nil
	}), nil
}

func (c *Cloud) startVM(req *request) (json.RawMessage, *Error) {
	return c.powerJob(req, func(vm *VM) *Error {
		if vm.State == Running {
			return invalid("The virtual machine " + vm.ID + " is already running")
		}
		if vm.State != Stopped {
			return invalid("A virtual machine in state " + string(vm.State) + " cannot be started")
		}
		c.setState(vm, Starting)
		c.waitJobDuration()
		c.setState(vm, Running)
		return nil
	})
}

func (c *Cloud) stopVM(req *request) (json.RawMessage, *Error) {
	return c.powerJob(req, func(vm *VM) *Error { return c.stop(vm, c.settings.JobDuration) })
}

func (c *Cloud) stop(vm *VM, takes time.Duration) *Error {
	if !vm.poweredOn {
		return nil
	}
	if vm.Obstacles.HostUnreachable {
		return internal("Unable to stop the virtual machine: its host is unreachable")
	}
	c.setState(vm, Stopping)
	c.waitUnlocked(takes)
	if vm.State == Stopping {
		c.setState(vm, Stopped)
	}
	return nil
}

func (c *Cloud) rebootVM(req *request) (json.RawMessage, *Error) {
	return c.powerJob(req, func(vm *VM) *Error {
		if vm.State != Running {
			return invalid("The virtual machine " + vm.ID + " is not running, and cannot be rebooted")
		}
		kind, states := VMRebooted, []State{Running}
		if req.flag("forced") {
			kind, states = VMReset, []State{Stopping, Starting}
		}
		for _, state := range states {
			vm.State = state
			c.waitJobDuration()
			if vm.State != state {
				return internal("Failed to reboot the virtual machine " + vm.ID)
			}
		}
		vm.State = Running
		vm.Reboots++
		c.wipeIfVolatile(vm)
		c.emit(kind, vm)
		return nil
	})
}

func (c *Cloud) destroyVM(req *request) (json.RawMessage, *Error) {
	vm, vmErr := c.target(req)
	disks, diskErr := c.volumes.resolveList(req, "volumeids")
	if err := cmp.Or(vmErr, diskErr); err != nil {
		return nil, err
	}
	if vm.State == Expunged && c.settings.RefuseExpungedAtSubmit {
		return nil, expungedVM(vm)
	}
	return c.submit(req, vm.ID, vm.ID, func() (json.RawMessage, *Error) {
		if err := c.destroy(req, vm, disks); err != nil {
			return nil, err
		}
		if vm.State == Expunged {
			// The server has no row left to describe, and sends an empty object under this key.
			return keyed("null", struct{}{}), nil
		}
		return keyed("virtualmachine", c.describeVM(vm)), nil
	}), nil
}

// destroy keeps the server's order, which decides what a failure halfway leaves behind.
func (c *Cloud) destroy(req *request, vm *VM, disks []*Volume) *Error {
	expunge := req.flag("expunge")
	switch {
	case vm.State == Expunged:
		return expungedVM(vm)
	case expunge && (!c.mayExpunge(req.caller) || !c.inRole(req.caller, "expungeVirtualMachine")):
		return internal("Account does not have permission for expunging.")
	case vm.in(Destroyed, Expunging) && expunge:
		return c.expunge(vm)
	case vm.in(Destroyed, Expunging):
		return nil
	case vm.Obstacles.SnapshotInProgress:
		return internal("A snapshot of the root volume is in progress; try again later")
	case vm.Obstacles.DeleteProtection:
		return invalid("Instance " + vm.ID + " has delete protection enabled and cannot be deleted")
	}
	for _, disk := range disks {
		if disk.Type != DataDisk || disk.VMID != vm.ID {
			return invalid("Volume " + disk.ID + " is not a data disk attached to the virtual machine")
		}
	}
	if err := c.stop(vm, c.settings.JobDuration+c.settings.DestroyDuration); err != nil {
		return err
	}
	if vm.State == Expunged {
		return expungedVM(vm)
	}
	for _, disk := range c.disksOf(vm) {
		if disk.Type == DataDisk {
			disk.VMID = ""
		}
	}
	vm.DestroyedBy = req.source
	if vm.State == Errored {
		c.setState(vm, Expunging)
	} else {
		c.setState(vm, Destroyed)
	}
	if expunge {
		if err := c.expunge(vm); err != nil {
			return err
		}
	}
	for _, disk := range disks {
		disk.Deleted = true
	}
	return nil
}

func (c *Cloud) expungeVM(req *request) (json.RawMessage, *Error) {
	vm, err := c.target(req)
	if err != nil {
		return nil, err
	}
	return c.submit(req, vm.ID, vm.ID, func() (json.RawMessage, *Error) {
		switch {
		case vm.State == Expunged:
			return nil, invalid("Unable to find a virtual machine with id " + vm.ID)
		case !vm.in(Destroyed, Expunging, Errored):
			return nil, internal("The virtual machine must be destroyed before it is expunged")
		case !c.mayExpunge(req.caller):
			return nil, internal("Expunging is for admins only, unless allow.user.expunge.recover.vm is set")
		}
		return success(), c.expunge(vm)
	}), nil
}

func (c *Cloud) expunge(vm *VM) *Error {
	c.setState(vm, Expunging)
	if vm.Obstacles.HasBackups {
		return internal("Failed to expunge the virtual machine: it has backups")
	}
	c.release(vm)
	return nil
}

// release frees all that an expunge frees. Data disks are only detached.
func (c *Cloud) release(vm *VM) {
	if vm.State == Expunged {
		return
	}
	c.setState(vm, Expunged)
	for _, disk := range c.disksOf(vm) {
		disk.VMID, disk.Deleted = "", disk.Type == RootDisk
	}
	for _, rule := range c.rules.rows {
		c.detach(rule, vm)
	}
	vm.NICs = nil
	c.emit(VMExpunged, vm)
}

// deleteVolume is synchronous, unlike the other commands that change something.
func (c *Cloud) deleteVolume(req *request) (json.RawMessage, *Error) {
	volume, err := c.volumes.require(req, "id")
	switch {
	case err != nil:
		return nil, err
	case volume.Deleted:
		return nil, invalid("Unable to find volume " + volume.ID)
	case !c.mayTouch(req.caller, volume.Owner):
		return nil, notPermitted(req.caller, volume.ID)
	case volume.VMID != "":
		return nil, invalid("Volume " + volume.ID + " is attached to a virtual machine")
	}
	volume.Deleted = true
	return keyed("success", "true"), nil
}
