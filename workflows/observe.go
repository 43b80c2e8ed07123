package workflows

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/decom/decom/internal/teardown"
)

// ObserveName is the workflow type of a run that only looks.
const ObserveName = "Observe"

const (
	// lookTimeout is long enough for every step of a plan to time out on a system that hangs.
	lookTimeout = 4 * time.Minute
	// lookDeadline includes the wait for a worker. A plan that was made any later would say little about the trigger.
	lookDeadline = 10 * time.Minute
	lookTries    = 3
)

// observe records what each step would have done. It waits for no blocker, and its one activity only reads.
func observe(ctx workflow.Context, observation teardown.Observation) (teardown.Plan, error) {
	startAftermath(ctx, observation)
	look := workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout:    lookTimeout,
		ScheduleToCloseTimeout: lookDeadline,
		RetryPolicy:            &temporal.RetryPolicy{MaximumAttempts: lookTries},
		Summary:                "Work out what each step would do, and change nothing",
	})
	var plan teardown.Plan
	if err := workflow.ExecuteActivity(look, teardown.Look, observation).Get(ctx, &plan); err != nil {
		plan = teardown.NewPlan(observation.Request)
		plan.Abandon("decom could not look: " + teardown.Clip(rootCause(err).Error(), 500))
	}
	plan.Report = plan.Watched()
	workflow.SetCurrentDetails(ctx, describePlan(plan))
	err := workflow.UpsertMemo(ctx, map[string]any{teardown.ReportMemo: plan.Report})
	return plan, err
}

func describePlan(plan teardown.Plan) string {
	text := describeReport(plan.Report)
	if step := plan.FirstBlocked(); step != nil {
		text = paragraph("Would be blocked:", string(step.Step)+": "+step.Blocker.Error()) + text
	}
	return text
}

// rootCause drops the SDK's wrapping, which names event IDs.
func rootCause(err error) error {
	if failed, ok := errors.AsType[*temporal.ActivityError](err); ok && failed.Unwrap() != nil {
		return failed.Unwrap()
	}
	return err
}
