package activities

import (
	"context"
	"fmt"
	"slices"

	"github.com/decom/decom/internal/teardown"
)

// seat is the Machine's place in etcd.
type seat struct {
	teardown.Membership
	// member is set only if taken is.
	member teardown.Member
	taken  bool
	// expendable members cast no vote.
	expendable bool
	// silent members answer neither decom nor any other member, whatever the cloud says of their VM.
	silent bool
}

// findSeat lists etcd's members. The first match is recorded, and from then on only that ID counts: a
// replacement may have the same name and address, but never the same ID.
func (a *attempt) findSeat(ctx context.Context) (s seat, err error) {
	if s.Membership, err = a.membership(ctx); err != nil {
		return s, err
	}
	if known := a.inventory.EtcdCluster; known != "" && known != s.ClusterID {
		return s, teardown.Block(teardown.ReasonIdentity,
			fmt.Sprintf("etcd answers as cluster %s, but this run began with cluster %s", s.ClusterID, known),
			"check where the Cluster's kubeconfig Secret points; if etcd was restored, "+teardown.ReleaseHint(a.machine.Target))
	}
	a.inventory.EtcdCluster = s.ClusterID
	if id := a.inventory.EtcdMember; id != "" {
		s.member, s.taken = s.Find(id)
	} else if !a.machine.Gone {
		vm, err := a.inspect(ctx)
		if err != nil {
			return s, err
		}
		if s.member, s.taken, err = teardown.Match(s.Membership, a.machine, vm); err != nil {
			return s, err
		}
		a.inventory.EtcdMember = s.member.ID
	}
	if s.taken && s.member.Health == teardown.Unreachable {
		// Without the cloud's word the member counts as alive, which only makes the guard stricter.
		_, _ = a.inspect(ctx)
		connected, err := a.etcd.Connected(ctx)
		s.silent = err == nil && !slices.Contains(connected, s.member.ID)
	}
	s.expendable = s.taken && teardown.Expendable(s.member, a.power)
	return s, nil
}

func (a *attempt) membership(ctx context.Context) (teardown.Membership, error) {
	if a.etcd == nil {
		cluster, err := a.workloadCluster(ctx)
		if err != nil {
			return teardown.Membership{}, err
		}
		if a.etcd, err = cluster.Etcd(ctx, a.machine.OpenShift.Operator); err != nil {
			return teardown.Membership{}, err
		}
		if a.inventory.EtcdCluster == "" {
			// Until the cluster's ID is recorded, only all Pods together show that the first to answer is no stray.
			a.etcd.Settle()
		}
	}
	return a.etcd.Membership(ctx)
}

func (a *attempt) departure(s seat) teardown.MemberRemoval {
	return teardown.MemberRemoval{Machine: a.machine, Membership: s.Membership, Member: s.member, Silent: s.silent}
}

// removeMember removes the Machine's member, by its recorded ID.
func (a *attempt) removeMember(ctx context.Context, s seat) error {
	if err := a.save(ctx); err != nil {
		return err
	}
	if err := a.confirm(ctx); err != nil {
		return err
	}
	a.noteActed()
	return a.etcd.Remove(ctx, s.member.ID)
}
