package cloudstack

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/google/uuid"
)

// State is a VM's state.
type State string

// The states that the simulator uses. Expunged is ground truth only: no reply ever holds it.
const (
	Starting  State = "Starting"
	Running   State = "Running"
	Stopping  State = "Stopping"
	Stopped   State = "Stopped"
	Destroyed State = "Destroyed"
	Expunging State = "Expunging"
	Errored   State = "Error"
	Unknown   State = "Unknown"
	Expunged  State = "Expunged"
)

// Obstacles are the conditions under which a destroy fails.
type Obstacles struct {
	DeleteProtection   bool
	SnapshotInProgress bool
	HostUnreachable    bool
	// HasBackups fails only the expunge, after the VM was stopped and its disks detached.
	HasBackups bool
}

// VM is a virtual machine. An expunged one has no NICs.
type VM struct {
	ID          string
	Name        string
	DisplayName string
	Owner       Owner
	State       State
	NICs        []NIC
	Obstacles   Obstacles
	OfferingID  string
	// Reboots counts the forced ones too.
	Reboots int
	// DestroyedBy is who sent the destroy that took effect.
	DestroyedBy Source
	row         int
	poweredOn   bool
}

// NIC is a VM's network interface.
type NIC struct {
	ID        string `json:"id"`
	NetworkID string `json:"networkid"`
	IP        string `json:"ipaddress"`
	MAC       string `json:"macaddress"`
	Default   bool   `json:"isdefault"`
	Type      string `json:"type"`
}

// VolumeType tells root disks from data disks.
type VolumeType string

// The two kinds of disk.
const (
	RootDisk VolumeType = "ROOT"
	DataDisk VolumeType = "DATADISK"
)

// Volume is a disk. VMID is empty while it is detached.
type Volume struct {
	ID             string
	Name           string
	Type           VolumeType
	Owner          Owner
	VMID           string
	DeviceID       int
	DiskOfferingID string
	Deleted        bool
}

// Rule is a public load-balancer rule. Members holds VM IDs, those that the API hides included.
type Rule struct {
	ID         string
	Name       string
	Owner      Owner
	NetworkID  string
	PublicIPID string
	Port       int
	Members    []string
	Deleted    bool
}

// VMSpec describes a VM to create.
type VMSpec struct {
	Name        string
	DisplayName string
	Owner       Owner
	// NICs are completed with IDs and addresses; the first is the default. None means one.
	NICs []NIC
	// DiskOfferingID, if set, gives the VM a data disk of its own.
	DiskOfferingID string
}

// AddVM creates a running VM with a root disk.
func (c *Cloud) AddVM(spec VMSpec) VM {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.deploy(spec).snapshot()
}

func (c *Cloud) deploy(spec VMSpec) *VM {
	c.serial++
	id, row := uuid.NewString(), c.serial
	nics := slices.Clone(spec.NICs)
	if len(nics) == 0 {
		nics = []NIC{{}}
	}
	for i := range nics {
		nic := &nics[i]
		nic.ID = cmp.Or(nic.ID, uuid.NewString())
		nic.IP = cmp.Or(nic.IP, fmt.Sprintf("10.%d.%d.%d", i, row/250, row%250+1))
		nic.MAC = cmp.Or(nic.MAC, fmt.Sprintf("02:00:00:%02x:%02x:%02x", i, row/256, row%256))
		nic.Type = cmp.Or(nic.Type, "Isolated")
		nic.Default = i == 0
	}
	vm := c.vms.add(id, VM{
		ID: id, Name: spec.Name, DisplayName: cmp.Or(spec.DisplayName, spec.Name), Owner: spec.Owner, NICs: nics, row: row,
		OfferingID: c.offerings.rows[0].ID,
	})
	c.attachDisk(vm, RootDisk, fmt.Sprintf("ROOT-%d", row), "")
	if spec.DiskOfferingID != "" {
		c.attachDisk(vm, DataDisk, fmt.Sprintf("DATA-%d", row), spec.DiskOfferingID)
	}
	c.setState(vm, Running)
	return vm
}

// AttachDisk gives a VM one more data disk, as a CSI driver does for a PersistentVolume.
func (c *Cloud) AttachDisk(vmID, name, diskOfferingID string) Volume {
	c.mu.Lock()
	defer c.mu.Unlock()
	return *c.attachDisk(c.vms.must(vmID), DataDisk, name, diskOfferingID)
}

func (c *Cloud) attachDisk(vm *VM, kind VolumeType, name, diskOfferingID string) *Volume {
	id := uuid.NewString()
	return c.volumes.add(id, Volume{
		ID: id, Name: name, Type: kind, Owner: vm.Owner, VMID: vm.ID,
		DeviceID: len(c.disksOf(vm)), DiskOfferingID: diskOfferingID,
	})
}

func (c *Cloud) disksOf(vm *VM) []*Volume {
	var disks []*Volume
	for _, volume := range c.volumes.rows {
		if volume.VMID == vm.ID {
			disks = append(disks, volume)
		}
	}
	slices.SortStableFunc(disks, func(a, b *Volume) int { return a.DeviceID - b.DeviceID })
	return disks
}

// AddRule creates a load-balancer rule, filling in the IDs, name and port that it lacks.
func (c *Cloud) AddRule(rule Rule) Rule {
	rule.ID = cmp.Or(rule.ID, uuid.NewString())
	rule.PublicIPID = cmp.Or(rule.PublicIPID, uuid.NewString())
	rule.Name = cmp.Or(rule.Name, "Kubernetes_API_Server")
	rule.Port = cmp.Or(rule.Port, 6443)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rules.add(rule.ID, rule.snapshot())
	return rule
}

func (vm *VM) snapshot() VM {
	copied := *vm
	copied.NICs = slices.Clone(vm.NICs)
	return copied
}

func (vm *VM) in(states ...State) bool { return slices.Contains(states, vm.State) }

func (r *Rule) snapshot() Rule {
	copied := *r
	copied.Members = slices.Clone(r.Members)
	return copied
}
