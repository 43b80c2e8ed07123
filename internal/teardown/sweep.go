package teardown

import (
	"cmp"
	"fmt"
	"slices"
)

// The sweep's activities.
const (
	ListClusters = "list-clusters"
	SweepMembers = "sweep-members"
)

// ClusterSelection is the input of ListClusters. The zero value selects every opted-in Cluster.
type ClusterSelection struct {
	// Unsettled selects only those in which one look finds something for a sweep to look into.
	Unsettled bool `json:"unsettled,omitempty"`
}

// ClusterRef names the Cluster of a sweep.
type ClusterRef struct {
	Namespace string     `json:"namespace"`
	Name      string     `json:"name"`
	UID       string     `json:"uid"`
	API       MachineAPI `json:"api,omitempty"`
	// Installation, if set, is the one whose workers may sweep.
	Installation Installation `json:"installation,omitzero"`
}

// Target returns a Target that names only the cluster, for functions that take a Target but need no Machine.
func (c ClusterRef) Target() Target {
	return Target{Namespace: c.Namespace, Cluster: c.Name, API: c.API}
}

func (c ClusterRef) String() string { return c.Namespace + "/" + c.Name }

// SweepID is the same for every sweep of a Cluster, so that one member goes at a time.
func (c ClusterRef) SweepID() string { return "sweep:" + c.Namespace + ":" + c.Name + ":" + c.UID }

// ControlPlane is one reading of a Cluster and its control-plane Machines.
type ControlPlane struct {
	Cluster  Cluster
	Mode     Mode
	Paused   string
	Moving   bool
	Machines []Peer
	Operator EtcdOperator
}

// NoSweep says why the cluster's members are to be left alone, or returns "".
func (c ControlPlane) NoSweep() string {
	switch {
	case c.Cluster.Gone:
		return "the Cluster is gone"
	case c.Mode != ModeEnforce:
		return "the Cluster has not opted in"
	case c.Paused != "":
		return c.Paused + " is paused"
	case c.Moving:
		return "the Cluster is being moved to another management cluster"
	case c.Operator.Idle(Membership{}) != "":
		return c.Operator.Idle(Membership{})
	}
	return cmp.Or(Machine{Cluster: c.Cluster, Peers: c.Machines}.NoEtcdInCluster(), c.LeftToOwner(nil))
}

// LeftToOwner says why dead members are left to the control plane's controller, or returns "". reached is as for
// EtcdLeftToOwner.
func (c ControlPlane) LeftToOwner(reached error) string {
	owner, why := c.Cluster.Owner(), c.Cluster.EtcdLeftToOwner(reached)
	if why == "" && owner.Etcd.Metrics == NoMetrics {
		why = "decom cannot read the metrics that would prove a member dead"
	}
	if why == "" {
		return ""
	}
	return "left to the " + owner.Kind + ": " + why
}

// Verdict is what a sweep makes of a member.
type Verdict string

// Only a Dead member is removed. Its verdict then becomes Removed, or Failed if the removal fails.
const (
	HasNode      Verdict = "has-node"
	Misnamed     Verdict = "misnamed"
	HasMachine   Verdict = "has-machine"
	MayBeJoining Verdict = "may-be-joining"
	StillLeaving Verdict = "still-leaving"
	Unbacked     Verdict = "unbacked"
	StrayLearner Verdict = "stray-learner"
	Unproven     Verdict = "unproven"
	NoQuorum     Verdict = "no-quorum"
	Dead         Verdict = "dead"
	Removed      Verdict = "removed"
	Failed       Verdict = "failed"
)

// Finding is a verdict with its reason. It names the member by ID only.
type Finding struct {
	Member  string  `json:"member"`
	Verdict Verdict `json:"verdict"`
	Why     string  `json:"why"`
}

// NeedsPerson reports whether the finding is worth a Warning event.
func (f Finding) NeedsPerson() bool {
	return slices.Contains([]Verdict{Misnamed, Unbacked, StrayLearner, Unproven, NoQuorum, Failed}, f.Verdict)
}

// SweepReport is the result of a sweep.
type SweepReport struct {
	// Skipped is why the sweep left the cluster alone, and Fault is why it could not read the cluster.
	Skipped string `json:"skipped,omitempty"`
	Fault   string `json:"fault,omitempty"`
	// Findings cover every member that has no Node of its name.
	Findings []Finding `json:"findings,omitempty"`
}

