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
		return s.checks.note(cached, trigger, openRunCheck), nil
	case open && s.checks.noted(cached, trigger):
		// This starter started the run, which has yet to begin.
		return s.checks.note(cached, trigger, soon), nil
	case open:
		return soon, nil
	}
	// A run records that it has served its trigger before it closes, so a reading made after the check cannot miss
	// that.
	request := teardown.Request{Machine: cached.Target, Trigger: teardown.Triage(s.fresh(ctx, cached)).Run}
	if request.Trigger == "" {
		return 0, nil
	}
	// That reading may have taken long, so the call to Temporal gets a timeout of its own.
	call, cancel = context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	run, err := runs.Start(call, s.Temporal, cached, client.StartWorkflowOptions{
		ID:                       request.Machine.WorkflowID(),
		TaskQueue:                s.TaskQueue,
		WorkflowIDConflictPolicy: enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING,
		WorkflowIDReusePolicy:    enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
		WorkflowTaskTimeout:      5 * time.Second,
		Memo:                     map[string]any{teardown.ReportMemo: teardown.NewReport(request)},
		StaticSummary:            teardown.Headline(titles[request.Trigger], cached),
		StaticDetails:            staticDetails(cached),
	}, workflows.DecommissionName, request)
	if err != nil {
		return 0, cannotStart(request.Machine, err)
	}
	s.Logger.Info("Started a run", "machine", request.Machine.String(), "trigger", request.Trigger, "workflowID", run.GetID(), "runID", run.GetRunID())
	return s.checks.note(cached, request.Trigger, soon), nil
}

var titles = map[teardown.Trigger]string{
	teardown.Deletion:      "Deletion",
	teardown.InfraDeletion: "Deletion of the infrastructure",
	teardown.Remediation:   "Remediation",
}

// staticDetails returns what the Temporal UI shows of a run even when no worker is alive.
func staticDetails(m teardown.Machine) string {
	facts := fmt.Sprintf("Cluster `%s`", m.Target.Cluster)
	if m.NodeName != "" {
		facts += fmt.Sprintf(", Node `%s`", teardown.Clip(m.NodeName, 253))
	}
	if m.ProviderID != "" {
		facts += fmt.Sprintf(", instance `%s`", teardown.Clip(m.ProviderID, 253))
	}
	return teardown.Markdown(facts) + ".\n\nEach step is an activity. Once the run has ended, its result lists what each step did and what was left over. " +
		teardown.Markdown(fmt.Sprintf("`%s` shows the same, and needs no worker.", m.Target.Command("status")))
}

func cannotStart(machine teardown.Target, err error) error {
	return fmt.Errorf("cannot start the run of Machine %s in Temporal: %w. Fix: restore Temporal, or %s",
		machine, err, teardown.ReleaseHint(machine))
}
