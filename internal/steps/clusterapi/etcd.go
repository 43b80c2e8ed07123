package clusterapi

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
)

const (
	// leaderTimeout is how long a leader that cannot be reached gets to answer. After that its removal costs an
	// election, which is better than a deletion that never ends.
	leaderTimeout = 10 * time.Second
	// silenceTimeout is how long a member whose VM is gone gets to fall silent. After that it is left to the sweep.
	silenceTimeout = time.Minute

	memberStays = "the member stays until the Machine itself is deleted"
)

// leaveEtcd takes the member out while it can still vote for that, and then releases the pre-terminate hook, which is
// the point of no return.
func leaveEtcd(ctx context.Context, v *step.View) step.Decision {
	return steps.ReportStop(v, leave(ctx, v))
}

func leave(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	switch {
	case v.Trigger == teardown.InfraDeletion && m.NoEtcd() == "":
		return step.Skip(memberStays)
	case v.Trigger == teardown.InfraDeletion:
		return step.Skip(m.NoEtcd())
	case m.NoEtcd() != "" && !steps.MayStopAPIServer(v):
		return leaveWithoutEtcd(ctx, v)
	case m.Gone:
		return step.Skip("the Machine went before its member could leave, so a later step deals with it")
	case m.Holds.Drain && v.Inventory.DrainReleased:
		return step.Do(step.Edit(machines.Edit{ReleaseDrain: true}, nil))
	case !m.Holds.Drained && !m.Infra.Going():
		if d := balancer().WatchDetached(ctx, v); d.Decided() {
			return d
		}
		return step.Wait(m.AwaitClusterAPI("confirm the drain")).Assuming(func(a *step.Assumptions) { a.Machine.Holds.Drained = true })
	case m.NoEtcd() != "":
		return leaveWithoutEtcd(ctx, v)
	}
	if d := ensureLeft(ctx, v); d.Decided() {
		return d.Catch(func(err error) step.Decision {
			if teardown.AsBlocker(err) == nil || !m.Escaped() || !m.Held() || errors.As(err, new(*teardown.Stop)) || errors.Is(err, teardown.ErrChanged) {
				return step.Wait(err)
			}
			// The VM ends whatever decom does, so its hook would only keep the Machine from being replaced.
			return releaseHooks(ctx, v).AndWait(err)
		})
	}
	if member, _ := v.Member(ctx); member.Owned != nil {
		return releaseHooks(ctx, v).AndEnd(leftToOwner(m, member.Owned.Why))
	}
	if v.Inventory.EtcdMember == "" {
		return releaseHooks(ctx, v).AndEnd(teardown.Skip("no etcd member has this machine's name or address"))
	}
	return releaseHooks(ctx, v).AndEnd(teardown.Did(v.Actor(), "member "+v.Inventory.EtcdMember+" left etcd"))
}

// leaveWithoutEtcd lets the VM of a machine go that has no member.
func leaveWithoutEtcd(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	if m.Holds.Terminate && !m.Escaped() {
		if d := balancer().StayDetached(ctx, v); d.Decided() {
			return d
		}
		if d := balancer().StopAPIServer(ctx, v); d.Decided() {
			return d
		}
	}
	if m.Cluster.ExternalEtcd && !v.Inventory.APIServerStop.Seen.IsZero() {
		return releaseHooks(ctx, v).AndEnd(teardown.Did(teardown.Decom, m.NoEtcd()))
	}
	return releaseHooks(ctx, v).AndEnd(teardown.Skip(m.NoEtcd()))
}

func leftToOwner(m teardown.Machine, why string) teardown.Outcome {
	return steps.LeftTo("the "+m.Cluster.Owner().Kind, why)
}

// providerGoesFirst reports whether releasing the last hook lets the provider destroy a VM that decom then cleans up
// after.
func providerGoesFirst(v *step.View) bool {
	return v.Inventory.Instance.ID != "" && !v.Traits().PauseToRemove
}

// nothingBeforeTermination reports whether leave-etcd would come next, and only release the pre-terminate hook.
func nothingBeforeTermination(v *step.View) bool {
	return v.Machine.NoEtcd() != "" && !steps.HasBalancer(v) && !providerGoesFirst(v) && !v.Machine.StopsAPIServer() &&
		len(v.Inventory.CustomSteps.At(teardown.AfterDrain)) == 0
}

func releaseHooks(ctx context.Context, v *step.View) step.Decision {
	holds := v.Machine.Holds
	if holds.Terminate && providerGoesFirst(v) {
		// This is the last sure look at what is attached to the VM.
		if _, err := v.VM(ctx); err != nil {
			return step.Wait(err)
		}
	}
	// A hook that somebody took off during this pass is recorded as released, or a later step would put it back for good.
	return step.Do(step.Edit(machines.Edit{ReleaseDrain: holds.Drain, ReleaseTerminate: holds.Terminate || lacksTerminateHook(v)}, nil))
}

// ensureLeft lets its caller go on only when a linearizable list lacks the Machine's member. Where etcd is left to its
// owner, it is enough that the member may leave.
func ensureLeft(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	member, err := v.Member(ctx)
	ownerRemoves := member.Removal(m).OwnerRemoves()
	switch {
	case err != nil:
		return steps.WaitWithoutSlot(err)
	case member.Owned != nil && m.Holds.Terminate:
		return prepareAndStop(ctx, v)
	case !member.Listed:
		return step.Decision{}
	case member.Expendable:
		return step.Do(step.RemoveMember(member))
	case ownerRemoves && (!m.Holds.Terminate || m.OwnerWill(teardown.OnceDrained) && m.Holds.Drained && !m.Escaped()):
		return awaitOwner(ctx, v, member)
	}
	switch d := prepareAndStop(ctx, v); {
	case d.Decided():
		return d
	case ownerRemoves:
		// The owner's hook waits for all others, so decom's goes first.
		return releaseHooks(ctx, v)
	}
	return step.Do(step.RemoveMember(member))
}

