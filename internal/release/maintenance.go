package release

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/assignment"
	"github.com/decom/decom/internal/drain"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/maintenance"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

func leftItsSet(m teardown.Machine) bool { return m.Set.Left && !m.Deleting() }

func describeRejoin(m teardown.Machine, surplus *teardown.Machine) string {
	if surplus == nil {
		return fmt.Sprintf("Machine %s rejoins %s, which has room for it.", m.Target, m.Health.Owner)
	}
	return fmt.Sprintf("Machine %s rejoins %s, which then has one too many: Machine %s will go.", m.Target, m.Health.Owner, surplus.Target.Name)
}

// undoMaintenance puts a released machine that stays back in its set, and takes the marks off its Node.
func (r Releaser) undoMaintenance(ctx context.Context, m teardown.Machine) (notes []string, _ error) {
	if r.Fleets == nil || m.Target.API != teardown.ClusterAPI || m.Deleting() {
		return nil, nil
	}
	if leftItsSet(m) {
		surplus, err := machines.Rejoin(ctx, r.Fleets, m)
		if err != nil {
			return nil, err
		}
		notes = append(notes, describeRejoin(m, surplus))
	}
	if m.NodeName == "" || !r.maintained(ctx, m) {
		return notes, nil
	}
	err := inWorkload(ctx, r.API, m.Target, func(ctx context.Context, cluster *workload.Cluster) error {
		node, err := cluster.Node(ctx, m.NodeName)
		if node == nil || len(drain.MarksByOwner(node)) == 0 {
			return err
		}
		lifted := drain.RunMarks.LiftedFrom(node, m.Target.UID)
		for owner := range drain.MarksByOwner(node) {
			lifted = drain.MaintenanceMarks.LiftedFrom(lifted, owner)
		}
		return drain.Node{Cluster: cluster, Object: node}.Patch(ctx, lifted)
	})
	if err == nil || errors.Is(err, teardown.ErrChanged) {
		return notes, err
	}
	return append(notes, fmt.Sprintf("Node %s may still have a Maintenance's cordon or taint, so release the Machine again later: %s.", m.NodeName, teardown.Cause(err))), nil
}

// maintained reports whether a Maintenance may have marked the Machine's Node. A release must work when they cannot be listed.
func (r Releaser) maintained(ctx context.Context, m teardown.Machine) bool {
	if m.Record.Maintenance.Name != "" {
		return true
	}
	all, _ := assignment.List(ctx, r.Management, m.Target.Namespace)
	return slices.ContainsFunc(all, func(object v1alpha1.Maintenance) bool {
		return !object.Settled() && object.Status.Machine(m.Target.UID) != nil
	})
}

// rejoin undoes a replacement that has not come to the deletion, and says which Machine goes instead.
func (u *uninstall) rejoin(ctx context.Context, m teardown.Machine) error {
	if !leftItsSet(m) {
		return nil
	}
	group, err := u.Fleets.ReadGroup(ctx, m)
	surplus := group.Surplus(m)
	if err == nil && !u.dryRun {
		err = u.Fleets.RejoinSet(ctx, m, surplus)
	}
	if err == nil {
		u.note("%s", describeRejoin(m, surplus))
	}
	return err
}

// cancelMaintenances ends each for good. An uninstall forgets the records, so none could go on without repeating a reboot.
func (u *uninstall) cancelMaintenances(ctx context.Context) error {
	if u.APIs[teardown.ClusterAPI] == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	all, faults := assignment.List(ctx, u.Management, u.Namespace)
	for _, listed := range all {
		if listed.Settled() || u.isRivals(teardown.Target{Namespace: listed.Namespace, Cluster: listed.Spec.ClusterName}) {
			continue
		}
		faults = errors.Join(faults, u.remove(&u.result.Maintenances, listed.Namespace+"/"+listed.Name, func() error {
			for {
				object, err := assignment.Get(ctx, u.Management, listed.Namespace, listed.Name)
				if object != nil {
					err = maintenance.Cancel(ctx, u.Management, object, "decom was uninstalled")
				}
				if !errors.Is(err, teardown.ErrChanged) {
					return err
				}
			}
		}))
	}
	return faults
}
