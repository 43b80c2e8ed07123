package release

import (
	"context"
	"time"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

const workloadTimeout = 10 * time.Second

// inWorkload works in the target's workload cluster for a bounded time. A cluster that is down must not keep a Machine
// held or decom installed, so callers turn the error into a note.
func inWorkload(ctx context.Context, api machines.API, target teardown.Target, work func(context.Context, *workload.Cluster) error) error {
	ctx, cancel := context.WithTimeout(ctx, workloadTimeout)
	defer cancel()
	config, err := api.Workload(ctx, target)
	if err != nil {
		return err
	}
	cluster, err := workload.Connect(config)
	if err != nil {
		return err
	}
	defer cluster.Close()
	return work(ctx, cluster)
}
