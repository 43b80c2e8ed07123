package teardown

import (
	"slices"
	"time"
)

// Mode is the value of the opt-in label.
type Mode string

// Any other value of the label is a mistake, for which no hold is placed or removed.
const (
	ModeOff     Mode = ""
	ModeEnforce Mode = "enforce"
	ModeObserve Mode = "observe"
)

// Machine is one reading of a Machine and its surroundings, in terms that no machine API owns.
type Machine struct {
	Target Target
	// Gone means that no Machine has the target's UID. An adapter then sets only Target, Cluster, Peers and Paused.
	Gone bool
	// Revision changes whenever the record does. A write that is based on an older revision is refused.
	Revision string
	Labels   map[string]string
	Mode     Mode

	ControlPlane bool
	// Pooled machines belong to a cloud's scaling group, which ends them regardless of holds.
	Pooled        bool
	Provisioned   bool
	NodeName      string
	ProviderID    string
	FailureDomain string
	Addresses     []string

	// TopOwner is the owner that people edit: a MachineSet's MachineDeployment, or else the Machine's own.
	TopOwner string
	// Controller is the Machine's own owner, and Reason is what its annotations say of why it goes.
	Controller ObjectRef
	Reason     string
	// Available is Cluster API's word that the machine can take work, and Outdated that its owner's template has changed.
	Available, Outdated bool

	CreatedAt time.Time
	DeletedAt time.Time
	// Moving means that the Machine is being handed to another management cluster: its VM lives on.
	Moving bool
	// Paused names the object on which somebody else has set a pause.
	Paused string

	Holds Holds
	// Marked means that a run's annotations are on the Machine.
	Marked bool
	// Status is the state that a run shows on the Machine.
	Status string
	Record Record
	// BadRecord is set when the record could not be read.
	BadRecord error

	Set SetMarks
	// Assignment is read only by a planned run, and is empty once its request is withdrawn.
	Assignment Assignment
	// NativeSays is Cluster API's own account of the deletion.
	NativeSays string
	// OpenShift and Gardener are set for the machine API of that name.
	OpenShift OpenShiftState
	Gardener  GardenerState

	Health  MachineHealth
	Drain   DrainSettings
	Infra   Infra
	Cluster Cluster
	// Unreadable names the CRDs of the providers' objects that decom may not read. For such an InfraMachine, Infra is
	// InfraByStatus, which is what the Machine's own status says of it.
	Unreadable    []string
	InfraByStatus Infra
	// Peers are the cluster's other control-plane Machines.
	Peers []Peer
}

// Holds are the hooks that keep the native controller from going on with a deletion.
type Holds struct {
	// Drain and Terminate are decom's pre-drain and pre-terminate hooks.
	Drain, Terminate bool
	// Outdated means that a hook of decom's has the name or the text of an earlier release, which a hold replaces.
	Outdated bool
	// Finalizer is decom's finalizer. It keeps the Machine object, and not the VM.
	Finalizer bool
	// OthersDrain and OthersTerminate name the hooks of all other parties.
	OthersDrain, OthersTerminate []string
	// Draining means that Cluster API has got past the pre-drain hooks, and Drained that the native controller has
	// nothing left to do before termination.
	Draining, Drained bool
}

// DrainSettings are the Machine's own limits on its drain. A zero timeout never passes.
type DrainSettings struct {
	SkipPods, SkipVolumes       bool
	PodsTimeout, VolumesTimeout time.Duration
}

// Infra is the provider's object for a Machine.
type Infra struct {
	Ref ObjectRef
	// Gone is set only on a NotFound.
	Gone          bool
	DeletedAt     time.Time
	ControlPlane  bool
	PausedByDecom bool
	// Owner is the Machine that the object's owner reference names, which may be gone. Without such a reference it has
	// only the namespace and the cluster.
	Owner Target
}

// Cluster is what a removal must know of the cluster around it.
type Cluster struct {
	UID    string
	Labels map[string]string
	Infra  ObjectRef
	Gone   bool
	Paused bool
	// Deleting is also set when only the Cluster's control-plane object is being deleted.
	Deleting bool
	// NeverInitialised means that the cluster has had no working API server yet.
	NeverInitialised bool
	// ControlPlaneKind is the kind of the Cluster's control-plane object, if it has one.
	ControlPlaneKind string
	// Hosted control planes have no Nodes, and most have no Machines either.
	Hosted       bool
	ExternalEtcd bool
	// StopAPIServer is the value of StopAPIServerAnnotation.
	StopAPIServer string
}

// Peer is a control-plane Machine.
type Peer struct {
	Name       string
	NodeName   string
	ProviderID string
	Addresses  []string
	DeletedAt  time.Time
	// Infra is its InfraMachine, where the machine API has them.
	Infra ObjectRef
	// LosingVM means that its provider is free to destroy its VM, so that its member will die without leaving etcd.
	LosingVM bool
	// Served means that a run has seen its deletion through, so that only the object remains.
	Served bool
	// Paused means that an operator has paused its run, which then lets later deletions pass.
	Paused bool
	// CheckFailed means that a health check has found it unhealthy.
	CheckFailed bool
	// RebootingUntil is when the timeout ends of a reboot that has been sent, and has brought no new boot yet.
	RebootingUntil time.Time
}

// WithRecord adds what the peer's record tells the runs of other Machines.
func (p Peer) WithRecord(record Record) Peer {
	if p.Deleting() {
		p.Served, p.Paused = slices.Contains(record.Served, Deletion), record.Paused
	} else if state := record.Remediation; state.Tries > 0 && !state.Booted && state.Way != Start {
		p.RebootingUntil = state.Sent.Add(state.Timeout)
	}
	return p
}

// Deleting reports whether the Machine has been asked to go.
func (m Machine) Deleting() bool { return !m.DeletedAt.IsZero() }

// Held reports whether any hook or finalizer of decom's is on the Machine.
func (m Machine) Held() bool { return m.Holds.Drain || m.Holds.Terminate || m.Holds.Finalizer }

// Escaped reports whether the provider may destroy the VM without waiting for decom.
func (m Machine) Escaped() bool {
	return m.Gone || !m.Infra.PausedByDecom && (m.Infra.Going() || !m.Holds.Terminate)
}

// AsPeer describes the Machine as its peers see it.
func (m Machine) AsPeer() Peer {
	return Peer{Name: m.Target.Name, NodeName: m.NodeName, ProviderID: m.ProviderID, Addresses: m.Addresses, DeletedAt: m.DeletedAt}
}

// Going reports whether the object is deleting or gone.
func (i Infra) Going() bool { return i.Gone || !i.DeletedAt.IsZero() }

// Spared reports whether the InfraMachine stays although its Machine is gone, as after a deletion that orphans dependants.
func (m Machine) Spared() bool { return m.Gone && !m.Infra.Going() && m.Infra.Owner.UID == "" }

// Deleting reports whether the peer has been asked to go.
func (p Peer) Deleting() bool { return !p.DeletedAt.IsZero() }

// Role returns control-plane or worker.
func (m Machine) Role() string {
	if m.ControlPlane {
		return "control-plane"
	}
	return "worker"
}
