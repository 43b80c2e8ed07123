package activities

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"golang.org/x/sync/errgroup"

	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/sweep"
	"github.com/decom/decom/internal/teardown"
)

const (
	// A cluster whose first look takes longer than glanceTimeout, or has not had one after glancesTimeout, gets a sweep.
	// The sweeps of all others wait for that look.
	glanceTimeout  = 5 * time.Second
	glancesTimeout = 3 * time.Minute
	// mostGlances bounds the connections that looks at clusters which hang keep open.
	mostGlances = 16
	// sweepLane is the Gate's lane for these looks, which no cluster's runs share.
	sweepLane = "sweeps"
)

func (a *Activities) listClusters(ctx context.Context, selection teardown.ClusterSelection) ([]teardown.ClusterRef, error) {
	ctx, heartbeat := a.startHeartbeat(ctx, teardown.Progress{})
	defer heartbeat.stop()
	clusters, err := a.Clusters.OptedIn(ctx, a.Namespace)
	if err == nil && a.Installation != nil {
		var id teardown.Installation
		id, err = a.Installation.ID(ctx)
		for i := range clusters {
			clusters[i].Installation = id
		}
	}
	if err != nil || !selection.Unsettled {
		return clusters, err
	}
	return a.unsettled(ctx, clusters), ctx.Err()
}

// unsettled takes the first look of each cluster's sweep here, so that a healthy cluster needs no workflow.
func (a *Activities) unsettled(ctx context.Context, clusters []teardown.ClusterRef) []teardown.ClusterRef {
	ctx, cancel := context.WithTimeout(ctx, glancesTimeout)
	defer cancel()
	settled := make([]bool, len(clusters))
	var glances errgroup.Group
	glances.SetLimit(mostGlances)
	for i, cluster := range clusters {
		glances.Go(func() error {
			if leave, err := a.gate().Enter(ctx, sweepLane); err == nil {
				defer leave()
				ctx, cancel := context.WithTimeout(ctx, glanceTimeout)
				defer cancel()
				cluster.Installation.Temporal = activity.GetInfo(ctx).Namespace
				settled[i] = a.sweeper().Settled(ctx, cluster)
			}
			return nil
		})
	}
	_ = glances.Wait()
	var rest []teardown.ClusterRef
	for i, cluster := range clusters {
		if !settled[i] {
			rest = append(rest, cluster)
		}
	}
	return rest
}

func (a *Activities) sweepMembers(ctx context.Context, cluster teardown.ClusterRef) (teardown.SweepReport, error) {
	if err := a.handBackForeign(ctx, cluster.Installation); err != nil {
		return teardown.SweepReport{}, err
	}
	cluster.Installation.Temporal = activity.GetInfo(ctx).Namespace
	ctx, heartbeat := a.startHeartbeat(ctx, teardown.Progress{})
	defer heartbeat.stop()
	return a.sweeper().Sweep(ctx, cluster)
}

func (a *Activities) sweeper() sweep.Sweeper {
	sweeper := sweep.Sweeper{
		Clusters: a.Clusters, Management: a.Management, Dial: remote.NewDialer(a.Machines, a.Management), IsOpen: isOpen,
		Namespace: a.Namespace, Logger: a.Logger,
		Sleep: func(ctx context.Context, delay time.Duration) error { return sleep(ctx, delay, nil) },
	}
	if a.Installation != nil {
		sweeper.Serves = a.Installation.Serves
	}
	return sweeper
}
