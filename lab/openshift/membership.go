package openshift

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
)

// addMembers takes each new master one step towards being a voting member.
func (o *operator) addMembers(ctx context.Context, v *view) error {
	var errs []error
	for _, object := range v.masters {
		m := o.machineAt(internalIP(object.Status.Addresses))
		if m == nil || !m.isOn() || !v.hasNodeAt(m.IP) || deleting(object) || !hooked(object) {
			continue
		}
		_, held := object.Annotations[HoldLearnerAnnotation]
		switch member, listed := v.memberAt(m.IP); {
		// No member is added while one is unhealthy, so a dead member keeps its own replacement out.
		case !listed && !m.everRanEtcd() && len(o.unhealthy(ctx, v.members)) == 0:
			errs = append(errs, o.change(ctx, m, journal.MemberAdded, func(ctx context.Context, etcd *clientv3.Client) error {
				_, err := etcd.MemberAddAsLearner(ctx, []string{m.peerURL()})
				return err
			}))
		case listed && !m.everRanEtcd():
			errs = append(errs, m.firstStartEtcd(lab.PeersOf(m.peer(), v.members), true))
		case listed && member.Learner && member.Name != "" && !held:
			errs = append(errs, o.change(ctx, m, journal.MemberPromoted, func(ctx context.Context, etcd *clientv3.Client) error {
				_, err := etcd.MemberPromote(ctx, member.ID)
				return err
			}))
		}
	}
	return errors.Join(errs...)
}

// change dates its journal entry when the call began, since others may see the effect before the reply comes.
func (o *operator) change(ctx context.Context, m *Machine, kind journal.Kind, call etcdCall) error {
	began := time.Now()
	if err := o.askEtcd(ctx, call); err != nil {
		return fmt.Errorf("%s: not yet %q: %w", m.Name, kind, err)
	}
	o.Journal.Add(journal.Entry{Time: began, Kind: kind, Node: m.NodeName})
	return nil
}

// removeMembers does nothing unless the operator's preconditions hold. The real operator also requires current endpoints,
// which this one has published earlier in the same pass.
func (o *operator) removeMembers(ctx context.Context, v *view) error {
	if v.bootstrap.Data["status"] != "complete" || !v.etcd.Status.stable() || !v.machineAPIFunctional() {
		return nil
	}
	var leaving []lab.Member
	var errs []error
	for _, member := range v.members {
		switch object := v.machineOf(member); {
		case object == nil && !member.Learner && !v.hasNodeAt(member.IP):
			if !o.healthy(ctx, member) {
				return o.remove(ctx, member)
			}
			errs = append(errs, fmt.Errorf("member %x is healthy, but has no Node and no Machine", member.ID))
		case object == nil || !deleting(object) || !hooked(object):
		case member.Learner:
			return o.remove(ctx, member)
		default:
			leaving = append(leaving, member)
		}
	}
	errs = append(errs, o.scaleDown(ctx, v, leaving))
	return errors.Join(errs...)
}

// scaleDown removes at most one of the voters whose Machines are deleting. It does not move leadership.
func (o *operator) scaleDown(ctx context.Context, v *view, leaving []lab.Member) error {
	voters, desired := v.voters(), v.etcd.Spec.ObservedConfig.ControlPlane.Replicas
	if len(leaving) == 0 || len(voters) < desired {
		return nil
	}
	unhealthy := o.unhealthy(ctx, voters)
	switch {
	case len(voters)-len(unhealthy) < desired/2+1, len(unhealthy) == 0 && len(voters) == desired:
		return nil
	case len(unhealthy) > 0:
		if i := slices.IndexFunc(leaving, func(member lab.Member) bool { return slices.Contains(unhealthy, member) }); i >= 0 {
			return o.remove(ctx, leaving[i])
		}
		return nil
	}
	// A failure domain is the last digit of a Machine's name.
	domain := func(member lab.Member) string {
		if object := v.machineOf(member); object != nil {
			return object.Name[len(object.Name)-1:]
		}
		return ""
	}
	votersIn := map[string]int{}
	for _, voter := range voters {
		votersIn[domain(voter)]++
	}
	return o.remove(ctx, slices.MaxFunc(leaving, func(a, b lab.Member) int { return cmp.Compare(votersIn[domain(a)], votersIn[domain(b)]) }))
}

func (o *operator) remove(ctx context.Context, member lab.Member) error {
	return o.askEtcd(ctx, func(ctx context.Context, etcd *clientv3.Client) error {
		_, err := etcd.MemberRemove(ctx, member.ID)
		// Short of a refusal, a removal whose reply is lost has happened all the same.
		refused := errors.Is(err, rpctypes.ErrMemberNotFound) || errors.Is(err, rpctypes.ErrUnhealthy) || errors.Is(err, rpctypes.ErrMemberNotEnoughStarted)
		if m := o.machineAt(member.IP); m != nil && !refused {
			m.host.removedByOperator.Store(true)
		}
		return err
	})
}

func (o *operator) healthy(ctx context.Context, member lab.Member) bool {
	m := o.machineAt(member.IP)
	return m != nil && m.checkHealth(ctx, member.Learner) == nil
}

func (o *operator) unhealthy(ctx context.Context, members []lab.Member) []lab.Member {
	return slices.DeleteFunc(slices.Clone(members), func(member lab.Member) bool { return o.healthy(ctx, member) })
}
