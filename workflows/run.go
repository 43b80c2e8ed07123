package workflows

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/decom/decom/internal/teardown"
)

// lookAheadChange marks the runs in which a step that had nothing to do gets no activity.
const lookAheadChange = "look-ahead"

// run is the state of one removal.
type run struct {
	report teardown.Report
	// trigger is the request being served now. A deletion takes over from that of a live Machine.
	trigger   teardown.Trigger
	inventory teardown.Inventory
	vm        teardown.Power
	// err is why the run was cut short by Temporal, as by a cancellation.
	err error

	// tasks are the steps under way.
	tasks []*task
	// pause is the intervention that paused the run, while that lasts.
	pause *teardown.Intervention
	// skipped are the steps of this trigger that an operator has skipped.
	skipped []teardown.Step
	// ahead are the outcomes of the next steps, as far as the last activity has found them to have nothing to do.
	ahead []teardown.Outcome
	// passedOver are the steps that have ended so since the last activity was scheduled.
	passedOver []teardown.Step
	custom     teardown.CustomSteps
	// resumed means that an earlier run, which was lost, had come as far as the drain's end.
	resumed bool
	// forgetful is set in a run that cannot recall a parked step's progress, whose steps are therefore not parked.
	forgetful bool
	ending    bool
	index     *index
	worker    Workflows
}

// task is a step under way. An intervention reaches it by cancelling its activity and starting another.
type task struct {
	step     teardown.Step
	activity workflow.Future
	cancel   workflow.CancelFunc
	// interrupted is set from an intervention until the activity has ended.
	interrupted bool
	// pending is a skip or an approval that has no answer yet.
	pending  *pendingIntervention
	progress teardown.Progress
	// blocker is the latest one that the step has signalled, and signalledAt is when that signal arrived.
	blocker     *teardown.Blocker
	signalledAt time.Time
	// try and child are those of a custom step's input.
	try   string
	child *child
}

func (w Workflows) newRun(ctx workflow.Context, request teardown.Request) *run {
	return &run{report: teardown.NewReport(request), trigger: request.Trigger, index: newIndex(ctx, w.Searchable), worker: w}
}

// doLive runs a step for a live Machine, unless a deletion has taken over.
func (r *run) doLive(ctx workflow.Context, step teardown.Step) {
	if r.trigger.OfLiveMachine() {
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
	for _, step := range steps {
		if r.passOver(ctx, step) {
			continue
		}
		*r.report.Outcome(step) = teardown.Outcome{Step: step, State: teardown.Running, Started: workflow.Now(ctx)}
		t := &task{step: step}
		r.tasks = append(r.tasks, t)
		r.launch(ctx, t)
	}
	for len(r.tasks) > 0 {
		r.publish(ctx)
		running := workflow.NewSelector(ctx)
		for _, t := range r.tasks {
			running.AddFuture(t.activity, func(workflow.Future) { r.returned(ctx, t) })
			if t.childRuns() {
				running.AddFuture(t.child.result, func(workflow.Future) { t.childEnded(ctx) })
			}
		}
		running.Select(ctx)
	}
}

// passOver ends a step with the outcome that the last activity has found for it, if there is one.
func (r *run) passOver(ctx workflow.Context, step teardown.Step) bool {
	if len(r.ahead) == 0 || r.ahead[0].Step != step || workflow.GetVersion(ctx, lookAheadChange, workflow.DefaultVersion, 1) < 1 {
		return false
	}
	outcome := r.ahead[0]
	outcome.Started, outcome.Finished = workflow.Now(ctx), workflow.Now(ctx)
	*r.report.Outcome(step), r.ahead, r.passedOver = outcome, r.ahead[1:], append(r.passedOver, step)
	return true
}

func (r *run) launch(ctx workflow.Context, t *task) {
	input := teardown.StepInput{
		Request:   teardown.Request{Machine: r.report.Machine, Trigger: r.trigger, Maintenance: r.report.Maintenance, Installation: r.report.Installation},
		Inventory: r.inventory, VM: r.vm, Skipped: r.skipped, Progress: t.progress,
		Completed: t.step == teardown.Finish && r.report.Stopped == "", MayPark: !r.forgetful, LookAhead: true,
		Custom: t.customInput(), Receipt: r.report.Receipt,
	}
	if t.pending != nil {
		input.Intervention = new(r.report.Interventions[t.pending.entry])
		t.pending.sent = true
	} else {
		input.Pause = r.pause
	}
	options := r.stepOptions(ctx, t.step, input)
	options.Summary = r.summarise(t.step, input) + r.describePassedOver()
	ctx, t.cancel = workflow.WithCancel(ctx)
	t.activity = workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), string(t.step.Activity()), input)
	t.interrupted, r.passedOver = false, nil
}

