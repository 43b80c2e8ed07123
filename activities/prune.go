package activities

import (
	"context"
	"slices"
	"time"

	"github.com/decom/decom/internal/teardown"
)

// peerTimeout is how long a member gets to fall silent. After that it is left to the sweep.
const peerTimeout = time.Minute

// pruneEtcd confirms that the member is gone, and removes one whose machine got past the holds.
func pruneEtcd(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	outcome, err := a.prune(ctx)
	if err != nil || !a.machine.ControlPlane {
		return outcome, err
	}
	return outcome, a.freeSlot(ctx)
}

func (a *attempt) prune(ctx context.Context) (teardown.Outcome, error) {
	m, id := a.machine, a.inventory.EtcdMember
	switch {
	case m.NoEtcd() != "":
		return teardown.Skip(m.NoEtcd()), nil
	case a.input.Trigger == teardown.InfraDeletion:
		return teardown.Skip("the member stays until the Machine itself is deleted"), nil
	case id == "":
		return teardown.Skip("no etcd member was recorded for this machine"), nil
	}
	s, err := a.findSeat(ctx)
	switch {
	case err != nil:
		return teardown.Outcome{}, err
	case !s.taken:
		return teardown.Did(teardown.Decom, "confirmed that etcd no longer lists member "+id), nil
	// The Machine may be gone, so the ID comes from Temporal alone. It takes the member's own silence too.
	case !s.silent && time.Since(a.began) < peerTimeout:
		return teardown.Outcome{}, teardown.Wait("the other etcd members to lose contact with member %s", id)
	case !s.silent:
		return teardown.Leave("the Machine is past its holds, but its etcd member is still alive", id), nil
	case slices.ContainsFunc(m.Peers, func(p teardown.Peer) bool { return !p.Deleting() && p.Claims(s.member) }) && !s.expendable:
		return teardown.Leave("a live Machine has the name or address of this etcd member", id), nil
	case !s.expendable:
		// Other deleting Machines count, since they may be waiting for this very removal.
		if err := teardown.GuardRemoval(s.Membership, s.member, nil); err != nil {
			return teardown.Outcome{}, err
		}
	}
	return teardown.Did(teardown.Decom, "removed member "+id+", which outlived its VM"), a.removeMember(ctx, s)
}
