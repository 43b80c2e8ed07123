package teardown

import (
	"slices"
	"time"
)

// Resources are what a machine consisted of, and what became of each.
type Resources struct {
	VM         *Resource  `json:"vm,omitempty"`
	Disks      []Resource `json:"disks,omitempty"`
	NICs       []Resource `json:"nics,omitempty"`
	EtcdMember *Resource  `json:"etcdMember,omitempty"`
}

// Resource is a VM, a disk, a NIC or an etcd member.
type Resource struct {
	ID    string `json:"id"`
	State Fate   `json:"state"`
	// RemovedBy is empty if that is not known. Native is anybody but decom, which cannot tell others apart.
	RemovedBy Actor     `json:"removedBy,omitempty"`
	SeenGone  time.Time `json:"seenGone,omitzero"`
	// Root marks the disk from which the VM booted.
	Root bool `json:"root,omitempty"`
	// WithVM marks a disk that the cloud deletes together with its VM. decom has read the VM's state, and not the disk's.
	WithVM bool `json:"withVM,omitempty"`
}

// Fate is what became of a Resource.
type Fate string

// Receipts store these values.
const (
	Gone Fate = "gone"
	// Destroyed is a VM that will not run again, but that the cloud has not expunged.
	Destroyed Fate = "destroyed"
	// Deprovisioned is a dedicated server, which stays rented.
	Deprovisioned Fate = "deprovisioned"
	// Kept is a disk that is meant to outlive the VM.
	Kept Fate = "kept"
	// Remains is what should have gone, and exists or may exist.
	Remains Fate = "left-over"
	// Unverified is what decom has not looked at since it was to go.
	Unverified Fate = "unverified"
)

// vmIn refines the state of a VM that is gone by what the cloud last said.
func (i Instance) vmIn(vm Resource, power Power) Resource {
	switch {
	case vm.State != Gone:
	case i.Rented:
		vm.State = Deprovisioned
	case power == PowerDestroyed:
		vm.State = Destroyed
	}
	return vm
}

// disks returns every disk that the cloud has shown on a VM, the root disk first. own judges one that decom looks for
// by itself.
func (o ObservedState) disks(vm Resource, own func(id string) Resource) (all []Resource) {
	for _, id := range slices.Concat([]string{o.RootDisk}, o.Disks, o.DisksWithVM, o.KeptDisks) {
		disk := Resource{ID: id, State: Kept}
		switch {
		case id == "" || slices.ContainsFunc(all, func(listed Resource) bool { return listed.ID == id }):
			continue
		case slices.Contains(o.Disks, id):
			disk = own(id)
		case slices.Contains(o.DisksWithVM, id) && vm.State == Destroyed:
			disk.State = Remains
		case slices.Contains(o.DisksWithVM, id):
			disk.State, disk.RemovedBy, disk.SeenGone, disk.WithVM = vm.State, vm.RemovedBy, vm.SeenGone, true
		case slices.Contains(o.KeptDisks, id) && vm.RemovedBy != Decom:
			// Some providers destroy every disk that is still attached.
			disk.State = Unverified
		}
		disk.Root = id == o.RootDisk
		all = append(all, disk)
	}
	return all
}