// beforeOwnerActs holds back the end of a drain after which the owner removes the member at once, since the pre-drain
// hook is then the last that decom can hold it with.
func beforeOwnerActs(ctx context.Context, v *step.View, drained step.Decision) step.Decision {
	if m := v.Machine; drained.Ends() && m.Holds.Drain && m.OwnerWill(teardown.OnceDrained) && m.NoEtcd() == "" && !m.Escaped() {
		if d := prepareToLeave(ctx, v); d.Decided() {
			return d
		}
	}
	return drained
}

// prepareAndStop is prepareToLeave, and then the stop of the API server. That comes last, since a kubelet that talks only
// to its own API server may forward no port to the member afterwards.
func prepareAndStop(ctx context.Context, v *step.View) step.Decision {
	if d := prepareToLeave(ctx, v); d.Decided() {
		return d
	}
	return balancer().StopAPIServer(ctx, v)
}

// prepareToLeave lets its caller go on when a voter may leave now: its machine gets no connections, quorum can spare
// it, the run has the slot, and it does not lead.
func prepareToLeave(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	member, err := v.Member(ctx)
	switch {
	case err != nil:
		return steps.WaitWithoutSlot(err)
	case member.Owned == nil && (!member.Listed || member.Expendable):
		return step.Decision{}
	}
	removal := member.Removal(m)
	var unreachableFor time.Duration
	if removal.UnreachableLeader() {
		unreachableFor = teardown.Elapsed(&v.Clocks.LeaderUnreachable)
	} else {
		v.Clocks.LeaderUnreachable = time.Time{}
	}
	if !m.Escaped() {
		// The machine's API server dies with the member.
		if d := balancer().StayDetached(ctx, v); d.Decided() {
			return d
		}
	}
	if member.Owned != nil {
		return admitOwned(v, *member.Owned)
	}
	if d := admitVoter(v, removal); d.Decided() {
		return d
	}
	unanswered := v.Obstacle(teardown.Wait("etcd's leader, member %s, to answer, so that it can hand over", member.ID))
	switch {
	case removal.UnreachableLeader() && unreachableFor < leaderTimeout && unanswered != nil:
		return step.Wait(unanswered)
	case member.Leader && !removal.UnreachableLeader():
		// Handing over spares the cluster an election.
		successor, _ := teardown.Successor(member.Membership, member.Member, teardown.Leaving(member.Membership, m.Peers))
		return step.Do(step.MoveLeadership(member, successor))
	}
	return step.Decision{}
}

func awaitOwner(ctx context.Context, v *step.View, member step.Member) step.Decision {
	if d := balancer().WatchDetached(ctx, v); d.Decided() {
		return d
	}
	var why error = v.Machine.AwaitControlPlaneController("remove etcd member " + member.ID)
	if others := v.Machine.Holds.OthersTerminate; len(others) > 1 && v.Machine.OwnerWill(teardown.AsLastHook) {
		why = teardown.ForeignHooks("pre-terminate", others)
	}
	return waitForOthers(v, why).Saying("let the control plane's controller remove member " + member.ID).Assuming((*step.Assumptions).MemberLeaves)
}

// pruneEtcd confirms that the member is gone, and removes one whose machine got past the holds. Ending it gives up the slot.
func pruneEtcd(ctx context.Context, v *step.View) step.Decision {
	d := prune(ctx, v)
	if d.Ends() && v.Machine.ControlPlane {
		return d.After(step.ReleaseSlot())
	}
	return d
}

func prune(ctx context.Context, v *step.View) step.Decision {
	m, id := v.Machine, v.Inventory.EtcdMember
	switch {
	case m.NoEtcd() != "":
		return step.Skip(m.NoEtcd())
	case v.Trigger == teardown.InfraDeletion:
		return step.Skip(memberStays)
	case v.Inventory.EtcdCluster == "" && !m.Cluster.IsKubeadm():
		return step.End(leftToOwner(m, "decom has not reached its etcd"))
	case id == "":
		return step.Skip("no etcd member was recorded for this machine")
	}
	member, err := v.Member(ctx)
	claims := func(p teardown.Peer) bool { return !p.Deleting() && p.Claims(member.Member) }
	switch {
	case err != nil:
		return step.Wait(err)
	case !member.Listed && v.Actor() == teardown.Decom:
		return step.End(teardown.Did(teardown.Decom, "removed member "+id+", which outlived its VM"))
	case !member.Listed:
		return steps.MemberIsGone(id)
	case !member.Silent && m.Gone && slices.ContainsFunc(m.Peers, claims):
		return step.Skip("member " + id + " lives on, since another Machine has it")
	case m.Gone && !v.Authorised():
		return step.End(teardown.Leave("etcd still lists the member, and the run has no authority to remove it; the sweep does if it is dead", id))
	// A member that is removed this late must have fallen silent, since nothing has taken its machine out of service.
	case !member.Silent && time.Since(v.Began) < silenceTimeout:
		return step.Wait(teardown.Wait("the other etcd members to lose contact with member %s", id))
	case !member.Silent:
		return step.End(teardown.Leave("the Machine is past its holds, but its etcd member is still alive", id))
	case member.Expendable:
	case slices.ContainsFunc(m.Peers, claims):
		return step.End(teardown.Leave("a live Machine has the name or address of this etcd member", id))
	default:
		// Other deleting Machines count as voters, since they may be waiting for this very removal.
		if refusal := teardown.GuardRemoval(member.Membership, member.Member, nil); refusal != nil {
			return step.Wait(refusal)
		}
	}
	return step.Do(step.RemoveMember(member))
}
