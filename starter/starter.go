// Package starter watches Machines: it holds the live ones, and keeps a run open for each that is asked to go.
package starter

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/sdk/client"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/decom/decom/internal/config"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/machines/registry"
	"github.com/decom/decom/internal/metrics"
	"github.com/decom/decom/internal/outage"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/stop"
	"github.com/decom/decom/internal/teardown"
)

const (
	// A run that was terminated in Temporal brings no event in Kubernetes, so open runs are looked at again.
	openRunCheck = 10 * time.Second
	// soon is for a run that has yet to begin, or that must wait for another to close.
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
	// TaskQueue is the workers' queue; the default is "decom".
	TaskQueue string
	// Namespace, if set, is the only one watched.
	Namespace string
	// SystemNamespace is decom's own, which has the stop switch and the Lease; the default is "decom-system".
	SystemNamespace string
	// LeaderElect makes the starter stand by until it has the Lease decom-starter.
	LeaderElect bool
	// FailOpenAfter, if set, is how long Temporal may be away before deleting workers are released.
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
	metrics  *metrics.Starter
	checks   checks

	temporalOutage outage.Clock
	stopSwitch     stop.Switch
	// lastSwitch is the latest reading that succeeded, or nil.
	lastSwitch atomic.Pointer[stop.State]
}

// Run watches until ctx ends. It needs no live worker, and catches up when Temporal has been away.
func Run(ctx context.Context, options Options) error {
	api, management, err := registry.Connect(ctx, options.Management)
	if err != nil {
		return err
	}
	options.TaskQueue = cmp.Or(options.TaskQueue, config.DefaultTaskQueue)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	options.SweepInterval = cmp.Or(options.SweepInterval, config.DefaultSweepInterval)
	options.SystemNamespace = cmp.Or(options.SystemNamespace, config.DefaultSystemNamespace)
	ctx, end := context.WithCancel(ctx)
	defer end()
	s := &starter{
		Options: options, machines: api, clusters: api, metrics: metrics.NewStarter(options.Metrics),
		stopSwitch: stop.Switch{Client: management, Namespace: options.SystemNamespace},
	}
	if s.FailOpenAfter > 0 {
		// A starter that stands by keeps the time too, so that a hand-over does not begin the wait again.
		go s.temporalOutage.Watch(ctx, func(ctx context.Context) error { return outage.Probe(ctx, s.Temporal) })
	}
	if s.LeaderElect {
		return s.whileLeading(ctx, s.follow)
	}
	return s.follow(ctx)
}

func (s *starter) follow(ctx context.Context) error {
	s.metrics.Lead(true)
	defer s.metrics.Lead(false)
	sweeps := &sweeps{Options: s.Options, machines: s.machines, clusters: s.clusters}
	go sweeps.keepSchedule(ctx)
	go runs.RegisterAttributes(ctx, s.Temporal, cmp.Or(s.TemporalNamespace, client.DefaultNamespace), s.Logger)
	go wait.UntilWithContext(ctx, s.recountHolds, openRunCheck)
	go wait.Until(s.checks.prune, openRunCheck, ctx.Done())
	s.Logger.Info("Starter is watching Machines", "namespace", cmp.Or(s.Namespace, "all"), "taskQueue", s.TaskQueue)
	return s.machines.Follow(ctx, s.Namespace, func(call context.Context, m teardown.Machine) (time.Duration, error) {
		s.metrics.Saw(m)
		sweeps.watch(ctx, m)
		return s.handle(call, m)
	})
}

// recountHolds looks for held Machines that have vanished, of which Follow says nothing.
func (s *starter) recountHolds(ctx context.Context) {
	for _, target := range s.metrics.Unseen(openRunCheck + soon) {
		if m, err := s.machines.Find(ctx, target.Namespace, target.Name); err == nil && m.Target.UID != target.UID {
			s.metrics.Saw(teardown.Machine{Target: target, Gone: true})
		}
	}
}

// uninstalled reports whether decom has left a Machine for good. It is asked after the Machine was read, so it
// knows of any uninstall that took the holds off. A switch that cannot be read counts as it last was: holds only
// protect, and runs do not act while they cannot read it.
func (s *starter) uninstalled(ctx context.Context, m teardown.Machine) bool {
	if state, err := s.stopSwitch.Read(ctx); err == nil {
		s.lastSwitch.Store(&state)
		return state.Uninstalled(m.Target.Namespace)
	}
	last := s.lastSwitch.Load()
	return last != nil && last.Uninstalled(m.Target.Namespace)
}

// handle decides from the cache whether anything is due. What is due is decided again from a live reading.
func (s *starter) handle(ctx context.Context, m teardown.Machine) (time.Duration, error) {
	if m.Mode != teardown.ModeOff && m.Mode != teardown.ModeEnforce && m.Mode != teardown.ModeObserve {
		s.Logger.Warn("Label decom.dev/mode has an unknown value, so no holds are placed or removed. Fix: set it to enforce or observe, or remove it",
			"cluster", m.Target.Namespace+"/"+m.Target.Cluster, "value", m.Mode)
	}
	duty := teardown.Triage(m)
	if rest := s.checks.rest(m, duty.Run); rest > 0 && duty == (teardown.Duty{Run: duty.Run}) {
		return rest, nil
	}
	if (duty.Hold || duty.Run != "") && s.uninstalled(ctx, m) {
		// Lifting the switch brings no event.
		return openRunCheck, nil
	}
	if s.failOpenIsDue(m) {
		return s.failOpen(ctx, m)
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
	return again, errors.Join(runErr, markErr)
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
