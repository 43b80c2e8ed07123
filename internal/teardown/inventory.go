package teardown

import (
	"encoding/json"
	"time"
)

// Inventory is what a run must still know when the objects that it came from are gone.
// It holds references, never credentials.
type Inventory struct {
	ClusterUID   string    `json:"clusterUID,omitempty"`
	ControlPlane bool      `json:"controlPlane,omitempty"`
	Infra        ObjectRef `json:"infra,omitzero"`
	NodeName     string    `json:"nodeName,omitempty"`
	ProviderID   string    `json:"providerID,omitempty"`
	// Addresses and Cause are what the Machine showed when the run began. They are only passed on.
	Addresses []string `json:"addresses,omitempty"`
	Cause     RunCause `json:"cause,omitzero"`
	// CustomSteps are fixed by a removal's first step.
	CustomSteps CustomSteps `json:"customSteps,omitempty"`
	// NodeUID decides nothing, since a Node that registers again is still the machine's. Stored records have it.
	NodeUID  string   `json:"nodeUID,omitempty"`
	Instance Instance `json:"instance,omitzero"`
	// DetachedAt is when the machine was first seen outside a load balancer that finishes old connections unseen.
	DetachedAt time.Time `json:"detachedAt,omitzero"`
	// DrainReleased is set when the run has released its pre-drain hook, and PastNoReturn when it has released its last
	// hold on a deleting Machine. A hook that is missing before that was taken off by somebody else.
	DrainReleased bool `json:"drainReleased,omitempty"`
	PastNoReturn  bool `json:"pastNoReturn,omitempty"`
	// ControllerDone is when the starter saw that Gardener's machine controller had let go of the Machine, and took its
	// VM for gone. That tells a deletion from a move once the Machine is gone, so it counts only in an Authority.
	ControllerDone time.Time `json:"controllerDone,omitzero"`
	// Undrained is set if the drain was skipped while Pods may have run, because the InfraMachine was deleted.
	Undrained bool `json:"undrained,omitempty"`
	// OrderLost is set once the run has said that its holds no longer enforce the order of its steps.
	OrderLost bool `json:"orderLost,omitempty"`
	// APIServerStop is how far the run has come in stopping the machine's API server.
	APIServerStop APIServerStop `json:"apiServerStop,omitzero"`
	// EtcdCluster and EtcdMember are IDs in hexadecimal, since JSON numbers lose digits.
	EtcdCluster string `json:"etcdCluster,omitempty"`
	EtcdMember  string `json:"etcdMember,omitempty"`
}

// OfWorkerMachine reports whether the machine is known to be no control plane. It is false until a step has read it.
func (i Inventory) OfWorkerMachine() bool { return i.ClusterUID != "" && !i.ControlPlane }

// ObjectRef names a Kubernetes object.
type ObjectRef struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	UID       string `json:"uid,omitempty"`
}

func (r ObjectRef) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// SameName reports whether both name the same object, or its successor under that name.
func (r ObjectRef) SameName(other ObjectRef) bool {
	r.UID = other.UID
	return r == other
}

// Instance is a machine as its cloud knows it.
type Instance struct {
	// ID is empty when decom cannot act in the cloud; NoID then says why.
	ID    string `json:"id,omitempty"`
	NoID  string `json:"noID,omitempty"`
	Scope Scope  `json:"scope,omitzero"`
	// Balancers are the API load balancers that the instance may be in. If there are none, NoBalancer says why.
	Balancers  []Balancer `json:"balancers,omitempty"`
	NoBalancer string     `json:"noBalancer,omitempty"`
	// OwnDisk describes the data disk that was made with the VM, if any.
	OwnDisk DiskKind `json:"ownDisk,omitzero"`
	// Neighbours are other VMs of the cluster. A list that shows one of them has the right scope.
	Neighbours []string `json:"neighbours,omitempty"`
	// Rented marks a dedicated server, which outlasts its machine.
	Rented bool `json:"rented,omitempty"`
	// LeavesNamed means that the provider leaves the NICs and the boot volume that have the Machine's name.
	LeavesNamed bool `json:"leavesNamed,omitempty"`
	// Detail is what else the adapter needs once the provider's objects are gone, in a format of its own.
	Detail json.RawMessage `json:"detail,omitempty"`
	// Observed is what the cloud showed when the VM was last listed.
	Observed ObservedState `json:"sighting,omitzero"`
}

// Scope says where an instance lives, and where the credentials for it are.
type Scope struct {
	Credentials ObjectRef `json:"credentials"`
	Project     string    `json:"project,omitempty"`
}

// Balancer is one pool of API servers.
type Balancer struct {
	ID string `json:"id"`
}

// DiskKind identifies a kind of disk by ID or by name.
type DiskKind struct {
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
}

// ObservedState is what belongs to a VM that the cloud has shown.
type ObservedState struct {
	// Endpoint is the address of the cloud that showed the VM. It is empty for a VM that was never seen.
	Endpoint string `json:"endpoint,omitempty"`
	// Owner is the account or project that the VM belonged to.
	Owner string   `json:"owner,omitempty"`
	NICs  []string `json:"nics,omitempty"`
	// Disks go with the VM. KeptDisks were attached too, but may be somebody's data.
	Disks     []string `json:"disks,omitempty"`
	KeptDisks []string `json:"keptDisks,omitempty"`
	// RootDisk is the one from which the VM boots. DisksWithVM are those that the cloud itself deletes with the VM, which
	// the root disk usually is. Both are only reported.
	RootDisk    string   `json:"rootDisk,omitempty"`
	DisksWithVM []string `json:"disksWithVM,omitempty"`
	// Witnessed are the NICs and disks that this run has itself seen on the VM. They are kept in its Authority
	// and never on the Machine, where anybody who may edit that could add to them.
	Witnessed []string `json:"witnessed,omitempty"`
	// Detail is what else the adapter saw, in a format of its own.
	Detail json.RawMessage `json:"detail,omitempty"`
}

// Power is what a cloud says of a VM.
type Power string

// These are the power states, from running to gone.
const (
	PowerOn  Power = "on"
	PowerOff Power = "off"
	// PowerUnknown is a VM that exists, in a state that says neither on nor off.
	PowerUnknown Power = "unknown"
	// PowerEnding is a VM that the cloud is destroying.
	PowerEnding Power = "ending"
	// PowerUnlisted is a VM missing from a list that may be of the wrong account or project, so it proves nothing.
	PowerUnlisted Power = "unlisted"
	// PowerDestroyed is a VM that will not run again, but still holds its NICs and addresses.
	PowerDestroyed Power = "destroyed"
	// PowerAbsent is a VM missing from a proven scope: destroyed or gone, and the cloud does not say which.
	PowerAbsent Power = "absent"
	PowerGone   Power = "gone"
)

// Removed reports whether the cloud shows that the VM will not run again.
func (p Power) Removed() bool { return p == PowerDestroyed || p == PowerAbsent || p == PowerGone }

// Down reports whether the cloud shows that the VM is not running. That waives guards, so mere absence is not
// enough: a VM that was given to another account looks the same.
func (p Power) Down() bool { return p == PowerOff || p == PowerDestroyed || p == PowerGone }
