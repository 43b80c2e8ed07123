package steptest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// mostPasses bounds the passes that a step makes in one round, so that one that spins cannot stop the clock.
const mostPasses = 12

// Run is one run of the workflow.
type Run struct {
	Machine *Machine
	// Trigger is the request being served. A deletion takes over from a remediation.
	Trigger teardown.Trigger
	// Outcomes are those of the steps that have ended, in that order.
	Outcomes []teardown.Outcome
	// Blocks are the blockers that its steps have had, in order.
	Blocks []Block
	// Stopped is why the run ended early.
	Stopped string
	// Refused is why the latest skip or approval was not carried out.
	Refused string
	Closed  bool

	// meddled and withoutControlPlane are the state of the world when destroy-vm made its last pass.
	meddled             int
	withoutControlPlane bool

	workflowID  string
	maintenance string
	inventory   teardown.Inventory
	vm          teardown.Power
	// rest are the steps to come. Those in one entry run side by side.
	rest    [][]teardown.Step
	tasks   []*task
	pause   *teardown.Intervention
	skipped []teardown.Step
	resumed bool
}

// Block is a step that was blocked, and the reason.
type Block struct {
	Step   teardown.Step
	Reason teardown.Reason
}

// task is a step under way.
type task struct {
	step      teardown.Step
	input     teardown.StepInput
	heartbeat teardown.Progress
	order     *teardown.Intervention
	attempt   *attempt
	try       string
	child     *teardown.ChildState
	// wait is why the last pass did not end the step, and told is what the transcript last said of that.
	wait      error
	told      string
	lastLines []line
}

func stepsOf(trigger teardown.Trigger) [][]teardown.Step {
	switch trigger {
	case teardown.Remediation:
		return [][]teardown.Step{
			{teardown.Assess}, {teardown.DetachLB}, {teardown.Reboot}, {teardown.HandOver}, {teardown.Restore}, {teardown.AwaitWithdrawal}, {teardown.Finish},
		}
	case teardown.PlannedReboot:
		return [][]teardown.Step{{teardown.Admit}, {teardown.DetachLB}, {teardown.Drain}, {teardown.Reboot}, {teardown.Restore}, {teardown.Finish}}
	case teardown.Replacement:
		return [][]teardown.Step{{teardown.Admit}, {teardown.Replace}, {teardown.Finish}}
	default:
		return [][]teardown.Step{
			{teardown.MarkDeleting}, {teardown.DetachLB}, {teardown.Reboot}, {teardown.Drain}, {teardown.LeaveEtcd}, {teardown.DestroyVM},
			{teardown.DeleteNICs, teardown.PruneEtcd}, {teardown.Finish},
		}
	}
}

// Outcome returns the latest outcome of a step, which is pending if it has not ended.
func (r *Run) Outcome(step teardown.Step) teardown.Outcome {
	for _, outcome := range slices.Backward(r.Outcomes) {
		if outcome.Step == step {
			return outcome
		}
	}
	return teardown.Outcome{Step: step, State: teardown.Pending}
}

// At returns the step under way, and its blocker if it has one. The step is empty for a closed run.
func (r *Run) At() (teardown.Step, *teardown.Blocker) {
	if len(r.tasks) == 0 {
		return "", nil
	}
	return r.tasks[0].step, blockerIn(r.tasks[0].wait)
}

// blockerIn returns nil for a wait that needs nobody.
func blockerIn(err error) *teardown.Blocker {
	if _, waiting := errors.AsType[*teardown.Waiting](err); waiting || err == nil {
		return nil
	}
	if blocker, ok := errors.AsType[*teardown.Blocker](err); ok {
		return blocker
	}
	return &teardown.Blocker{Reason: teardown.ReasonUnexpected, What: err.Error()}
}

// RunOf returns the Machine's latest run, or nil.
func (w *World) RunOf(m *Machine) *Run { return m.run }

func (w *World) isOpen(_ context.Context, workflowID string) (bool, error) {
	return slices.ContainsFunc(w.Runs, func(r *Run) bool { return !r.Closed && r.workflowID == workflowID }), nil
}

