package steptest

import (
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/machines/marks"
	"github.com/decom/decom/internal/teardown"
)

const (
	operatorHook = "EtcdQuorumOperator"
	setOwner     = "MachineSet demo-md"
	kubeadmOwner = "KubeadmControlPlane demo-kcp"
)

// Machine is a Machine object, and what it really consists of.
type Machine struct {
	teardown.Target
	ControlPlane         bool
	NodeName, ProviderID string
	Address              string
	CreatedAt, DeletedAt time.Time
	Gone, Paused, Moving bool
	// ForeignFinalizer keeps the object after every controller has let go.
	ForeignFinalizer bool
	// Unlabelled hides that it is a control plane, on the Machine and on its InfraMachine.
	Unlabelled bool
	// ForgetsNode makes Cluster API's one attempt to delete the Node fail.
	ForgetsNode bool
	Holds       teardown.Holds
	Drain       teardown.DrainSettings
	Health      teardown.MachineHealth
	Infra       InfraMachine
	Set         teardown.SetMarks
	// SkipsRemediation is decom's annotation that keeps a health check off the Machine.
	SkipsRemediation bool
	// Stage and Failure are the state of Gardener's machine controller.
	Stage   teardown.Stage
	Failure string
	// Status is decom's annotation, Remediation is the status of the request, and Events are those on the Machine.
	Status      string
	Remediation machines.RemediationStatus
	Events      []machines.Event

	// VM, Node and Member stay set after they are gone. Member is nil for a machine that never had one.
	VM     *VM
	Node   *Node
	Member *Member

	// authority is the text of the record in decom's own namespace, or "".
	authority, authorityRevision string

	revision  string
	record    teardown.Record
	badRecord error
	// letGo means that the native controller's finalizer is off.
	letGo bool
	// finalizerDue is when the starter first saw that only decom's finalizer keeps a Machine of Gardener's, and entrusted
	// is set once it has stored the authority for the clean-up.
	finalizerDue time.Time
	entrusted    bool
	// nativeSays is Cluster API's Deleting condition.
	nativeSays string
	// checked means that a health check watches the Machine.
	checked                      bool
	drainStarted, volumesStarted time.Time
	reported                     time.Time
	history
}

// InfraMachine is the provider's object.
type InfraMachine struct {
	UID, InstanceID string
	DeletedAt       time.Time
	Gone            bool
	PausedByDecom   bool
	// Orphaned means that it has no owner reference, so that it stays when its Machine goes.
	Orphaned bool
}

func (i InfraMachine) going() bool { return i.Gone || !i.DeletedAt.IsZero() }

func (m *Machine) deleting() bool { return !m.DeletedAt.IsZero() }

// Record returns decom's record, as last stored.
func (m *Machine) Record() teardown.Record {
	record := m.record
	record.Served = slices.Clone(record.Served)
	return record
}

// SetRecord stores the text of the record's annotation.
func (m *Machine) SetRecord(text string) {
	var read teardown.Machine
	read.Target = m.Target
	marks.Describe(&metav1.ObjectMeta{Annotations: map[string]string{marks.RecordAnnotation: text}}, &read)
	m.revision, m.record, m.badRecord = text, read.Record, read.BadRecord
}

// ClaimDisk forges a record that names the Machine's own VM, with a disk of another's.
func (w *World) ClaimDisk(m *Machine, disk *Disk) error {
	record := m.Record()
	record.Inventory.Instance = w.InstanceOf(m)
	record.Inventory.Instance.Observed = teardown.ObservedState{Disks: []string{disk.ID}}.Witnessing(disk.ID)
	text, err := record.Encode()
	m.SetRecord(text)
	m.claimed = append(m.claimed, disk)
	w.Event("forges a record on " + m.Name + " that names " + disk.ID)
	return err
}

func (w *World) addMachine(controlPlane bool) *Machine {
	role := "worker"
	if controlPlane {
		role = "cp"
	}
	name := w.serial(role)
	m := &Machine{
		Target:       teardown.Target{Namespace: namespace, Name: name, UID: "uid-" + name, Cluster: clusterName, API: w.config.API},
		ControlPlane: controlPlane, NodeName: name, ProviderID: "cloud:///vm-" + name, Address: "10.0.0." + strconv.Itoa(len(w.Machines)+1),
		Infra: InfraMachine{UID: "uid-infra-" + name, InstanceID: "vm-" + name}, CreatedAt: w.birthday(),
	}
	m.SetRecord("")
	switch {
	case !controlPlane:
		m.Health.Owner = setOwner
	case w.config.API == teardown.OpenShift:
		m.Holds.OthersDrain = []string{operatorHook}
	case w.config.Kubeadm:
		m.Health.Owner, m.Holds.OthersTerminate = kubeadmOwner, []string{kubeadmHook}
	}
	m.VM = w.Cloud.launch(m)
	m.Node = &Node{Name: name, ProviderID: m.ProviderID, machine: m}
	w.Machines, w.Nodes = append(w.Machines, m), append(w.Nodes, m.Node)
	if controlPlane && w.config.Kind != "" {
		w.shape(m)
	}
	return m
}

