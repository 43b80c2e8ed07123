package starter

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/workflows"
)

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