// runStarter does for a Machine what the real triage says.
func (w *World) runStarter(m *Machine) {
	read := w.describe(m)
	w.surround(&read, m)
	duty := teardown.Triage(read)
	open := m.run != nil && !m.run.Closed
	if duty.Hold || duty.LetGo || duty.Forget || duty.Tidy && !open {
		edit := machines.Edit{Hold: duty.Hold, ReleaseDrain: duty.LetGo, ReleaseTerminate: duty.LetGo, ReleaseFinalizer: duty.LetGo, Forget: duty.Forget, Unmark: duty.Tidy}
		if err := w.edit(Starter, m, edit); err != nil {
			w.violate("the starter cannot edit %s: %v", m.Name, err)
		}
	}
	if duty.Tidy && !open && m.Infra.PausedByDecom {
		m.Infra.PausedByDecom = false
		w.change(Starter, "unpauses InfraMachine %s", m.Name)
	}
	w.removeFinalizer(m, read)
	if duty.Run != "" && !open && !m.Gone && w.acts(Temporal) {
		w.start(Starter, m, duty.Run)
	}
}

func (w *World) start(who Actor, m *Machine, trigger teardown.Trigger) *Run {
	m.run = &Run{Machine: m, Trigger: trigger, workflowID: m.WorkflowID(), rest: stepsOf(trigger)}
	if trigger.Planned() {
		m.run.maintenance = m.record.Maintenance.Name
	}
	w.Runs = append(w.Runs, m.run)
	w.change(who, "starts a run for the %s of %s", string(trigger), m.Name)
	return m.run
}

// runWorkflow lets a run go on until each of its steps waits, and reports whether a pass is suspended.
func (w *World) runWorkflow(r *Run) (suspended bool) {
	for !r.Closed && !w.goal.reached {
		if len(r.tasks) == 0 {
			r.nextSteps()
		}
		for _, t := range slices.Clone(r.tasks) {
			if !r.Closed && w.runTask(r, t) {
				suspended = true
			}
		}
		if len(r.tasks) > 0 {
			break
		}
	}
	return suspended
}

func (r *Run) nextSteps() {
	if r.Stopped != "" {
		r.rest = r.rest[len(r.rest)-1:]
	}
	for _, step := range r.rest[0] {
		if step == teardown.Finish {
			r.pause = nil
		}
		t := &task{step: step}
		r.tasks = append(r.tasks, t)
		r.schedule(t)
	}
	r.rest = r.rest[1:]
}

// schedule gives the task the input of a new activity.
func (r *Run) schedule(t *task) {
	t.input = teardown.StepInput{
		Request: teardown.Request{Machine: r.Machine.Target, Trigger: r.Trigger, Maintenance: r.maintenance}, Inventory: r.inventory, VM: r.vm, Skipped: r.skipped,
		Progress: t.heartbeat, Completed: t.step == teardown.Finish && r.Stopped == "", Intervention: t.order, LookAhead: true,
	}
	if t.step.IsCustom() {
		t.input.Custom = teardown.CustomInput{Step: t.step, Try: t.try}
	}
	if t.child != nil {
		t.input.Custom.Child = new(*t.child)
	}
	if t.order == nil {
		t.input.Pause = r.pause
	}
}

func (w *World) runTask(r *Run, t *task) (suspended bool) {
	for range mostPasses {
		if w.goal.reached {
			return false
		}
		if t.attempt == nil {
			t.attempt = w.begin(r, t)
		}
		a, from := t.attempt, len(w.lines)
		w.resume(a)
		switch {
		case a.midPass:
			w.inflict(r, t, a.fault)
			return true
		case a.err == nil:
			t.dropAttempt()
			if w.returned(r, t, a) {
				return false
			}
		case !errors.Is(a.err, teardown.ErrChanged):
			w.dropRepeat(t, from)
			w.waits(r, t, a.err)
			return false
		}
	}
	t.wait = teardown.ErrChanged
	return false
}

func (w *World) inflict(r *Run, t *task, fault Fault) {
	switch fault {
	case Crash:
		w.note(scenario, "the worker crashes in %s of %s", string(t.step), r.Machine.Name)
		t.dropAttempt()
	case Duplicate:
		w.note(scenario, "Temporal starts a second attempt at %s of %s", string(t.step), r.Machine.Name)
		w.abandon(t)
	case Terminate:
		w.Terminate(r.Machine)
	case NoFault, Delay, LostReply:
	}
}

