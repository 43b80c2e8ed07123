package workflows

import (
	"cmp"
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

const (
	// MaintainName is the workflow type of a Maintenance as a whole. Each machine's run is its child.
	MaintainName = "Maintain"
	// MaintenanceChangedSignal tells Maintain that its object has changed, which ends the wait for a window.
	MaintenanceChangedSignal = "maintenance-changed"

	// longestHistory is the number of events after which Maintain continues as new. It is far below Temporal's warning at
	// 10,240, so that a replay stays quick and the UI readable.
	longestHistory = 2000
)

// maintain serves a Maintenance until it has ended. All that must last is in the object's status, so a new run needs nothing
// of the last.
func (w Workflows) maintain(ctx workflow.Context, maintenance teardown.MaintenanceRef) (teardown.MaintenanceProgress, error) {
	changes := workflow.GetSignalChannelWithOptions(ctx, MaintenanceChangedSignal, workflow.SignalChannelOptions{
		Description: "Sent by the starter when the Maintenance changes. It only brings the next look at that forward",
	})
	input := teardown.CoordinateInput{MaintenanceRef: maintenance}
	for {
		for changes.ReceiveAsync(nil) {
			// The next pass reads whatever has changed.
			continue
		}
		if info := workflow.GetInfo(ctx); info.GetCurrentHistoryLength() > longestHistory || info.GetContinueAsNewSuggested() {
			return input.Shown, workflow.NewContinueAsNewError(ctx, MaintainName, maintenance)
		}
		var next teardown.CoordinateResult
		if err := workflow.ExecuteActivity(w.coordinateOptions(ctx), teardown.Coordinate, input).Get(ctx, &next); err != nil {
			return input.Shown, err
		}
		input.Shown = next.Progress
		workflow.SetCurrentDetails(ctx, describeMaintenance(next.Progress))
		if next.Ended {
			return next.Progress, nil
		}
		w.startMachines(ctx, next.Start)
		if next.Rest > 0 {
			rest(ctx, next.Rest, changes)
		}
	}
}

func (w Workflows) coordinateOptions(ctx workflow.Context) workflow.Context {
	options := w.waitingOptions(ctx)
	options.TaskQueue, options.Summary = w.UrgentQueue, "Begin the machines that are due, and follow those under way"
	return workflow.WithActivityOptions(ctx, options)
}

// startMachines does not wait for the runs, which outlive this one. A start fails if the Machine has an open run, and the
// next pass then sees what that is for.
func (w Workflows) startMachines(ctx workflow.Context, openings []teardown.Opening) {
	if len(openings) == 0 {
		return
	}
	// A child with an attribute that Temporal does not know fails the workflow task, whose next attempt asks again.
	var searchable bool
	answer := workflow.SideEffectWithOptions(ctx, workflow.SideEffectOptions{Summary: searchableSummary},
		func(workflow.Context) any { return w.Searchable != nil && w.Searchable() })
	searchable = answer.Get(&searchable) == nil && searchable

	var children []workflow.ChildWorkflowFuture
	for _, opening := range openings {
		machine := opening.Request.Machine
		options := workflow.ChildWorkflowOptions{
			WorkflowID: machine.WorkflowID(), WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
			ParentClosePolicy: enums.PARENT_CLOSE_POLICY_ABANDON, WorkflowTaskTimeout: teardown.WorkflowTaskTimeout,
			Priority: temporal.Priority{PriorityKey: opening.Priority, FairnessKey: machine.FairnessKey()},
			Memo:     opening.Memo(), StaticSummary: opening.Summary, StaticDetails: opening.Details,
		}
		if searchable {
			options.TypedSearchAttributes = runs.Attributes(machine, opening.About.Role)
		}
		children = append(children, workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, options), MaintainMachineName, opening.Request))
	}
	for _, child := range children {
		if err := child.GetChildWorkflowExecution().Get(ctx, nil); err != nil {
			workflow.GetLogger(ctx).Info("A machine's run was not started", "error", err)
		}
	}
}

// rest waits on a timer, which needs no worker, until that fires or the Maintenance changes.
func rest(ctx workflow.Context, duration time.Duration, changes workflow.ReceiveChannel) {
	ctx, cancel := workflow.WithCancel(ctx)
	defer cancel()
	timer := workflow.NewTimerWithOptions(ctx, duration, workflow.TimerOptions{Summary: "Wait until a machine may be begun"})
	workflow.NewSelector(ctx).AddFuture(timer, func(workflow.Future) {}).AddReceive(changes, func(workflow.ReceiveChannel, bool) {}).Select(ctx)
}

func describeMaintenance(progress teardown.MaintenanceProgress) string {
	return paragraph(cmp.Or(progress.Phase, "Stopped")+":", teardown.Clip(progress.Message, 1000)) +
		fmt.Sprintf("%d of %d done, %d skipped, %d failed. Each machine's run is a child of this one.\n", progress.Done, progress.Total, progress.Skipped, progress.Failed)
}