// returned handles the end of a task's activity. It records the step's outcome, or starts the activity again if an
// intervention interrupted it.
func (r *run) returned(ctx workflow.Context, t *task) {
	var result teardown.StepResult
	err := t.activity.Get(ctx, &result)
	switch {
	case err != nil && t.interrupted && ctx.Err() == nil:
		result = r.interruptedResult(t, err)
	case err != nil:
		// An attempt that is parked or times out while it is being cancelled ends with that failure, which must not fail the run.
		r.err = cmp.Or(ctx.Err(), err)
		result = teardown.StepResult{Outcome: teardown.Skip("the run was cancelled"), Inventory: r.inventory, Stop: true}
	}
	r.inventory, r.vm = result.Inventory, cmp.Or(result.VM, r.vm)
	r.answer(t, result)
	if result.Unfinished != nil {
		t.progress = *result.Unfinished
		if blocker := t.progress.Blocker; r.pause != nil || blocker != nil && blocker.Reason == teardown.ReasonPaused {
			t.progress.Blocker, t.progress.Detail, t.blocker = nil, "", nil
		}
		t.progress.Signalled = teardown.SignalOf(t.blocker)
		if result.Child != nil {
			t.startChild(ctx, *result.Child)
		}
		r.launch(ctx, t)
		return
	}
	if t.childRuns() {
		t.child.cancel()
	}

	r.tasks = slices.DeleteFunc(r.tasks, func(other *task) bool { return other == t })
	if result.Stop {
		r.report.Stopped = result.Outcome.Summary
	}
	outcome := r.report.Outcome(t.step)
	result.Outcome.Step, result.Outcome.Started, result.Outcome.Finished = t.step, outcome.Started, workflow.Now(ctx)
	*outcome, r.ahead = result.Outcome, result.Ahead
	if result.Takeover {
		r.trigger, r.skipped = teardown.Deletion, nil
		r.report.Plan(teardown.Steps())
	}
}

// interruptedResult returns the result that a cancelled activity sent with its error. An activity that is parked, or
// whose worker died, sends none, so the step resumes from its last known progress.
func (r *run) interruptedResult(t *task, err error) teardown.StepResult {
	var result teardown.StepResult
	var cancelled *temporal.CanceledError
	if errors.As(err, &cancelled) && cancelled.HasDetails() && cancelled.Details(&result) == nil && result.Unfinished != nil {
		return result
	}
	return teardown.StepResult{Inventory: r.inventory, Unfinished: &t.progress}
}

// publish stores the report where reading it needs no worker. Blockers stay out of it: heartbeats have fresher ones.
func (r *run) publish(ctx workflow.Context) {
	if err := workflow.UpsertMemo(ctx, map[string]any{teardown.ReportMemo: r.report}); err != nil {
		workflow.GetLogger(ctx).Warn("Could not publish the report", "error", err)
	}
	r.show(ctx)
}

// finish removes the run's marks and issues its receipt on every exit, a cancellation included.
func (r *run) finish(ctx workflow.Context) (teardown.Report, error) {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	t := &task{step: teardown.Finish}
	r.tasks = []*task{t}
	r.ending = true
	r.pause, r.report.Paused = nil, false
	info := workflow.GetInfo(ctx)
	r.report.Receipt = new(teardown.NewReceipt(r.report, teardown.Ending{
		WorkflowID: info.WorkflowExecution.ID, RunID: info.WorkflowExecution.RunID, Started: info.WorkflowStartTime, Finished: workflow.Now(ctx),
		Inventory: r.inventory, VM: r.vm, Resumed: r.resumed,
	}))
	r.publish(ctx)
	r.launch(ctx, t)
	err := t.activity.Get(ctx, nil)
	r.tasks = nil
	r.show(ctx)
	return r.report, cmp.Or(err, r.err)
}
