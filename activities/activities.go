// Package activities is Temporal's side of a step: registration, the loop of passes, heartbeats and parking. It
// makes no decision. Those are in internal/steps, and internal/step carries them out.
package activities

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"
	temporalclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/config"
	"github.com/decom/decom/internal/custom"
	"github.com/decom/decom/internal/flow"
	"github.com/decom/decom/internal/installation"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps/sets"
	"github.com/decom/decom/internal/teardown"
)

// Activities holds what the steps depend on.
type Activities struct {
	Machines machines.API
	Clusters machines.Clusters
	Remedies machines.Remediator
	// Fleets, if set, lets Maintenances be carried out, and Halted says why none may change anything in a namespace now.
	Fleets machines.Fleets
	Halted func(ctx context.Context, namespace string) error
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
	// ServiceDrainTime is how long Service load balancers get to drop a Node, from its cordon until its VM may go.
	ServiceDrainTime time.Duration
	// HelperImage and HelperNamespace are those of the Pod that stops a control plane's API server.
	HelperImage, HelperNamespace string
	// SystemNamespace is decom's own, which has the Secrets of custom steps and of receivers; the default is "decom-system".
	SystemNamespace string
	// NotifySecrets name the Secrets that describe the receivers of notifications, and NotifyAfter is how long a step is
	// blocked before they are told.
	NotifySecrets []string
	NotifyAfter   time.Duration
	// UIAddress, if set, is that of the Temporal UI, to which notifications then link.
	UIAddress string
	Logger    *slog.Logger

	// Temporal, if set, is the worker's client, and sends the heartbeats. The SDK's own way gives up on one after a second,
	// and ends the attempt if Temporal turns one away, so that a slow Temporal restarts the steps.
	Temporal temporalclient.Client
	// Gate, if set, is the flow control that the worker's polls and its management client share.
	Gate *flow.Gate

	ownGate flow.Gate
	// lately has the management API's recent answers that authorise nothing, for the removals of worker machines.
	lately     kube.Replies
	initLately sync.Once
	// catalogue is shared by all steps, which then share its watch.
	catalogue     step.Catalogue
	initCatalogue sync.Once
	// residents counts the steps that wait inside their activities.
	residents atomic.Int32
}

// Register registers one activity for each step, under the step's name, and those of observed runs, of notifications, of
// Maintenances and of the sweep.
func (a *Activities) Register(registry worker.ActivityRegistry) {
	for _, name := range teardown.Activities() {
		registry.RegisterActivityWithOptions(func(ctx context.Context, in teardown.StepInput) (teardown.StepResult, error) {
			return a.admitStep(ctx, name, in)
		}, activity.RegisterOptions{Name: string(name)})
	}
	registry.RegisterActivityWithOptions(a.observe, activity.RegisterOptions{Name: teardown.Look})
	registry.RegisterActivityWithOptions(a.readBack, activity.RegisterOptions{Name: teardown.ReadBack})
	registry.RegisterActivityWithOptions(a.deliver, activity.RegisterOptions{Name: teardown.Deliver})
	registry.RegisterActivityWithOptions(a.coordinate, activity.RegisterOptions{Name: teardown.Coordinate})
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

// runner is made for each use, since a program may set the fields at any time before that.
func (a *Activities) runner() (*step.Runner, error) {
	all, err := sets.All()
	runner := &step.Runner{
		Sets: all, Machines: a.Machines, Remedies: a.Remedies, Fleets: a.Fleets, Events: a.Events, Management: a.Management, Clouds: a.Clouds,
		Dial: remote.NewDialer(a.Machines, a.Management), IsOpen: isOpen, Namespace: a.Namespace,
		DetachSettle: a.DetachSettle, ProviderGrace: a.ProviderGrace, ConcurrentReboots: a.ConcurrentReboots, Logger: a.Logger,
		ServiceDrainTime: a.ServiceDrainTime, HelperImage: a.HelperImage, HelperNamespace: a.HelperNamespace,
	}
	if a.Installation != nil {
		runner.Installation = a.Installation
	}
	a.initCatalogue.Do(func() {
		if a.Management != nil {
			a.catalogue = &custom.Catalogue{Client: a.Management, Namespace: a.systemNamespace()}
		}
	})
	runner.Catalogue = a.catalogue
	return runner, err
}

func (a *Activities) systemNamespace() string {
	return cmp.Or(a.SystemNamespace, config.DefaultSystemNamespace)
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
	return handBack("waiting for a worker of "+wanted.String(), teardown.OtherInstallation, nil)
}

// handBack returns the failure with which an activity asks to go on soon, on any worker. It is benign, so that Temporal's
// SDK does not log it as an error. Its own delay keeps the retry from backing off, and a worker's activities from all
// returning at once.
func handBack(message, failureType string, cause error) error {
	return temporal.NewApplicationErrorWithOptions(message, failureType, temporal.ApplicationErrorOptions{
		Category: temporal.ApplicationErrorCategoryBenign, Cause: cause, NextRetryDelay: time.Second/2 + rand.N(time.Second),
	})
}

func isOpen(ctx context.Context, workflowID string) (bool, error) {
	return runs.IsOpen(ctx, activity.GetClient(ctx), workflowID)
}
