package teardown

import (
	"fmt"
	"slices"
)

// QuorumUnknown begins the blocker of a step that cannot reach etcd through the workload cluster's API.
const QuorumUnknown = "etcd's members cannot be checked: "

const mendMember = "bring the unhealthy member back, or delete its Machine, which leaves etcd with fewer voters until that is replaced"

// Quorum is the number of votes that a cluster of n voters needs.
func Quorum(n int) int { return n/2 + 1 }

// tally counts a membership from the point of view of one member.
type tally struct {
	voters int
	// healthy are the other voters that can be counted on, and the other lists hold the rest.
	healthy, down, leaving, joining []Member
}

func count(ms Membership, targetID string, leaving []string) tally {
	var t tally
	for _, member := range ms.Members {
		if !member.Learner {
			t.voters++
		}
		switch {
		case member.ID == targetID:
		case member.Learner || member.Name == "":
			t.joining = append(t.joining, member)
		case member.Health != Healthy:
			t.down = append(t.down, member)
		case member.Doomed || slices.Contains(leaving, member.ID):
			t.leaving = append(t.leaving, member)
		default:
			t.healthy = append(t.healthy, member)
		}
	}
	return t
}

func someMembers(members []Member) string {
	var names []string
	for _, member := range members {
		names = append(names, member.String())
	}
	return Some(names)
}

func (t tally) shortfall(action string, needed int) error {
	what := fmt.Sprintf("etcd has %s; %s needs %d of the others healthy, and has %d",
		Count(t.voters, "voter"), action, needed, len(t.healthy))
	if len(t.down) > 0 {
		what += "; not healthy: " + someMembers(t.down)
	}
	if len(t.leaving) > 0 {
		what += "; also being deleted: " + someMembers(t.leaving)
	}
	fix := "add a control-plane machine"
	if len(t.down) > 0 {
		fix = mendMember
	}
	return Block(ReasonQuorum, what, fix)
}

// Expendable reports whether a member casts no vote, so that removing it can only help. Such a member waits neither for
// earlier deletions nor for the slot, since it may be what blocks them.
func Expendable(member Member, vm Power) bool {
	return member.Learner || vm.Down() && member.Health == Unreachable
}

// GuardRemoval returns nil if the voters that remain without the target still make a quorum.
// Members in leaving are not counted on.
func GuardRemoval(ms Membership, target Member, leaving []string) error {
	t := count(ms, target.ID, leaving)
	switch {
	case t.voters <= 1:
		return Block(ReasonQuorum, fmt.Sprintf("etcd member %s is the cluster's last voter", target.ID),
			"add a control-plane machine, or delete the whole Cluster")
	case len(t.healthy) < Quorum(t.voters-1):
		return t.shortfall("removing this one", Quorum(t.voters-1))
	case len(t.joining) > 0:
		return Block(ReasonQuorum, fmt.Sprintf("etcd member %s is still joining", someMembers(t.joining)),
			"wait until it votes, or delete its Machine")
	}
	return nil
}

// Successor picks the voter that should lead once the target is gone: one that stays, if there is any.
func Successor(ms Membership, target Member, leaving []string) (Member, bool) {
	for _, avoid := range [][]string{leaving, nil} {
		if healthy := count(ms, target.ID, avoid).healthy; len(healthy) > 0 {
			return healthy[0], true
		}
	}
	return Member{}, false
}
