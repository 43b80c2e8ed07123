package workflows

import (
	"errors"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/decom/decom/internal/teardown"
)

// customStepsChange marks the runs that carry out the custom steps which their first activity has listed.
const customStepsChange = "custom-steps"

// child is the workflow of a custom step. The step's activity goes on beside it, and so keeps the holds, the timeout and
// the policy as for any other kind.
type child struct {
	state  teardown.ChildState
	result workflow.ChildWorkflowFuture
	cancel workflow.CancelFunc
}

// fixCustomSteps takes the list from the first step's result, which is in the history. No later change to a CustomStep can
// therefore alter a replay.
func (r *run) fixCustomSteps(ctx workflow.Context) {
	if listed := r.inventory.CustomSteps; len(listed) > 0 && workflow.GetVersion(ctx, customStepsChange, workflow.DefaultVersion, 1) >= 1 {
		r.custom = listed
		r.report.AddCustomSteps(listed)
	}
}

// doCustom runs the steps of a point, one after another.
func (r *run) doCustom(ctx workflow.Context, point teardown.Point) {
	for _, step := range r.custom.At(point) {
		r.do(ctx, step)
	}
}

// customInput is the zero value for a step of decom's own.
func (t *task) customInput() (input teardown.CustomInput) {
	if !t.step.IsCustom() {
		return input
	}
	input.Step, input.Try = t.step, t.try
	if t.child != nil {
		input.Child = new(t.child.state)
	}
	return input
}

// tryAgain begins a new try of a custom step that has failed. One that is only slow goes on as it is.
func (t *task) tryAgain(at time.Time) {
	childFailed := t.child != nil && t.child.state.Failure != ""
	if blocker := t.progress.Blocker; childFailed || blocker != nil && blocker.Reason == teardown.ReasonCustomStep {
		t.try = at.UTC().Format(time.RFC3339Nano)
	}
	if childFailed {
		t.child = nil
	}
}

func (t *task) startChild(ctx workflow.Context, wanted teardown.Child) {
	options := workflow.ChildWorkflowOptions{
		WorkflowID: wanted.WorkflowID(), TaskQueue: wanted.TaskQueue, WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
		ParentClosePolicy: enums.PARENT_CLOSE_POLICY_REQUEST_CANCEL, StaticSummary: teardown.Markdown("Step `" + string(t.step) + "`"),
	}
	ctx, cancel := workflow.WithCancel(workflow.WithChildOptions(ctx, options))
	t.child = &child{
		state:  teardown.ChildState{Type: wanted.Type, TaskQueue: wanted.TaskQueue},
		result: workflow.ExecuteChildWorkflow(ctx, wanted.Type, wanted.Input), cancel: cancel,
	}
}

// childRuns reports whether the task has a child whose end it has yet to hear of.
func (t *task) childRuns() bool { return t.child != nil && !t.child.state.Ended }

// childEnded starts the step's activity again, which judges the result.
func (t *task) childEnded(ctx workflow.Context) {
	t.child.state.Ended = true
	if err := t.child.result.Get(ctx, nil); err != nil {
		if failed, ok := errors.AsType[*temporal.ChildWorkflowExecutionError](err); ok && failed.Unwrap() != nil {
			err = failed.Unwrap()
		}
		t.child.state.Failure = teardown.Clip(teardown.OneLine(rootCause(err).Error()), 300)
	}
	t.interrupt()
}
