// Package starter watches Machines: it holds the live ones, and keeps a run open for each that is asked to go. It also
// keeps a workflow open for each Maintenance.
package starter

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/decom/decom/internal/cloud/stackit"
	"github.com/decom/decom/internal/config"
	"github.com/decom/decom/internal/flow"
	"github.com/decom/decom/internal/installation"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/machines/registry"
	"github.com/decom/decom/internal/metrics"
	"github.com/decom/decom/internal/outage"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/stop"
	"github.com/decom/decom/internal/teardown"
)

const (
	// A run that was terminated in Temporal causes no event in Kubernetes, so open runs are checked at this interval.
	openRunCheck = 10 * time.Second
	// soon is the interval for a run that has yet to begin, or that must wait for another run to close.
	soon            = 2 * time.Second
	temporalTimeout = 5 * time.Second
)

// Options configure a starter.
type Options struct {
	// Management is the cluster that has the Machines.
	Management *rest.Config
	Temporal   client.Client
	// TemporalNamespace is the client's, to which the search attributes are added; the default is "default".
	TemporalNamespace string
	// TaskQueue is the workers' queue; the default is "decom". Once a worker polls the installation's own queue, whose
	// name begins with this one, runs go there.
	TaskQueue string
	// Namespace, if set, is the only one watched.
	Namespace string
	// SystemNamespace is decom's own, which has the stop switch and the Leases; the default is "decom-system". It must
	// be the workers'.
	SystemNamespace string
	// LeaderElect makes the starter stand by until it has the Lease decom-starter.
	LeaderElect bool
	// FailOpenAfter, if set, is how long Temporal may be unavailable before deleting worker machines are released,
	// and unhealthy ones are handed to their owners.
	FailOpenAfter time.Duration
	// SweepInterval is the time between scheduled sweeps for dead etcd members; the default is 5 min.
	SweepInterval time.Duration
	// Logger defaults to slog's.
	Logger *slog.Logger
	// Metrics, if set, is where Run registers its metrics. It can serve only one call.
	Metrics prometheus.Registerer
}

type starter struct {
	Options
	machines machines.Source
	clusters machines.Clusters
	remedies machines.Remediator
	// maintenances is nil in a management cluster without Cluster API.
	maintenances *maintenances
	metrics      *metrics.Starter
	checks       checks
	// gate paces the requests to Temporal for worker machines' removals.
	gate flow.Gate
	// locate names a Gardener Machine's VM, and reads no Secret.
	locate          func(context.Context, teardown.Machine) (teardown.Instance, error)
	finalizerClocks finalizerClocks

	installation *installation.Installation
	// id is what this starter's requests name. ownQueuePolled is set once a worker has been seen on its task queue.
	id             teardown.Installation
	ownQueuePolled atomic.Bool
	claims         *claims
	orphans        *orphans

	temporalOutage outage.Clock
	stopSwitch     stop.Switch
	// lastSwitch is the latest reading that succeeded, or nil.
	lastSwitch atomic.Pointer[stop.State]
}

