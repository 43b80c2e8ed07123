// Package activities is Temporal's side of a step: registration, the loop of passes, and heartbeats. It makes no
// decision. Those are in internal/steps, and internal/step carries them out.
package activities

import (
	"context"
	"log/slog"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/installation"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps/sets"
	"github.com/decom/decom/internal/sweep"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/throttle"
)

// Activities holds what the steps depend on.
type Activities struct {
	Machines machines.API
	Clusters machines.Clusters
	Remedies machines.Remediator
	// Installation, if set, keeps the authority of runs, and keeps this worker off other installations' work.
	Installation *installation.Installation
	// Events, if set, records blockers on Machines.
	Events machines.Events
	// Management is an uncached client for the management cluster.
	Management client.Client
	Clouds     []cloud.Provider
	// Namespace, if set, is the only one whose Machines are acted on.
	Namespace string
	// DetachSettle is how long a machine must stay out of its load balancers before that counts.
	DetachSettle time.Duration
	// ProviderGrace is how long a provider gets to destroy a VM before decom does.
	ProviderGrace time.Duration
	// ConcurrentReboots is how many machines of a cluster may be rebooting at once.
	ConcurrentReboots int
	Logger            *slog.Logger

	runLimit  throttle.RunLimit
	passLimit throttle.PassLimit
}

// Register registers one activity for each step, under the step's name, and those of observed runs and of the sweep.
func (a *Activities) Register(registry worker.ActivityRegistry) {
	for _, name := range teardown.Activities() {
		registry.RegisterActivityWithOptions(func(ctx context.Context, in teardown.StepInput) (teardown.StepResult, error) {
			return a.admitStep(ctx, name, in)
		}, activity.RegisterOptions{Name: string(name)})
	}
	registry.RegisterActivityWithOptions(a.observe, activity.RegisterOptions{Name: teardown.Look})
	registry.RegisterActivityWithOptions(a.listClusters, activity.RegisterOptions{Name: teardown.ListClusters})
	registry.RegisterActivityWithOptions(a.sweepMembers, activity.RegisterOptions{Name: teardown.SweepMembers})
}

// Plan returns what each step of the Machine's deletion would do now, whether or not it has opted in.
// It needs no Temporal, and changes nothing.
func (a *Activities) Plan(ctx context.Context, target teardown.Target) (teardown.Plan, error) {
	runner, err := a.runner()
	if err != nil {
		return teardown.Plan{}, err
	}
	return runner.Plan(ctx, target)
}

func (a *Activities) observe(ctx context.Context, in teardown.Observation) (teardown.Plan, error) {
	if err := a.handBackForeign(ctx, in.Installation); err != nil {
		return teardown.Plan{}, err
	}
	runner, err := a.runner()
	if err != nil {
		return teardown.Plan{}, err
	}
	return runner.Observe(ctx, in)
}

func (a *Activities) listClusters(ctx context.Context) ([]teardown.ClusterRef, error) {
	clusters, err := a.Clusters.OptedIn(ctx, a.Namespace)
	if err != nil || a.Installation == nil {
		return clusters, err
	}
	id, err := a.Installation.ID(ctx)
	for i := range clusters {
		clusters[i].Installation = id
	}
	return clusters, err
}

func (a *Activities) sweepMembers(ctx context.Context, cluster teardown.ClusterRef) (teardown.SweepReport, error) {
	if err := a.handBackForeign(ctx, cluster.Installation); err != nil {
		return teardown.SweepReport{}, err
	}
	cluster.Installation.Temporal = activity.GetInfo(ctx).Namespace
	ctx, end := context.WithCancel(ctx)
	defer end()
	go resumeHeartbeat(ctx, teardown.Progress{}).beat(ctx)
	sweeper := sweep.Sweeper{
		Clusters: a.Clusters, Management: a.Management, Dial: remote.NewDialer(a.Machines, a.Management), IsOpen: isOpen,
		Namespace: a.Namespace, Logger: a.Logger,
		Sleep: func(ctx context.Context, delay time.Duration) error { return sleep(ctx, delay, nil) },
	}
	if a.Installation != nil {
		sweeper.Serves = a.Installation.Serves
	}
	return sweeper.Sweep(ctx, cluster)
}

// runner is made for each use, since a program may set the fields at any time before that.
func (a *Activities) runner() (*step.Runner, error) {
	all, err := sets.All()
	runner := &step.Runner{
		Sets: all, Machines: a.Machines, Remedies: a.Remedies, Events: a.Events, Management: a.Management, Clouds: a.Clouds,
		Dial: remote.NewDialer(a.Machines, a.Management), IsOpen: isOpen, Namespace: a.Namespace,
		DetachSettle: a.DetachSettle, ProviderGrace: a.ProviderGrace, ConcurrentReboots: a.ConcurrentReboots, Logger: a.Logger,
	}
	if a.Installation != nil {
		runner.Installation = a.Installation
	}
	return runner, err
}

// handBackForeign fails an activity of another installation that shares the task queue, so that Temporal offers it to
// another worker. This worker's cluster has none of its Machines, which would pass for their being gone.
func (a *Activities) handBackForeign(ctx context.Context, wanted teardown.Installation) error {
	if a.Installation == nil || wanted == (teardown.Installation{}) {
		return nil
	}
	own, err := a.Installation.ID(ctx)
	if err != nil || own.Is(wanted) {
		return err
	}
	return benign("waiting for a worker of "+wanted.String(), teardown.OtherInstallation, nil)
}

// benign returns a failure that is part of ordinary work, so that Temporal's SDK does not log it as an error.
func benign(message, failureType string, cause error) error {
	return temporal.NewApplicationErrorWithOptions(message, failureType,
		temporal.ApplicationErrorOptions{Category: temporal.ApplicationErrorCategoryBenign, Cause: cause})
}

func isOpen(ctx context.Context, workflowID string) (bool, error) {
	return runs.IsOpen(ctx, activity.GetClient(ctx), workflowID)
}
