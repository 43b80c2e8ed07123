package release

import (
	"context"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/drain"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// liftCordons takes decom's marks off the Nodes of each cluster that it had marked.
func (u *uninstall) liftCordons(ctx context.Context) {
	deleting, clusters := map[string]bool{}, map[teardown.Target]bool{}
	for target, m := range u.met {
		deleting[target.UID] = m.Deleting()
		// Elsewhere the native controller drains.
		if m.Target.API == teardown.ClusterAPI && m.NodeName != "" {
			clusters[teardown.Target{Namespace: target.Namespace, Cluster: target.Cluster, API: target.API}] = true
		}
	}
	// An earlier uninstall or a release may have unmarked a Machine that is still on its way out.
	all, err := u.all(ctx)
	if err != nil && len(clusters) > 0 {
		u.note("No Node was uncordoned, since not all Machines could be listed. Look for annotations that begin with decom.dev/.")
		return
	}
	for _, m := range all {
		deleting[m.Target.UID] = m.Deleting()
	}
	var running sync.WaitGroup
	for target := range clusters {
		running.Go(func() {
			err := inWorkload(ctx, u.APIs[target.API], target, func(ctx context.Context, cluster *workload.Cluster) error {
				return u.liftCordonsIn(ctx, cluster, target, deleting)
			})
			if err != nil {
				u.note("Cluster %s/%s may have Nodes with decom.dev/cordoned-for or other marks, which could not be checked: %v", target.Namespace, target.Cluster, err)
			}
		})
	}
	running.Wait()
}

func (u *uninstall) liftCordonsIn(ctx context.Context, cluster *workload.Cluster, target teardown.Target, deleting map[string]bool) error {
	var faults error
	err := cluster.EachNode(ctx, func(node *corev1.Node) {
		lifted, marks := node, drain.Marks(0)
		for uid, own := range drain.MarksByOwner(node) {
			if deleting[uid] {
				// Pods and traffic must not return to this Node, but nobody would lift the taint if its VM ran again.
				own &= drain.OutOfService
			}
			lifted, marks = own.LiftedFrom(lifted, uid), marks|own
		}
		if marks == 0 {
			return
		}
		removed, name := &u.result.Cordons, fmt.Sprintf("Node %s of cluster %s/%s", node.Name, target.Namespace, target.Cluster)
		if !marks.Has(drain.Cordon) {
			removed, name = &u.result.NodeMarks, marks.String()+" on "+name
		}
		faults = errors.Join(faults, u.remove(removed, name, func() error { return drain.Node{Cluster: cluster, Object: node}.Patch(ctx, lifted) }))
	})
	return errors.Join(err, faults)
}