// Run watches until ctx ends. It needs no live worker, and catches up when Temporal has been away.
func Run(ctx context.Context, options Options) error {
	// The watches and the leader election must be on the connection that is replaced when it is stuck.
	shared, err := kube.Share(options.Management)
	if err != nil {
		return err
	}
	options.Management = shared
	api, management, err := registry.Connect(ctx, options.Management)
	if err != nil {
		return err
	}
	options.TaskQueue = cmp.Or(options.TaskQueue, config.DefaultTaskQueue)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	api.LogLeftOut(options.Logger)
	options.SweepInterval = cmp.Or(options.SweepInterval, config.DefaultSweepInterval)
	options.SystemNamespace = cmp.Or(options.SystemNamespace, config.DefaultSystemNamespace)
	ctx, end := context.WithCancel(ctx)
	defer end()
	s := &starter{
		Options: options, machines: api, clusters: api, remedies: api, metrics: metrics.NewStarter(options.Metrics),
		installation: installation.New(management, options.SystemNamespace),
		stopSwitch:   stop.Switch{Client: management, Namespace: options.SystemNamespace},
		locate: func(ctx context.Context, m teardown.Machine) (teardown.Instance, error) {
			return stackit.Locate(ctx, management, m)
		},
	}
	if s.id, err = s.installation.ID(ctx); err != nil {
		return err
	}
	// A program may leave the option out whatever its client's namespace is, so the default stays out of the claims.
	s.id.Temporal, s.TemporalNamespace = s.TemporalNamespace, cmp.Or(s.TemporalNamespace, client.DefaultNamespace)
	s.claims, s.orphans = newClaims(s), newOrphans(s)
	if api.Fleets() != nil {
		s.maintenances = &maintenances{starter: s, management: management}
	}
	if s.FailOpenAfter > 0 {
		// A starter on standby times the outage too, so that a change of leader does not begin the wait again.
		go s.temporalOutage.Watch(ctx, func(ctx context.Context) error { return outage.Probe(ctx, s.Temporal) })
	}
	if s.LeaderElect {
		return s.whileLeading(ctx, s.watchMachines)
	}
	return s.watchMachines(ctx)
}

func (s *starter) watchMachines(ctx context.Context) error {
	s.metrics.Lead(true)
	defer s.metrics.Lead(false)
	// Another starter may have led since this one last did.
	s.claims.clusters.Clear()
	s.orphans.forget()
	s.finalizerClocks.forget()
	sweeps := &sweeps{starter: s}
	go sweeps.keepSchedule(ctx)
	go s.orphans.keepLooking(ctx)
	if s.maintenances != nil {
		go s.maintenances.follow(ctx)
	}
	go runs.RegisterAttributes(ctx, s.Temporal, s.TemporalNamespace, s.Logger)
	go wait.UntilWithContext(ctx, s.recountHolds, openRunCheck)
	go wait.UntilWithContext(ctx, s.listOpenRuns, openRunCheck)
	s.Logger.Info("Starter is watching Machines", "namespace", cmp.Or(s.Namespace, "all"), "taskQueue", s.TaskQueue)
	return s.machines.Follow(ctx, s.Namespace, func(call context.Context, m teardown.Machine) (time.Duration, error) {
		s.orphans.saw(m)
		s.finalizerClocks.saw(m)
		if m.Gone {
			s.checks.forget(m.Target)
			return 0, nil
		}
		s.metrics.Saw(m)
		again, err := s.handle(call, m)
		if s.claims.own(m.Target) {
			sweeps.watch(ctx, m)
		}
		return again, err
	})
}

// queue returns the task queue for new workflows. That is the installation's own, which no other installation's worker
// polls. But workers of an earlier version, and programs that register decom's activities with a worker of their own,
// poll only the configured queue, so that is used until a worker has been seen on the other.
func (s *starter) queue(ctx context.Context) string {
	own := s.id.Queue(s.TaskQueue)
	if !s.ownQueuePolled.Load() {
		description, _ := s.Temporal.DescribeTaskQueue(ctx, own, enums.TASK_QUEUE_TYPE_ACTIVITY)
		if len(description.GetPollers()) == 0 {
			return s.TaskQueue
		}
		s.ownQueuePolled.Store(true)
	}
	return own
}

// recountHolds looks for held Machines that have vanished, whose UIDs Follow no longer knows.
func (s *starter) recountHolds(ctx context.Context) {
	for _, target := range s.metrics.Unseen(openRunCheck + soon) {
		if m, err := s.machines.Find(ctx, target.Namespace, target.Name); err == nil && m.Target.UID != target.UID {
			s.metrics.Saw(teardown.Machine{Target: target, Gone: true})
		}
	}
}

