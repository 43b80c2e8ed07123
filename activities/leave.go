package activities

import (
	"context"
	"errors"
	"time"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// leaderTimeout is how long a leader that cannot be reached gets to answer. After that its removal costs an
// election, which is better than a deletion that never ends.
const leaderTimeout = 10 * time.Second

// leaveEtcd takes the member out while it can still vote for that, and then releases the pre-terminate hook:
// the point of no return.
func leaveEtcd(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	m := a.machine
	switch {
	case a.input.Trigger == teardown.InfraDeletion && m.NoEtcd() == "":
		return teardown.Skip("the member stays until the Machine itself is deleted"), nil
	case a.input.Trigger == teardown.InfraDeletion:
		return teardown.Skip(m.NoEtcd()), nil
	case m.NoEtcd() != "":
		if m.Holds.Terminate && !m.Escaped() {
			if err := a.stayDetached(ctx); err != nil {
				return teardown.Outcome{}, err
			}
		}
		return teardown.Skip(m.NoEtcd()), a.releaseHolds(ctx)
	case m.Gone:
		return teardown.Skip("the Machine went before its member could leave; prune-etcd deals with it"), nil
	case !m.Holds.Drained && !m.Infra.Going():
		a.watchDetached(ctx)
		return teardown.Outcome{}, teardown.Wait("Cluster API to confirm the drain")
	}
	if err := a.ensureLeft(ctx); err != nil {
		return teardown.Outcome{}, err
	}
	if a.inventory.EtcdMember == "" {
		return teardown.Skip("no etcd member has this machine's name or address"), a.releaseHolds(ctx)
	}
	return teardown.Did(a.actor(), "member "+a.inventory.EtcdMember+" left etcd"), a.releaseHolds(ctx)
}

// providerGoesFirst reports whether releasing the last hold lets the provider destroy a VM that decom then
// cleans up after.
func (a *attempt) providerGoesFirst() bool {
	return a.inventory.Instance.ID != "" && !a.traits().PauseToRemove
}

func (a *attempt) releaseHolds(ctx context.Context) error {
	if a.machine.Holds.Terminate && a.providerGoesFirst() {
		// This is the last sure look at what is attached to the VM.
		if _, err := a.inspect(ctx); err != nil {
			return err
		}
	}
	return a.edit(ctx, machines.Edit{ReleaseDrain: a.machine.Holds.Drain, ReleaseTerminate: a.machine.Holds.Terminate})
}

// ensureLeft returns nil only when a linearizable list lacks the Machine's member.
func (a *attempt) ensureLeft(ctx context.Context) error {
	s, err := a.findSeat(ctx)
	d := a.departure(s)
	if !d.UnreachableLeader() {
		a.strandedSince = time.Time{}
	} else if a.strandedSince.IsZero() {
		a.strandedSince = time.Now()
	}
	switch {
	case err != nil:
		return errors.Join(err, a.freeSlot(ctx))
	case !s.taken:
		return nil
	case a.machine.Gone:
		return teardown.Block(teardown.ReasonQuorum, "the Machine is gone, but its VM runs and etcd still lists member "+s.member.ID,
			"remove that member with etcdctl, or destroy the VM by hand")
	case s.expendable:
		return a.removeMember(ctx, s)
	case d.OwnerRemoves() && !a.machine.Holds.Terminate:
		return a.awaitOwner(ctx)
	}
	if !a.machine.Escaped() {
		// Its API server dies with the member.
		if err := a.stayDetached(ctx); err != nil {
			return err
		}
	}
	if err := a.admitVoter(ctx, s); err != nil {
		return err
	}
	switch {
	case d.UnreachableLeader() && time.Since(a.strandedSince) < leaderTimeout:
		return teardown.Wait("etcd's leader, member %s, to answer, so that it can hand over", s.member.ID)
	case s.member.Leader && !d.UnreachableLeader():
		return a.moveLeadership(ctx, s)
	case !d.OwnerRemoves():
		return a.removeMember(ctx, s)
	}
	// The owner's hook waits for all others, so ours goes first.
	if err := a.confirm(ctx); err != nil {
		return err
	}
	if err := a.releaseHolds(ctx); err != nil {
		return err
	}
	return a.awaitOwner(ctx)
}

// moveLeadership spares the cluster an election. The next attempt sees whether it worked.
func (a *attempt) moveLeadership(ctx context.Context, s seat) error {
	successor, _ := teardown.Successor(s.Membership, s.member, teardown.Leaving(s.Membership, a.machine.Peers))
	if err := a.confirm(ctx); err != nil {
		return err
	}
	if err := a.etcd.MoveLeader(ctx, s.member.ID, successor.ID); err != nil {
		return err
	}
	return teardown.ErrChanged
}

func (a *attempt) awaitOwner(ctx context.Context) error {
	if err := a.yieldSlot(ctx); err != nil {
		return err
	}
	a.watchDetached(ctx)
	if others := a.machine.Holds.OthersTerminate; len(others) > 1 {
		return teardown.ForeignHooks("pre-terminate", others)
	}
	return teardown.Wait("the control plane's controller to remove etcd member %s", a.inventory.EtcdMember)
}
