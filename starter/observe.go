package starter

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/workflows"
)

// observedRunLife ends a run that no worker takes.
const observedRunLife = 15 * time.Minute

// observe starts the run that a Machine in mode observe needs, if any. The cached reading is enough, since nothing
// holds the Machine and the run changes nothing. Temporal refuses a second run for the same trigger.
func (s *starter) observe(ctx context.Context, m teardown.Machine) (time.Duration, error) {
	observation, workflowID, due := teardown.Observe(m)
	if !due {
		return 0, nil
	}
	observation.Installation = s.id
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	run, err := runs.Start(ctx, s.Temporal, m, client.StartWorkflowOptions{
		ID:                                       workflowID,
		TaskQueue:                                s.queue(ctx),
		WorkflowIDReusePolicy:                    enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		WorkflowExecutionErrorWhenAlreadyStarted: true,
		WorkflowExecutionTimeout:                 observedRunLife,
		Memo:                                     map[string]any{teardown.ReportMemo: teardown.NewPlan(observation.Request).Report, teardown.AboutMemo: m.About()},
		StaticSummary:                            teardown.Headline("Observed "+string(observation.Trigger), m),
		StaticDetails:                            "The cluster is in mode `observe`. This run changes nothing: its result says what each step would have done.",
	}, workflows.ObserveName, observation)
	switch {
	case temporal.IsWorkflowExecutionAlreadyStartedError(err):
		return 0, nil
	case err != nil:
		return 0, fmt.Errorf("cannot record the observed %s of Machine %s in Temporal: %w. Fix: restore Temporal; nothing waits for this",
			observation.Trigger, m.Target, err)
	}
	s.Logger.Info("Started an observed run", "machine", m.Target.String(), "trigger", observation.Trigger, "workflowID", workflowID, "runID", run.GetRunID())
	return 0, nil
}
