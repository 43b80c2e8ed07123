// Package starter watches Machines: it holds the live ones, and keeps a run open for each that is asked to go.
package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"k8s.io/client-go/rest"

	"github.com/decom/decom/internal/config"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/machines/capi"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/workflows"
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
	// TaskQueue is the workers' queue; the default is "decom".
	TaskQueue string
	// Namespace, if set, is the only one watched.
	Namespace string
	// SweepInterval is the time between scheduled sweeps for dead etcd members; the default is 5 min.
	SweepInterval time.Duration
	// Logger defaults to slog's.
	Logger *slog.Logger
}

type starter struct {
	Options
	machines machines.Source
	sweeps   *sweeps
}

// Run watches until ctx ends. It needs no live worker, and catches up when Temporal has been away.
func Run(ctx context.Context, options Options) error {
	api, _, err := capi.Connect(ctx, options.Management)
	if err != nil {
		return err
	}
	options.TaskQueue = cmp.Or(options.TaskQueue, config.DefaultTaskQueue)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	options.SweepInterval = cmp.Or(options.SweepInterval, config.DefaultSweepInterval)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := &starter{Options: options, machines: api, sweeps: &sweeps{Options: options, machines: api, clusters: api}}
	go s.sweeps.keepSchedule(ctx)
	s.Logger.Info("Starter is watching Machines", "namespace", cmp.Or(s.Namespace, "all"), "taskQueue", s.TaskQueue)
	return api.Follow(ctx, s.Namespace, func(call context.Context, m teardown.Machine) (time.Duration, error) {
		s.sweeps.watch(ctx, m)
		return s.handle(call, m)
	})
}

// handle decides from the cache whether anything is due. What is due is decided again from a live reading.
func (s *starter) handle(ctx context.Context, m teardown.Machine) (time.Duration, error) {
	if m.Mode != teardown.ModeOff && m.Mode != teardown.ModeEnforce {
		s.Logger.Warn("Label decom.dev/mode has an unknown value, so no holds are placed or removed. Fix: set it to enforce, or remove it",
			"cluster", m.Target.Namespace+"/"+m.Target.Cluster, "value", m.Mode)
	}
	duty := teardown.Triage(m)
	again := time.Duration(0)
	var runErr error
	if duty.Run != "" {
		again, runErr = s.ensureRun(ctx, m, duty.Run)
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
	edit := machines.Edit{Hold: duty.Hold, ReleaseDrain: duty.LetGo, ReleaseTerminate: duty.LetGo, Forget: duty.Forget, Unmark: duty.Tidy}
	if edit == (machines.Edit{}) {
		return nil
	}
	if err := s.machines.Edit(ctx, &m, edit); err != nil {
		return err
	}
	s.Logger.Info("Updated a Machine's holds", "machine", m.Target.String(), "held", m.Held())
	return nil
}

func (s *starter) ensureRun(ctx context.Context, cached teardown.Machine, trigger teardown.Trigger) (time.Duration, error) {
	call, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	open, err := runs.IsOpen(call, s.Temporal, cached.Target.WorkflowID())
	switch {
	case err != nil:
		return 0, cannotStart(cached.Target, err)
	case open && cached.Record.Open == trigger:
		return openRunCheck, nil
	case open:
		return soon, nil
	}
	// A run records that it has served its trigger before it closes, so reading second cannot miss that.
	request := teardown.Request{Machine: cached.Target, Trigger: teardown.Triage(s.fresh(ctx, cached)).Run}
	if request.Trigger == "" {
		return 0, nil
	}
	run, err := s.Temporal.ExecuteWorkflow(call, client.StartWorkflowOptions{
		ID:                       request.Machine.WorkflowID(),
		TaskQueue:                s.TaskQueue,
		WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
		WorkflowIDReusePolicy:    enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
		WorkflowTaskTimeout:      5 * time.Second,
		Memo:                     map[string]any{teardown.ReportMemo: teardown.NewReport(request)},
		StaticSummary:            fmt.Sprintf("%s of `%s`", request.Trigger, teardown.Clip(request.Machine.String(), 160)),
	}, workflows.DecommissionName, request)
	if err != nil {
		return 0, cannotStart(request.Machine, err)
	}
	s.Logger.Info("Started a run", "machine", request.Machine.String(), "trigger", request.Trigger, "workflowID", run.GetID(), "runID", run.GetRunID())
	return soon, nil
}

func cannotStart(machine teardown.Target, err error) error {
	return fmt.Errorf("cannot start the run of Machine %s in Temporal: %w. Fix: restore Temporal, or %s",
		machine, err, teardown.ReleaseHint(machine))
}