// uninstalled reports whether decom has left a namespace's Machines for good. It is called after they were read, so it sees
// any uninstall that took the holds off. If the switch cannot be read, its last state is used. That is safe, because
// holds only protect, and runs do not act while they cannot read the switch.
func (s *starter) uninstalled(ctx context.Context, namespace string) bool {
	if state, err := s.stopSwitch.Read(ctx); err == nil {
		s.lastSwitch.Store(&state)
		return state.Uninstalled(namespace)
	}
	last := s.lastSwitch.Load()
	return last != nil && last.Uninstalled(namespace)
}

// handle decides from the cache whether anything is due. What is due is decided again from a live reading.
func (s *starter) handle(ctx context.Context, m teardown.Machine) (time.Duration, error) {
	if m.Mode != teardown.ModeOff && m.Mode != teardown.ModeEnforce && m.Mode != teardown.ModeObserve {
		s.Logger.Warn("Label decom.dev/mode has an unknown value, so no holds are placed or removed. Fix: set it to enforce or observe, or remove it",
			"cluster", m.Target.Namespace+"/"+m.Target.Cluster, "value", m.Mode)
	}
	duty := teardown.Triage(m)
	if remaining := s.checks.untilDue(m, duty.Run); remaining > 0 && duty == (teardown.Duty{Run: duty.Run}) && !s.finalizerIsDue(m) {
		return remaining, nil
	}
	// A cluster is claimed at first sight, so that a second installation says at once that it has nothing to do there.
	if duty.Hold || duty.Run != "" || m.OptedIn() && (duty != teardown.Duty{} || !s.claims.known(m.Target)) {
		// Neither turning the switch off nor the end of a claim causes an event on the Machine, so the starter checks again.
		if s.uninstalled(ctx, m.Target.Namespace) {
			return openRunCheck, nil
		}
		if rival, err := s.claims.take(ctx, m.Target); rival != nil || err != nil {
			return openRunCheck, err
		}
	}
	if s.failOpenIsDue(m) {
		return s.failOpen(ctx, m)
	}
	var finalizerErr error
	if s.finalizerIsDue(m) {
		var removed bool
		if removed, finalizerErr = s.removeFinalizer(ctx, m.Target); removed {
			return 0, nil
		}
	}
	again := time.Duration(0)
	var runErr error
	if duty.Run != "" {
		again, runErr = s.ensureRun(ctx, m, duty.Run)
	} else if m.Mode == teardown.ModeObserve {
		again, runErr = s.observe(ctx, m)
	}
	var markErr error
	if duty.Hold || duty.LetGo || duty.Forget || duty.Tidy {
		markErr = s.fixMarks(ctx, m)
	}
	if errors.Is(markErr, teardown.ErrChanged) {
		again, markErr = soon, nil
	}
	return again, errors.Join(finalizerErr, runErr, markErr)
}

// fresh reads the Machine uncached. If the objects around it are broken the cached reading stands: Edit checks
// the Machine itself, and a run reports the fault.
func (s *starter) fresh(ctx context.Context, cached teardown.Machine) teardown.Machine {
	if m, err := s.machines.Read(ctx, cached.Target); err == nil {
		return m
	}
	return cached
}

func (s *starter) fixMarks(ctx context.Context, cached teardown.Machine) error {
	m := s.fresh(ctx, cached)
	duty := teardown.Triage(m)
	if duty.Tidy && m.Infra.PausedByDecom {
		if err := s.machines.Unpause(ctx, m.Infra.Ref); err != nil {
			return err
		}
	}
	// Holds that only this later reading lacks may have been uninstalled just now.
	duty.Hold = duty.Hold && teardown.Triage(cached).Hold
	edit := machines.Edit{Hold: duty.Hold, ReleaseDrain: duty.LetGo, ReleaseTerminate: duty.LetGo, ReleaseFinalizer: duty.LetGo, Forget: duty.Forget, Unmark: duty.Tidy}
	if edit == (machines.Edit{}) {
		return nil
	}
	if err := s.machines.Edit(ctx, &m, edit); err != nil {
		return err
	}
	s.Logger.Info("Updated a Machine's holds", "machine", m.Target.String(), "held", m.Held())
	return nil
}
