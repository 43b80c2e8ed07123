package teardown

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Turn returns nil if no other control-plane deletion comes before this Machine's.
// The order is KubeadmControlPlane's; any other would deadlock with it.
func Turn(m Machine, now time.Time) error {
	// Somebody's finalizer can keep a served Machine for ever. Only KubeadmControlPlane waits for that too.
	deleting := slices.DeleteFunc(append(slices.Clone(m.Peers), m.AsPeer()), func(p Peer) bool {
		return !p.Deleting() || (p.Served || p.Paused) && !m.Holds.OwnerRemovesMember
	})
	if len(deleting) == 0 {
		return nil
	}
	first := slices.MinFunc(deleting, func(a, b Peer) int {
		return cmp.Or(a.DeletedAt.Compare(b.DeletedAt), cmp.Compare(a.Name, b.Name))
	})
	if first.Name != m.Target.Name {
		return Block(ReasonSlot, fmt.Sprintf("control-plane Machine %s is being deleted first", first.Name),
			fmt.Sprintf("wait for it; `decom status -n %s %s` shows how far it is", m.Target.Namespace, first.Name))
	}
	// Timestamps count whole seconds, so until this one is over a peer with an earlier name can still overtake.
	rest := m.DeletedAt.Add(time.Second).Sub(now)
	overtakable := slices.ContainsFunc(m.Peers, func(p Peer) bool { return !p.Deleting() && p.Name < m.Target.Name })
	if overtakable && rest > 0 && rest <= time.Second {
		return &Waiting{For: "deletions made in the same second", AtMost: rest}
	}
	return nil
}

// MemberRemoval is a voter whose Machine is deleting.
type MemberRemoval struct {
	Machine    Machine
	Membership Membership
	Member     Member
	// Silent means that the member answers neither decom nor any other member.
	Silent bool
}

// UnreachableLeader reports whether the member leads but cannot be reached, so that nobody can ask it to hand over.
func (d MemberRemoval) UnreachableLeader() bool {
	return d.Member.Leader && d.Member.Health == Unreachable
}

// OwnerRemoves reports whether the control plane's controller will remove the member under a hook of its own.
// It finds members by Node name only, serves one Machine at a time, and insists on moving leadership.
func (d MemberRemoval) OwnerRemoves() bool {
	m := d.Machine
	return m.Holds.OwnerRemovesMember && m.NodeName != "" && d.Member.Name == m.NodeName && !d.Silent && !d.UnreachableLeader()
}

// Guard is GuardRemoval. Where the owner removes the member, it counts as the owner does, and leaves out the
// members of other deleting Machines.
func (d MemberRemoval) Guard() error {
	refusal := GuardRemoval(d.Membership, d.Member, nil)
	if refusal != nil || !d.OwnerRemoves() {
		return refusal
	}
	if refusal = GuardRemoval(d.Membership, d.Member, Leaving(d.Membership, d.Machine.Peers)); refusal != nil {
		return Block(ReasonQuorum, Cause(refusal), "the control plane's controller adds no machine while one is deleting; "+
			"remove its pre-terminate hook (kcp-cleanup) from this Machine, and decom takes the member out itself")
	}
	return nil
}

// Turn is the Machine's Turn. A silent member needs none: it may be the very one for which an earlier deletion waits.
func (d MemberRemoval) Turn(now time.Time) error {
	if d.Silent {
		return nil
	}
	return Turn(d.Machine, now)
}
