package lab

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/decom/decom/lab/cloudstack"
)

// Network is the kind of a cluster's guest network.
type Network string

// Only an Isolated network has a load-balancer rule.
const (
	Isolated Network = "isolated"
	Routed   Network = "routed"
)

// Provider is the infrastructure provider of a cluster.
type Provider string

// decom has no adapter for Plain. Its VMs live in CloudStack's simulator, and its clusters have no rule.
const (
	CloudStack       Provider = "cloudstack"
	Plain            Provider = "plain"
	AWS              Provider = "aws"
	Hetzner          Provider = "hetzner"
	HetznerBareMetal Provider = "hetzner-bare-metal"
)

func (p Provider) onCloudStack() bool { return p == CloudStack || p == Plain }

// ModeLabel opts a Cluster in to decom.
const ModeLabel = "decom.dev/mode"

// StopAPIServerAnnotation on a Cluster lets decom stop a control plane's API server.
const StopAPIServerAnnotation = "decom.dev/stop-apiserver"

// Mode is a value of ModeLabel. The empty Mode leaves the label off.
type Mode string

// The modes.
const (
	Enforce Mode = "enforce"
	Observe Mode = "observe"
)

// ClusterSpec describes a workload cluster. Its Machines are named NAME-cp-1 and NAME-worker-1 onwards.
type ClusterSpec struct {
	Name string
	// Namespace is created if need be; empty means default.
	Namespace string
	// ControlPlanes is at least 1, unless Hosted. Each costs an etcd and a kube-apiserver; worker machines cost next to nothing.
	ControlPlanes int
	Workers       int
	// Network is Isolated if empty.
	Network Network
	// Provider is CloudStack if empty.
	Provider Provider
	Mode     Mode
	// NetworkBalancer makes an AWS cluster's only load balancer a network one, in place of a classic one and a secondary network one.
	NetworkBalancer bool
	// Project, if set, names a new CloudStack project that owns the VMs and the rule.
	Project string
	// Account lets clusters share a CloudStack account; by default each has its own.
	Account cloudstack.Account
	// NeverUp gives the control planes VMs on which nothing ever starts.
	NeverUp bool
	// Owners puts the control planes under a KubeadmControlPlane, and has a MachineDeployment create and name the worker machines.
	Owners bool
	// NoKCP leaves the control planes stand-alone, in spite of Owners.
	NoKCP bool
	// ExternalEtcd gives the API servers one etcd that runs on no machine.
	ExternalEtcd bool
	// Hosted runs the API server and etcd on no machine, behind a control-plane object that says so. There is no rule.
	Hosted bool
	// Distribution, if set, puts the control planes under another kind than KubeadmControlPlane, which replaces none.
	Distribution Distribution
	// OddMemberNames gives etcd's members names that match no Node and no Machine.
	OddMemberNames bool
	// NodesNamedAfterVMs is for people to read. Otherwise a Node is named after its address, as ip-127-1-0-5.lab.internal.
	NodesNamedAfterVMs bool
	// StopAPIServer sets StopAPIServerAnnotation.
	StopAPIServer bool
	// LocalKubelets has each control plane's kubelet talk only to its own API server, as under kubeadm. While that accepts no
	// connection, the kubelet reports nothing of Pods, learns nothing of them, and refuses port-forwards.
	LocalKubelets bool
	// SilentPowerOff leaves the connections through the cloud's balancer open and silent when their VM is powered off.
	SilentPowerOff bool
}

