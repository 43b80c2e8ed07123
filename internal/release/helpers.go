package release

import (
	"context"
	"fmt"
	"sync"

	"github.com/decom/decom/internal/apiserver"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// helperPods has, for each Machine, the Pods that its run may have created to stop its API server. Until such a Pod is
// deleted or reaches its deadline, it keeps that server down.
type helperPods map[teardown.Target][]teardown.ObjectRef

// add takes the Pods from a record, unless another copy of the record has named more of them.
func (h helperPods) add(machine teardown.Target, record teardown.Record) {
	if pods := record.Inventory.APIServerStop.Pods(machine); len(pods) > len(h[machine]) {
		h[machine] = pods
	}
}

// deleteHelpers returns the Pods that existed, and a note if any may remain. A dry run deletes none.
func deleteHelpers(ctx context.Context, api machines.API, machine teardown.Target, pods []teardown.ObjectRef, dryRun bool) (deleted, notes []string) {
	err := inWorkload(ctx, api, machine, func(ctx context.Context, cluster *workload.Cluster) error {
		server := apiserver.OnNode{Cluster: cluster}
		for _, pod := range pods {
			status, err := server.HelperStatus(ctx, pod)
			if status.Exists && !dryRun {
				err = server.DeleteHelper(ctx, pod)
			}
			if err != nil {
				return err
			}
			if status.Exists {
				deleted = append(deleted, fmt.Sprintf("%s of cluster %s/%s", pod, machine.Namespace, machine.Cluster))
			}
		}
		return nil
	})
	if err != nil {
		notes = append(notes, fmt.Sprintf("Cluster %s/%s may still have %s, which keeps the API server of Machine %s down until its deadline: %s.",
			machine.Namespace, machine.Cluster, pods[len(pods)-1], machine.Name, teardown.Cause(err)))
	}
	return deleted, notes
}

// deleteHelpers comes after the runs have been stopped, so that none creates its Pod again.
func (r Releaser) deleteHelpers(ctx context.Context, helpers helperPods) (notes []string) {
	for machine, pods := range helpers {
		deleted, faults := deleteHelpers(ctx, r.API, machine, pods, false)
		for _, pod := range deleted {
			notes = append(notes, "Deleted "+pod+", which was to stop the API server.")
		}
		notes = append(notes, faults...)
	}
	return notes
}

func (u *uninstall) deleteHelpers(ctx context.Context) {
	for target, m := range u.met {
		u.helpers.add(target, m.Record)
	}
	var running sync.WaitGroup
	for machine, pods := range u.helpers {
		// The run of a Machine that kept its marks may go on, and relies on its helper.
		api := u.APIs[machine.API]
		if api == nil || u.failed[machine] != nil {
			continue
		}
		running.Go(func() {
			deleted, notes := deleteHelpers(ctx, api, machine, pods, u.dryRun)
			u.mu.Lock()
			defer u.mu.Unlock()
			u.result.Helpers, u.result.Notes = append(u.result.Helpers, deleted...), append(u.result.Notes, notes...)
		})
	}
	running.Wait()
}