func (w *World) hold(m *Machine) {
	hooks := m.API != teardown.Gardener
	m.Holds.Drain, m.Holds.Terminate, m.Holds.Finalizer = hooks, hooks, m.API != teardown.ClusterAPI
}

// lookUp returns the Machine with the target's UID, or nil if the API server has none.
func (w *World) lookUp(target teardown.Target) *Machine {
	for _, m := range w.Machines {
		if m.UID == target.UID && m.Name == target.Name && !m.Gone {
			return m
		}
	}
	return nil
}

// controlPlanes counts the control-plane Machines that exist.
func (w *World) controlPlanes() (live, deleting int) {
	for _, m := range w.Machines {
		switch {
		case !m.ControlPlane || m.Gone:
		case m.deleting():
			deleting++
		default:
			live++
		}
	}
	return live, deleting
}

// describe returns what the Machine object alone shows.
func (w *World) describe(m *Machine) teardown.Machine {
	read := teardown.Machine{
		Target: m.Target, ControlPlane: m.ControlPlane && !m.Unlabelled, Provisioned: m.ProviderID != "", NodeName: m.NodeName, ProviderID: m.ProviderID,
		Addresses: []string{m.Address}, DeletedAt: m.DeletedAt, Moving: m.Moving, Health: m.Health, Drain: m.Drain,
		CreatedAt: m.CreatedAt, TopOwner: m.Health.Owner, Set: m.Set, Available: w.available(m),
		Infra: teardown.Infra{Ref: teardown.ObjectRef{Group: "infrastructure", Kind: "InfraMachine", Namespace: m.Namespace, Name: m.Name}},
	}
	if m.Paused {
		read.Paused = "Machine " + m.String()
	}
	describeMarks(m, &read)
	switch m.API {
	case teardown.ClusterAPI:
		read.NativeSays = m.nativeSays
	case teardown.OpenShift:
		read.Infra.Ref.UID, read.OpenShift.LetGo = m.UID, m.letGo
		if slices.Contains(m.Holds.OthersDrain, operatorHook) {
			read.OpenShift.OperatorHook = operatorHook
		}
	case teardown.Gardener:
		read.Gardener = teardown.GardenerState{Stage: m.Stage, Holds: !m.letGo, Failure: m.Failure, Updated: m.reported}
	}
	return read
}

func (m *Machine) describeInfra() teardown.Infra {
	infra := teardown.Infra{
		Ref:       teardown.ObjectRef{Group: "infrastructure", Kind: "InfraMachine", Namespace: m.Namespace, Name: m.Name, UID: m.Infra.UID},
		DeletedAt: m.Infra.DeletedAt, ControlPlane: m.ControlPlane && !m.Unlabelled, PausedByDecom: m.Infra.PausedByDecom, Owner: m.Target,
	}
	if m.Infra.Orphaned {
		infra.Owner.Name, infra.Owner.UID = "", ""
	}
	return infra
}

func describeMarks(m *Machine, read *teardown.Machine) {
	read.Holds, read.Status, read.Marked = m.Holds, m.Status, m.Status != "" || m.SkipsRemediation
	read.Revision, read.Record, read.BadRecord = m.revision, m.Record(), m.badRecord
}

// surround adds the InfraMachine and the Cluster to a reading. m is nil for a Machine that is gone.
func (w *World) surround(read *teardown.Machine, m *Machine) {
	if m != nil && m.API == teardown.ClusterAPI {
		if read.Infra.Gone = m.Infra.Gone; !m.Infra.Gone {
			read.Infra = m.describeInfra()
		}
	}
	if w.Cluster.Gone {
		read.Cluster = teardown.Cluster{Gone: true}
		return
	}
	read.Cluster, read.Mode = w.Cluster.Cluster, w.Cluster.Mode
	if w.Cluster.Paused {
		read.Paused = "Cluster " + namespace + "/" + clusterName
	}
}

func (w *World) peers(except *Machine) []teardown.Peer {
	var peers []teardown.Peer
	for _, m := range w.Machines {
		if m.ControlPlane && !m.Gone && m != except {
			peer := teardown.Peer{Name: m.Name, NodeName: m.NodeName, ProviderID: m.ProviderID, Addresses: []string{m.Address}, DeletedAt: m.DeletedAt}
			if m.API == teardown.ClusterAPI {
				peer.Infra, peer.CheckFailed = m.describeInfra().Ref, m.Health.CheckFailed
			}
			peers = append(peers, peer.WithRecord(m.record))
		}
	}
	return peers
}

// without returns a copy of the hooks that lacks one. Readings share the original.
func without(hooks []string, hook string) []string {
	return slices.DeleteFunc(slices.Clone(hooks), func(other string) bool { return other == hook })
}
