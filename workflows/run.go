package workflows

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/decom/decom/internal/teardown"
)

// heartbeatTimeout is how long a killed worker delays a step.
const heartbeatTimeout = 6 * time.Second

// run is the state of one removal.
type run struct {
	report teardown.Report
	// trigger is the request being served now. A deletion takes over from a remediation.
	trigger   teardown.Trigger
	inventory teardown.Inventory
	vm        teardown.Power
	// err is why the run was cut short by Temporal, as by a cancellation.
	err error
}

func newRun(request teardown.Request) *run {
	return &run{report: teardown.NewReport(request), trigger: request.Trigger}
}

// stepOptions hold for every step. A step waits inside its activity for as long as it must, so only the
// heartbeat tells a dead worker from a blocked step.
func stepOptions(ctx workflow.Context) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: 24 * time.Hour,
		HeartbeatTimeout:    heartbeatTimeout,
		WaitForCancellation: true,
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: time.Second, MaximumInterval: time.Second},
	})
}

// treat runs a step of a remediation, unless a deletion has taken over.
func (r *run) treat(ctx workflow.Context, step teardown.Step) {
	if r.trigger == teardown.Remediation {
		r.do(ctx, step)
	}
}

// do runs steps side by side, unless the run has ended early.
func (r *run) do(ctx workflow.Context, steps ...teardown.Step) {
	if r.err != nil || r.report.Stopped != "" {
		for _, step := range steps {
			*r.report.Outcome(step) = teardown.Outcome{Step: step, State: teardown.Skipped, Summary: "the run stopped"}
		}
		return
	}
	running := workflow.NewSelector(ctx)
	for _, step := range steps {
		*r.report.Outcome(step) = teardown.Outcome{Step: step, State: teardown.Running, Started: workflow.Now(ctx)}
		running.AddFuture(workflow.ExecuteActivity(stepOptions(ctx), string(step), r.input()), func(f workflow.Future) { r.ended(ctx, step, f) })
	}
	for range steps {
		r.publish(ctx)
		running.Select(ctx)
	}
}

func (r *run) input() teardown.StepInput {
	return teardown.StepInput{Request: teardown.Request{Machine: r.report.Machine, Trigger: r.trigger}, Inventory: r.inventory, VM: r.vm}
}

func (r *run) ended(ctx workflow.Context, step teardown.Step, future workflow.Future) {
	var result teardown.StepResult
	if err := future.Get(ctx, &result); err != nil {
		r.err = err
		result = teardown.StepResult{Outcome: teardown.Skip("the run was cancelled"), Inventory: r.inventory, Stop: true}
	}
	if result.Stop {
		r.report.Stopped = result.Outcome.Summary
	}
	r.inventory, r.vm = result.Inventory, cmp.Or(result.VM, r.vm)
	outcome := r.report.Outcome(step)
	result.Outcome.Step, result.Outcome.Started, result.Outcome.Finished = step, outcome.Started, workflow.Now(ctx)
	*outcome = result.Outcome
	if result.Takeover {
		r.trigger = teardown.Deletion
		r.report.Plan(teardown.Steps())
	}
}

func (r *run) publish(ctx workflow.Context) {
	if err := workflow.UpsertMemo(ctx, map[string]any{teardown.ReportMemo: r.report}); err != nil {
		workflow.GetLogger(ctx).Warn("Could not publish the report", "error", err)
	}
}

// finish removes the run's marks on every exit, a cancellation included.
func (r *run) finish(ctx workflow.Context) (teardown.Report, error) {
	r.publish(ctx)
	input := r.input()
	input.Completed = r.report.Stopped == ""
	uncancellable, _ := workflow.NewDisconnectedContext(ctx)
	if err := workflow.ExecuteActivity(stepOptions(uncancellable), string(teardown.Finish), input).Get(uncancellable, nil); err != nil {
		return r.report, err
	}
	return r.report, r.err
}
