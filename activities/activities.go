// Package activities carries out the steps of a removal. Each one observes, decides, acts and confirms.
package activities

import (
	"context"
	"log/slog"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/crowd"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/slot"
	"github.com/decom/decom/internal/teardown"
)

// Activities holds what the steps depend on.
type Activities struct {
	Machines machines.API
	Clusters machines.Clusters
	Remedies machines.Remediator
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

	// Dial and IsOpen, if set, replace the workload cluster and Temporal.
	Dial   remote.Dialer
	IsOpen slot.IsOpen

	intake     crowd.Intake
	turnstiles crowd.Turnstiles
}

// Register registers one activity for each step, under the step's name, and those of the sweep.
func (a *Activities) Register(registry worker.ActivityRegistry) {
	for step, try := range leadingSteps() {
		registry.RegisterActivityWithOptions(func(ctx context.Context, in teardown.StepInput) (teardown.StepResult, error) {
			return newExecution(ctx, a, step, in).persist(ctx, steered(byPart(step, try)))
		}, activity.RegisterOptions{Name: string(step)})
	}
	registry.RegisterActivityWithOptions(a.listClusters, activity.RegisterOptions{Name: teardown.ListClusters})
	registry.RegisterActivityWithOptions(a.sweepMembers, activity.RegisterOptions{Name: teardown.SweepMembers})
	a.registerObserving(registry)
}

// byPart prefers the form that a step has where decom does not lead.
func byPart(step teardown.Step, leading stepFunc) stepFunc {
	forms := map[teardown.MachineAPI]stepFunc{teardown.OpenShift: gatedSteps()[step], teardown.Gardener: followedSteps()[step]}
	return func(ctx context.Context, a *attempt) (teardown.Outcome, error) {
		if form := forms[a.machine.Target.API]; form != nil {
			return form(ctx, a)
		}
		return leading(ctx, a)
	}
}

// stepFunc makes one attempt at a step from a fresh reading. An error brings another attempt, unless it is
// a teardown.Stop.
type stepFunc func(ctx context.Context, a *attempt) (teardown.Outcome, error)

func leadingSteps() map[teardown.Step]stepFunc {
	return map[teardown.Step]stepFunc{
		teardown.MarkDeleting:    markDeleting,
		teardown.DetachLB:        detachLB,
		teardown.Reboot:          reboot,
		teardown.Drain:           drainNode,
		teardown.LeaveEtcd:       leaveEtcd,
		teardown.DestroyVM:       destroyVM,
		teardown.DeleteNICs:      deleteNICs,
		teardown.PruneEtcd:       pruneEtcd,
		teardown.Assess:          assess,
		teardown.HandOver:        handOver,
		teardown.Restore:         restore,
		teardown.AwaitWithdrawal: awaitWithdrawal,
		teardown.Finish:          finish,
	}
}
