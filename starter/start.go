package starter

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/decom/decom/internal/flow"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/workflows"
)

func (s *starter) ensureRun(ctx context.Context, cached teardown.Machine, trigger teardown.Trigger) (time.Duration, error) {
	if teardown.Priority(cached, trigger, 0) == teardown.UrgentPriority {
		s.gate.GiveWay()
	} else {
		leave, err := s.gate.Enter(ctx, cached.Target.FairnessKey())
		if err != nil {
			return 0, err
		}
		defer leave()
	}
	call, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	asked := time.Now()
	open, err := runs.IsOpen(call, s.Temporal, cached.Target.WorkflowID())
	s.gate.Answered(flow.Temporal, time.Since(asked))
	switch {
	case err != nil:
		return 0, cannotStart(cached.Target, err)
	case open && cached.Record.Open == trigger:
		return s.checks.note(cached, trigger, openRunCheck), nil
	case open && s.checks.noted(cached, trigger):
		// This starter started the run, which has yet to begin.
		return s.checks.note(cached, trigger, soon), nil
	case open:
		return soon, nil
	}
	// A run records that it has served its trigger before it closes, so a reading made after the check cannot miss
	// that.
	trigger = teardown.Triage(s.current(ctx, cached)).Run
	if trigger == "" {
		return 0, nil
	}
	if err := s.start(ctx, cached, trigger); err != nil {
		return 0, err
	}
	return s.checks.note(cached, trigger, soon), nil
}

// current is fresh, but for a deletion that no run has touched it reads only the Machine, which is all that asks for that.
func (s *starter) current(ctx context.Context, cached teardown.Machine) teardown.Machine {
	if cached.Deleting() && cached.Held() {
		live, err := s.machines.Find(ctx, cached.Target.Namespace, cached.Target.Name)
		if err == nil && live.Target == cached.Target && live.Revision == cached.Revision && live.Record.Equal(cached.Record) && live.Held() && !live.Moving {
			return cached
		}
	}
	return s.fresh(ctx, cached)
}

// start opens a run, unless the Machine has one.
func (s *starter) start(ctx context.Context, m teardown.Machine, trigger teardown.Trigger) error {
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	request, workflow := teardown.Request{Machine: m.Target, Trigger: trigger, Installation: s.id}, workflows.DecommissionName
	if trigger.Planned() {
		request.Maintenance, workflow = m.Record.Maintenance.Name, workflows.MaintainMachineName
	}
	opening := teardown.Open(m, request, s.checks.openIn(m.Target))
	run, err := runs.Start(ctx, s.Temporal, m, client.StartWorkflowOptions{
		ID:                       m.Target.WorkflowID(),
		TaskQueue:                s.queue(ctx),
		WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
		WorkflowIDReusePolicy:    enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
		WorkflowTaskTimeout:      teardown.WorkflowTaskTimeout,
		Priority:                 temporal.Priority{PriorityKey: opening.Priority, FairnessKey: m.Target.FairnessKey()},
		Memo:                     opening.Memo(),
		StaticSummary:            opening.Summary,
		StaticDetails:            opening.Details,
	}, workflow, request)
	if err != nil {
		return cannotStart(m.Target, err)
	}
	s.Logger.Info("Started a run", "machine", m.Target.String(), "trigger", trigger, "workflowID", run.GetID(), "runID", run.GetRunID())
	return nil
}

func cannotStart(machine teardown.Target, err error) error {
	return fmt.Errorf("cannot start the run of Machine %s in Temporal: %w. Fix: restore Temporal, or %s",
		machine, err, teardown.ReleaseHint(machine))
}
