package teardown

import "time"

// MemberRemoval is the state from which the removal of a deleting Machine's voting etcd member is decided.
type MemberRemoval struct {
	Machine    Machine
	Membership Membership
	Member     Member
	// Silent means that the member answers neither decom nor any other member.
	Silent bool
}

// UnreachableLeader reports whether the member leads but cannot be reached, so that nobody can ask it to hand over.
func (r MemberRemoval) UnreachableLeader() bool {
	return r.Member.Leader && r.Member.Health == Unreachable
}

// OwnerRemoves reports whether the control plane's controller will remove the member under a hook of its own.
// It finds members by Node name only, serves one Machine at a time, and insists on moving leadership.
func (r MemberRemoval) OwnerRemoves() bool {
	m := r.Machine
	return m.Holds.OwnerRemovesMember && m.NodeName != "" && r.Member.Name == m.NodeName && !r.Silent && !r.UnreachableLeader()
}

// Guard applies GuardRemoval. Where the control plane's controller removes the member, Guard counts as that controller
// does, and leaves out the members of other deleting Machines.
func (r MemberRemoval) Guard() error {
	refusal := GuardRemoval(r.Membership, r.Member, nil)
	if refusal != nil || !r.OwnerRemoves() {
		return refusal
	}
	refusal = GuardRemoval(r.Membership, r.Member, Leaving(r.Membership, r.Machine.Peers))
	if refusal != nil {
		return Block(ReasonQuorum, Cause(refusal), "the control plane's controller adds no machine while one is deleting; "+
			"remove its pre-terminate hook (kcp-cleanup) from this Machine, and decom takes the member out itself")
	}
	return nil
}

// Turn returns nil if no other deletion comes first. A silent member does not wait, since an earlier deletion may be
// waiting for this very member to go.
func (r MemberRemoval) Turn(now time.Time) error {
	if r.Silent {
		return nil
	}
	return Turn(r.Machine, now)
}