func (s ClusterSpec) withDefaults() (ClusterSpec, error) {
	s.Namespace = cmp.Or(s.Namespace, "default")
	s.Network = cmp.Or(s.Network, Isolated)
	s.Provider = cmp.Or(s.Provider, CloudStack)
	switch problems := validation.IsDNS1123Label(s.Name); {
	case len(problems) > 0:
		return s, fmt.Errorf("bad name: %s", strings.Join(problems, "; "))
	case s.Hosted && (s.ControlPlanes != 0 || s.ExternalEtcd):
		return s, errors.New("a hosted cluster has only worker machines")
	case s.NeverUp && (s.Owners || s.Hosted || s.ExternalEtcd):
		return s, errors.New("only stand-alone control planes with their own etcd can fail to come up")
	case s.Distribution != "" && s.shape().kind.Empty():
		return s, fmt.Errorf("unknown distribution %q", s.Distribution)
	case s.Distribution != "" && (s.Owners || s.Hosted || s.ExternalEtcd || s.NeverUp):
		return s, errors.New("a distribution has control planes with their own etcd, and no owner that replaces machines")
	case s.Owners && s.OddMemberNames:
		return s, errors.New("a KubeadmControlPlane would remove members with odd names")
	case s.ControlPlanes < 1 && !s.Hosted || s.Workers < 0:
		return s, errors.New("it needs at least 1 control plane, and 0 or more worker machines")
	case s.NeverUp && s.Workers > 0:
		return s, errors.New("no worker machine can join a control plane that never comes up")
	case !slices.Contains([]Network{Isolated, Routed}, s.Network):
		return s, fmt.Errorf("unknown network %q", s.Network)
	case !slices.Contains([]Provider{CloudStack, Plain, AWS, Hetzner, HetznerBareMetal}, s.Provider):
		return s, fmt.Errorf("unknown provider %q", s.Provider)
	case !s.Provider.onCloudStack() && (s.Network != Isolated || s.Project != "" || s.Account.Name != ""):
		return s, errors.New("only CloudStack has a choice of network, project and account")
	}
	return s, nil
}

// Stage is how far a machine's provisioning gets. Each stage also lacks what the one before it lacks.
type Stage int

// The stages.
const (
	// Joined has a Ready Node.
	Joined Stage = iota
	// NoNode has a VM and both IDs.
	NoNode
	// NoProviderID has a VM and spec.instanceID.
	NoProviderID
	// NoInstanceID has a VM that can be found only by its name.
	NoInstanceID
	// NoVM has only its Kubernetes objects.
	NoVM
)

// Join is how far a new control plane gets in joining etcd.
type Join int

// The outcomes of a join.
const (
	// FullJoin ends as a voter with an API server. At any Stage but Joined, the join never begins.
	FullJoin Join = iota
	// VoterWithoutNode is a voter with an API server, at stage NoNode.
	VoterWithoutNode
	// NamelessLearner was added to etcd and never started, at stage NoNode.
	NamelessLearner
	// HeldLearner is a started learner with no API server, until Promote. It has a Node at stage Joined.
	HeldLearner
)

// MachineSpec describes a stand-alone Machine.
type MachineSpec struct {
	Name string
	// VMName names the InfraMachine and the VM; empty means Name.
	VMName       string
	ControlPlane bool
	Stage        Stage
	Join         Join
	// Succeeds is an earlier machine whose Node name and IP this one takes. AddMachine first clears away
	// what is left of its VM, Node and member, as an operator would have to, but not its Machine.
	// Once that Machine is deleting and past its hooks, Cluster API deletes the Node by name.
	Succeeds *Machine
	// DataDisk gives the machine a disk of its own, through spec.diskOffering.
	DataDisk bool
	// The Machine's timeouts, in whole seconds; 0 means never.
	DrainTimeout, VolumeDetachTimeout time.Duration
}

func (s MachineSpec) withDefaults() MachineSpec {
	s.VMName = cmp.Or(s.VMName, s.Name)
	if s.Join == VoterWithoutNode || s.Join == NamelessLearner {
		s.Stage = max(s.Stage, NoNode)
	}
	return s
}

// boots reports whether anything starts on the VM.
func (s MachineSpec) boots() bool { return s.Stage == Joined || s.Join != FullJoin }

func (s ClusterSpec) validateMachine(machine MachineSpec) error {
	switch {
	case machine.boots() && s.NeverUp:
		return errors.New("nothing can join a cluster that never came up")
	case machine.ControlPlane && (s.hasKCP() || s.Hosted):
		return errors.New("this cluster takes no stand-alone control plane")
	case machine.Join != FullJoin && (!machine.ControlPlane || s.ExternalEtcd || machine.Stage == NoVM):
		return errors.New("only a control plane with a VM and its own etcd joins etcd")
	case !s.Provider.onCloudStack() && (machine.DataDisk || machine.Stage > NoNode):
		return errors.New("only CloudStack has data disks, and the stages before a provider ID")
	}
	return nil
}

func (s ClusterSpec) hasKCP() bool { return s.Owners && !s.Hosted && !s.NoKCP }
