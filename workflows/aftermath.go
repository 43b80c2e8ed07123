package workflows

import (
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/decom/decom/internal/teardown"
)

// AftermathName is the workflow type that follows an observed deletion to its end, and reads back what that has left.
// It is apart from the observed run, whose plan is then there at once, however long the deletion takes.
const AftermathName = "Aftermath"

const (
	// aftermathChange marks the observed runs that start one.
	aftermathChange = "aftermath"
	// longestWatch ends the wait for a Machine that does not go.
	longestWatch = 7 * 24 * time.Hour
)

// startAftermath comes before the plan, since a control plane can leave etcd while that is being made.
func startAftermath(ctx workflow.Context, observation teardown.Observation) {
	if observation.Trigger != teardown.Deletion || workflow.GetVersion(ctx, aftermathChange, workflow.DefaultVersion, 1) < 1 {
		return
	}
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID: teardown.AftermathID(workflow.GetInfo(ctx).WorkflowExecution.ID), ParentClosePolicy: enums.PARENT_CLOSE_POLICY_ABANDON,
		StaticSummary: "Read back what the deletion leaves, and change nothing",
	})
	if err := workflow.ExecuteChildWorkflow(ctx, AftermathName, observation).GetChildWorkflowExecution().Get(ctx, nil); err != nil {
		workflow.GetLogger(ctx).Warn("Nobody reads back what the deletion leaves", "error", err)
	}
}

func (w Workflows) aftermath(ctx workflow.Context, observation teardown.Observation) (teardown.Aftermath, error) {
	options := w.waitingOptions(ctx)
	options.ScheduleToCloseTimeout, options.Summary = longestWatch, "Wait for the Machine to go, and see what remains"
	options.Priority = temporal.Priority{PriorityKey: teardown.BackgroundPriority}
	var after teardown.Aftermath
	if err := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), teardown.ReadBack, observation).Get(ctx, &after); err != nil {
		after.NotSeen = []string{"decom has not seen the Machine go: " + teardown.Clip(rootCause(err).Error(), 300)}
	}
	return after, workflow.UpsertMemo(ctx, map[string]any{teardown.AftermathMemo: after})
}
