package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/decom/decom/lab/journal"
)

// k3sHook is the bare prefix, with no name after it.
const k3sHook = clusterv1.PreTerminateDeleteHookAnnotationPrefix

// ScaleDown deletes a control-plane Machine as its distribution's controller does at the end of each step of a rollout.
func (m *Machine) ScaleDown(ctx context.Context) error {
	switch m.cluster.Distribution {
	case K3s:
		return inOrder(ctx, m.forfeitLeadership, func(ctx context.Context) error {
			return m.cluster.lab.Management.Client.Patch(ctx, m.Object(), annotation(k3sHook, "k3s"))
		}, m.Delete)
	case Talos:
		return inOrder(ctx, m.forfeitLeadership, m.removeMemberAsOwner, m.Delete, m.DeleteNode)
	default:
		return m.Delete(ctx)
	}
}

// tendMembers does what the distribution's controller does about the members of Machines that are deleting or gone.
func (c *Cluster) tendMembers(ctx context.Context) error {
	var errs []error
	for _, m := range c.Machines() {
		if m.ControlPlane {
			errs = append(errs, m.tendMember(ctx))
		}
	}
	return errors.Join(errs...)
}

func (m *Machine) tendMember(ctx context.Context) error {
	c := m.cluster
	machine, err := m.Get(ctx)
	if apierrors.IsNotFound(err) && c.Distribution == Talos && m.Power() == Gone && len(c.Journal.Of(m.VMName, journal.MemberRemoved)) == 0 {
		return m.removeMemberAsOwner(ctx)
	}
	if err != nil || machine.DeletionTimestamp == nil {
		return err
	}
	hook, deleting := c.shape().hook, meta.FindStatusCondition(machine.Status.Conditions, clusterv1.MachineDeletingCondition)
	due := deleting != nil && deleting.Reason == clusterv1.MachineDeletingWaitingForPreTerminateHookReason
	switch c.Distribution {
	case RKE2:
		for key := range machine.Annotations {
			due = due && (key == hook || !strings.HasPrefix(key, clusterv1.PreTerminateDeleteHookAnnotationPrefix))
		}
	case K3s:
		hook = k3sHook
	case K0s:
		due = true
	default:
	}
	if !due || !metav1.HasAnnotation(machine.ObjectMeta, hook) {
		return nil
	}
	if err := m.removeMemberAsOwner(ctx); err != nil {
		return err
	}
	return c.lab.Management.Client.Patch(ctx, machine, mergePatch(fmt.Sprintf(`{"metadata":{"annotations":{%q:null}}}`, hook)))
}

func (m *Machine) removeMemberAsOwner(ctx context.Context) error {
	members, err := m.cluster.Members(ctx)
	if !slices.ContainsFunc(members, func(member Member) bool { return member.IP == m.IP }) {
		return err
	}
	m.cluster.Journal.Add(journal.Entry{Kind: journal.OwnerRemovesMember, Node: m.VMName})
	return m.removeMember(ctx)
}

func (m *Machine) forfeitLeadership(ctx context.Context) error {
	leader, err := m.cluster.Leader(ctx)
	if leader != m {
		return err
	}
	others := slices.DeleteFunc(m.cluster.etcdHosts(), func(other *Machine) bool { return other == m })
	if len(others) == 0 {
		return errors.New("no other member could lead")
	}
	return others[len(others)-1].Lead(ctx)
}
