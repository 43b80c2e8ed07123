package workflows

import (
	"errors"
	"fmt"
	"slices"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/decom/decom/internal/teardown"
)

// These limits keep a script in a loop from filling a run's history. Retries are refused first, to leave room for a
// pause, a skip or an approval.
const (
	maxRetries       = 50
	maxInterventions = 100
)

// pendingIntervention is a skip or an approval that an activity must still check against Kubernetes.
type pendingIntervention struct {
	// entry is the intervention's index in the report.
	entry          int
	sent, answered bool
}

// listen registers the handlers for operators' updates, and starts to receive the steps' blocker signals.
func (r *run) listen(ctx workflow.Context) error {
	workflow.Go(ctx, r.receiveBlockers)
	for _, update := range []struct {
		action teardown.Action
		does   string
	}{
		{teardown.ActionApprove, "Let a remediation that waits for approval go on"},
		{teardown.ActionRetry, "Attempt the current step now"},
		{teardown.ActionSkip, `Go on without the current step, named in "step", if that is safe`},
		{teardown.ActionPause, "Stop acting until resumed"},
		{teardown.ActionResume, "End a pause"},
	} {
		named := func(i teardown.Intervention) teardown.Intervention {
			return teardown.Intervention{Action: update.action, Step: i.Step, Who: teardown.OneLine(i.Who), Why: teardown.OneLine(i.Why)}
		}
		if err := workflow.SetUpdateHandlerWithOptions(ctx, string(update.action),
			func(ctx workflow.Context, i teardown.Intervention) (teardown.Intervention, error) {
				return r.intervene(ctx, named(i))
			},
			workflow.UpdateHandlerOptions{
				Description: update.does + `. Input: {"who": "…", "why": "…"}`,
				Validator: func(i teardown.Intervention) error {
					if err := r.admit(named(i)); err != nil {
						return refusal(err.Error())
					}
					return nil
				},
			}); err != nil {
			return err
		}
	}
	return nil
}

func refusal(why string) error {
	return temporal.NewApplicationErrorWithOptions(why, teardown.RefusedError,
		temporal.ApplicationErrorOptions{NonRetryable: true, Category: temporal.ApplicationErrorCategoryBenign})
}

// admit refuses what the run's own state rules out. Such a refusal leaves no trace in the history.
func (r *run) admit(i teardown.Intervention) error {
	if err := i.Validate(); err != nil {
		return err
	}
	machine, made := r.report.Machine, len(r.report.Interventions)
	status := "`" + machine.Command("status") + "`"
	switch {
	case r.ending:
		return fmt.Errorf("the run has no step left, and is removing its marks. Fix: see %s", status)
	case i.Action == teardown.ActionResume && r.pause == nil:
		return fmt.Errorf("the run is not paused by `decom pause`. Fix: see %s for what it waits for", status)
	case i.Action == teardown.ActionResume:
		return nil
	case r.pause != nil:
		return fmt.Errorf("the run is paused by %s. Fix: to go on, run `%s`", r.pause.By(), machine.Command(teardown.ActionResume))
	case i.Action == teardown.ActionRetry && made >= maxRetries:
		return fmt.Errorf("the run has had %d interventions, and takes no more retries. Fix: wait, since a blocked step keeps trying by itself", made)
	case made >= maxInterventions:
		return fmt.Errorf("the run has had %d interventions, which is the limit. Fix: cancel it in Temporal, and the starter begins another", made)
	case i.Action == teardown.ActionPause:
		return nil
	case len(r.tasks) == 0 || slices.ContainsFunc(r.tasks, func(t *task) bool { return t.pending != nil }):
		return errors.New("the run is just starting, or is checking another operator's request. Fix: try again in a moment")
	case i.Action == teardown.ActionApprove && r.trigger != teardown.Remediation:
		return fmt.Errorf("only a remediation waits for approval, and the run serves the Machine's %s. Fix: see %s for what it waits for", r.trigger, status)
	case i.Action == teardown.ActionSkip:
		return r.admitSkip(i.Step)
	}
	return nil
}

func (r *run) admitSkip(step teardown.Step) error {
	if err := teardown.NeverSkipped(step, r.report.Machine); err != nil {
		return err
	}
	if r.task(step) == nil {
		return fmt.Errorf("the run is at %s, and only a step under way can be skipped. Fix: see `%s`", r.tasks[0].step, r.report.Machine.Command("status"))
	}
	return nil
}

// task returns the step's task if it is under way, or nil.
func (r *run) task(step teardown.Step) *task {
	if i := slices.IndexFunc(r.tasks, func(t *task) bool { return t.step == step }); i >= 0 {
		return r.tasks[i]
	}
	return nil
}

// intervene records an admitted intervention, and returns once it is in effect.
func (r *run) intervene(ctx workflow.Context, i teardown.Intervention) (teardown.Intervention, error) {
	// The run may have gone on while the progress was being recalled.
	if r.recallProgress(ctx) {
		if err := r.admit(i); err != nil {
			return i, refusal(err.Error())
		}
	}
	i.At = workflow.Now(ctx)
	if i.Action != teardown.ActionSkip {
		i.Step = ""
		if t := r.current(); t != nil {
			i.Step = t.step
		}
	}
	entry := len(r.report.Interventions)
	r.report.Interventions = append(r.report.Interventions, i)

	affected := r.tasks
	inEffect := func() bool {
		return !slices.ContainsFunc(r.tasks, func(t *task) bool { return t.interrupted || t.pending != nil })
	}
	switch i.Action {
	case teardown.ActionSkip, teardown.ActionApprove:
		t := r.task(i.Step)
		pending := &pendingIntervention{entry: entry}
		t.interrupt()
		t.pending = pending
		affected = nil
		inEffect = func() bool { return pending.answered }
	case teardown.ActionPause:
		r.pause, r.report.Paused = &i, true
	case teardown.ActionResume:
		r.pause, r.report.Paused = nil, false
	case teardown.ActionRetry:
		for _, t := range affected {
			t.tryAgain(i.At)
		}
	}
	for _, t := range affected {
		t.interrupt()
	}
	// Every task ends even in a cancelled run, and so does this wait.
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	if err := workflow.Await(ctx, inEffect); err != nil {
		return i, err
	}
	if i.Action == teardown.ActionPause && r.ending {
		r.report.Interventions[entry].Refused = "the run's last step ended first"
	}
	if why := r.report.Interventions[entry].Refused; why != "" {
		return i, refusal(why)
	}
	return i, nil
}

// interrupt cancels the task's activity. It leaves alone one that is checking an earlier intervention, since that
// activity ends after one attempt and its answer must not be lost.
func (t *task) interrupt() {
	if t.pending == nil {
		t.interrupted = true
		t.cancel()
	}
}

// answer settles a task's pending intervention from the result of its latest activity, unless the intervention has yet
// to be sent to an activity.
func (r *run) answer(t *task, result teardown.StepResult) {
	pending := t.pending
	if pending == nil || !pending.sent && result.Unfinished != nil {
		return
	}
	entry := &r.report.Interventions[pending.entry]
	switch {
	case !pending.sent || result.Stop || result.Takeover:
		entry.Refused = fmt.Sprintf("%s ended first: %s", t.step, result.Outcome.Summary)
	case result.Refused != "":
		entry.Refused = result.Refused
	case entry.Action == teardown.ActionSkip:
		r.skipped = append(r.skipped, t.step)
	}
	pending.answered = true
	t.pending = nil
}
