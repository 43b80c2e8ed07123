package teardown

import "slices"

// Owner says how the controller of one kind of control plane treats etcd.
type Owner struct {
	// Kind is that of the Cluster's control-plane object.
	Kind string
	// Removes says when the controller takes a deleting Machine's member out, and Hook is the pre-terminate hook under
	// which it does. Where a Machine lacks that hook, decom removes the member if it can reach etcd.
	Removes RemovalTime
	Hook    string
	Etcd    EtcdAccess
}

// RemovalTime is the moment at which an Owner removes a member.
type RemovalTime int

const (
	// Unknown owners are not counted on to remove a member.
	Unknown RemovalTime = iota
	// AsLastHook owners wait for every other hook, and serve one Machine at a time, in order of deletion.
	AsLastHook
	// OnceDrained owners wait for Cluster API's drain, but for no other pre-terminate hook.
	OnceDrained
	// OnDeletion owners wait for nothing once the Machine is deleting.
	OnDeletion
	// OutsideDeletion owners remove the member and the Node before they delete a Machine. The member of a Machine that
	// somebody else deletes goes only after its VM.
	OutsideDeletion
)

// EtcdAccess is the way to a control plane's etcd members.
type EtcdAccess struct {
	// Pods is the label of the Pods in kube-system whose port 2379 leads to their Node's member. Without one there is no way.
	Pods    string
	Metrics MetricsAccess
	// SuffixedNames means that a member is named after its Node, with a dash and eight hexadecimal digits added.
	SuffixedNames bool
}

// MetricsAccess says where a member's Pod offers its metrics, which show the members that it hears from.
type MetricsAccess int

// The places.
const (
	NoMetrics MetricsAccess = iota
	OnClientPort
	OnMetricsPort
)

const (
	preTerminateHook = "pre-terminate.delete.hook.machine.cluster.x-k8s.io"
	// KubeadmCleanupHook is the hook under which KubeadmControlPlane removes a Machine's member.
	KubeadmCleanupHook = preTerminateHook + "/kcp-cleanup"

	kubeadmKind = "KubeadmControlPlane"
	staticPods  = "component=etcd"
)

// owners has a row for each kind whose controller's source has been read.
var owners = []Owner{
	{kubeadmKind, AsLastHook, KubeadmCleanupHook, EtcdAccess{Pods: staticPods, Metrics: OnClientPort}},
	{"RKE2ControlPlane", AsLastHook, preTerminateHook + "/rke2-cleanup", EtcdAccess{Pods: staticPods, Metrics: OnMetricsPort, SuffixedNames: true}},
	{"KThreesControlPlane", OnceDrained, preTerminateHook, EtcdAccess{Pods: "app=etcd-proxy", SuffixedNames: true}},
	{"K0sControlPlane", OnDeletion, KubeadmCleanupHook, EtcdAccess{}},
	{"TalosControlPlane", OutsideDeletion, "", EtcdAccess{}},
}

// Owner returns the row for the cluster's control plane. Under a kind that has none, decom looks for etcd where kubeadm
// has it.
func (c Cluster) Owner() Owner {
	if c.IsKubeadm() {
		return owners[0]
	}
	if i := slices.IndexFunc(owners, func(o Owner) bool { return o.Kind == c.ControlPlaneKind }); i >= 0 {
		return owners[i]
	}
	return Owner{Kind: c.ControlPlaneKind, Etcd: owners[0].Etcd}
}

// IsKubeadm reports whether the control-plane Machines are under a KubeadmControlPlane, or under no object at all.
func (c Cluster) IsKubeadm() bool {
	return c.ControlPlaneKind == "" || c.ControlPlaneKind == kubeadmKind
}

// HasOwnersHook reports whether the Machine has the hook under which its owner removes the etcd member.
func (m Machine) HasOwnersHook() bool {
	return slices.Contains(m.Holds.OthersTerminate, m.Cluster.Owner().Hook)
}

// OwnerWill reports whether the Machine's owner has yet to remove its member, and does so at this moment.
func (m Machine) OwnerWill(remove RemovalTime) bool {
	return m.HasOwnersHook() && m.Cluster.Owner().Removes == remove
}

// MemberMayLeaveBeforeDrain reports whether the Machine's owner does not keep its member until the Node is drained.
func (m Machine) MemberMayLeaveBeforeDrain() bool {
	removes := m.Cluster.Owner().Removes
	return m.ControlPlane && (removes == OnDeletion || removes == OutsideDeletion)
}