func (w *World) waits(r *Run, t *task, err error) {
	t.wait = err
	text := w.shown(err.Error())
	if blocker := blockerIn(err); blocker != nil {
		if block := (Block{t.step, blocker.Reason}); !slices.Contains(r.Blocks, block) {
			r.Blocks = append(r.Blocks, block)
		}
		text = "is blocked (" + string(blocker.Reason) + "): " + blocker.What
	} else if waiting, ok := errors.AsType[*teardown.Waiting](err); ok {
		text = "waits for " + waiting.For
	}
	if text != t.told {
		t.told = text
		w.note(stepNews, "%s %s %s", r.Machine.Name, string(t.step), text)
	}
}

// returned takes an activity's result, and reports whether it ends the step.
func (w *World) returned(r *Run, t *task, a *attempt) (ended bool) {
	result, name := a.result, r.Machine.Name
	r.inventory, r.vm = result.Inventory, cmp.Or(result.VM, r.vm)
	order := t.order
	t.order = nil
	if result.Unfinished != nil {
		if r.Refused = w.shown(result.Refused); r.Refused != "" {
			why, _, _ := strings.Cut(r.Refused, ". Fix: ")
			w.note(stepNews, "%s %s refuses: %s", name, string(t.step), why)
		}
		if result.Child != nil {
			w.startChild(r, t, *result.Child)
		}
		t.heartbeat = *result.Unfinished
		r.schedule(t)
		return false
	}
	if order != nil && order.Action == teardown.ActionSkip && !result.Stop && !result.Takeover {
		r.skipped = append(slices.Clone(r.skipped), t.step)
	}
	outcome := result.Outcome
	outcome.Step = t.step
	w.judgeOutcome(a, outcome, order != nil)
	r.Outcomes = append(r.Outcomes, outcome)
	if t.step == teardown.DestroyVM {
		live, _ := w.controlPlanes()
		r.meddled, r.withoutControlPlane = a.meddled, live == 0
	}
	r.tasks = slices.DeleteFunc(r.tasks, func(other *task) bool { return other == t })
	state := describeState(outcome)
	switch {
	case t.step == teardown.Finish:
		r.Closed = true
		w.judgeReceipt(r)
	case result.Stop:
		r.Stopped, state = outcome.Summary, "stops the run"
	case result.Takeover:
		r.Trigger, r.skipped, r.rest = teardown.Deletion, nil, stepsOf(teardown.Deletion)
	case t.step == teardown.MarkDeleting:
		r.resumed = r.inventory.DrainReleased || r.inventory.PastNoReturn
		r.addCustomSteps()
	}
	w.change(stepNews, "%s %s %s: %s", name, string(t.step), state, w.shown(outcome.Summary))
	for _, ahead := range result.Ahead {
		if r.rest[0][0].IsCustom() {
			break
		}
		w.judgeOutcome(a, ahead, false)
		r.Outcomes = append(r.Outcomes, ahead)
		if r.rest[0] = slices.DeleteFunc(r.rest[0], func(step teardown.Step) bool { return step == ahead.Step }); len(r.rest[0]) == 0 {
			r.rest = r.rest[1:]
		}
		w.change(stepNews, "%s %s %s: %s", name, string(ahead.Step), describeState(ahead), w.shown(ahead.Summary))
	}
	return true
}

// addCustomSteps puts each before the step that follows its point.
func (r *Run) addCustomSteps() {
	for point, next := range map[teardown.Point]teardown.Step{teardown.BeforeDrain: teardown.Drain, teardown.AfterDrain: teardown.LeaveEtcd, teardown.AfterDestroy: teardown.Finish} {
		for _, step := range r.inventory.CustomSteps.At(point) {
			r.rest = slices.Insert(r.rest, slices.IndexFunc(r.rest, func(steps []teardown.Step) bool { return steps[0] == next }), []teardown.Step{step})
		}
	}
}

func describeState(outcome teardown.Outcome) string {
	if outcome.Actor == "" {
		return string(outcome.State)
	}
	return string(outcome.State) + " (" + string(outcome.Actor) + ")"
}