// Evidence is what a sweep knows of a cluster at one moment.
type Evidence struct {
	Membership Membership
	// Nodes have NodeName and Addresses set, from an uncached read.
	Nodes    []Peer
	Machines []Peer
	// Connected are the members with which some healthy voter has a peer connection.
	// It means nothing unless ConnectionsKnown is set.
	Connected        []string
	ConnectionsKnown bool
}

// Judge decides whether a member is dead. A member with no Node has no port-forward, so its silence proves
// nothing; only the survivors' connections do.
func Judge(member Member, e Evidence) Finding {
	find := func(verdict Verdict, why string) Finding {
		return Finding{Member: member.ID, Verdict: verdict, Why: why}
	}
	if member.Operated {
		return find(judgeOperated(member, e))
	}
	claims := func(p Peer) bool { return p.Claims(member) || member.Name != "" && member.Name == p.Name }
	live := slices.DeleteFunc(slices.Clone(e.Machines), Peer.Deleting)
	// A Machine whose addresses are known would have claimed its member by now.
	unplaced := func(p Peer) bool { return p.NodeName == "" && len(p.Addresses) == 0 }
	alive := member.Health != Unreachable || slices.Contains(e.Connected, member.ID)
	switch {
	case slices.ContainsFunc(e.Nodes, func(node Peer) bool {
		return node.Claims(member) && (member.Name == "" || node.NodeName == member.NodeName())
	}):
		return find(HasNode, "it has a Node")
	case slices.ContainsFunc(e.Nodes, func(node Peer) bool { return node.Claims(member) }):
		return find(Misnamed, "its name matches no Node or Machine, but a Node has its address, so it is kept")
	case slices.ContainsFunc(live, claims):
		return find(HasMachine, "it has no Node, but its Machine is alive")
	case (member.Name == "" || member.Learner) && slices.ContainsFunc(live, unplaced):
		return find(MayBeJoining, "it may belong to a Machine that is still provisioning")
	case alive && slices.ContainsFunc(e.Machines, claims):
		return find(StillLeaving, "it is alive, and its Machine's deletion will take it out")
	case alive:
		return find(Unbacked, "it is alive but matches no Node or Machine, so it is kept")
	case !e.ConnectionsKnown:
		return find(Unproven, "it has no Node or Machine, but the other members' metrics cannot be read, so it is kept")
	}
	return find(judgeDead(member, e, "no other member hears from it"))
}

// judgeOperated judges a member under an etcd operator. Such a member is dialled at its own address, as the healthy
// ones are, so a failed probe is evidence. The other members' connections, which not every etcd shows, can then only
// show that it is alive.
func judgeOperated(member Member, e Evidence) (Verdict, string) {
	claims := func(p Peer) bool { return p.Claims(member) }
	leaving := slices.ContainsFunc(e.Machines, claims)
	alive := member.Health == Healthy || slices.Contains(e.Connected, member.ID)
	switch {
	case slices.ContainsFunc(e.Nodes, claims):
		return HasNode, "it has a Node"
	case slices.ContainsFunc(e.Machines, func(p Peer) bool { return !p.Deleting() && claims(p) }):
		return HasMachine, "it has no Node, but its Machine is alive"
	case member.Learner && leaving:
		return StillLeaving, "it is a learner, which the etcd operator removes with its Machine"
	case member.Learner:
		return StrayLearner, "it is a learner with no Node or Machine, and keeps others from joining; remove it with etcdctl"
	case member.Name == "" && !leaving:
		return Unproven, "it has never started and matches no Machine, so it is kept; remove it with etcdctl if nobody is adding it"
	case alive && leaving:
		return Unbacked, "it is alive although its Node is gone and its Machine is deleting, so it is left to the etcd operator"
	case alive:
		return Unbacked, "it is alive but matches no Node or Machine, so it is kept"
	}
	return judgeDead(member, e, "it fails its health check")
}

func judgeDead(member Member, e Evidence, proof string) (Verdict, string) {
	if t := count(e.Membership, member.ID, nil); len(t.healthy) < Quorum(t.voters) {
		return NoQuorum, fmt.Sprintf("it is dead, but only %d of %s are healthy, so it is kept", len(t.healthy), Count(t.voters, "voter"))
	}
	return Dead, "it has no Node and no live Machine, and " + proof
}
