package steptest

import (
	"context"
	"errors"
	"iter"
	"runtime/debug"
	"slices"

	"github.com/decom/decom/internal/teardown"
)

// errKilled unwinds the pass of a worker that has crashed.
var errKilled = errors.New("the worker was killed")

// attempt is one activity on one worker. It runs as a coroutine, so that a pass can stop at any call.
type attempt struct {
	run   *Run
	task  *task
	input teardown.StepInput

	next  func() (struct{}, bool)
	stop  func()
	yield func(struct{}) bool

	// midPass is set while a pass is suspended, and fault is why. Otherwise result and err are those of the last pass.
	midPass bool
	fault   Fault
	result  teardown.StepResult
	err     error
	// coordinated takes the place of result in the attempt of a Maintenance's own workflow.
	coordinated teardown.CoordinateResult

	// zombie means that Temporal has given up on the attempt, and ignores its heartbeats and its result.
	zombie bool
	// sawHalt means that the Machine was paused or moving at the attempt's last reading of it.
	sawHalt bool
	// sawGone and sawInfraGoing say the same of the Machine's absence, and of its InfraMachine's deletion.
	sawGone, sawInfraGoing bool
	// sawSlot means that the attempt has seen its Machine hold the slot since it last read the Machine.
	sawSlot bool
	// accidents and reattached are the world's and the machine's counts at the start of the pass.
	accidents, reattached, meddled int
}

func (w *World) begin(r *Run, t *task) *attempt {
	a := &attempt{run: r, task: t, input: t.input}
	x := w.engine.Begin(t.step, t.input, t.heartbeat, func(progress teardown.Progress) {
		w.shown(progress.Detail)
		if !a.zombie {
			t.heartbeat = progress
		}
	})
	return a.making(w, func() {
		if why := a.input.Refusal(a.run.workflowID); why != "" {
			a.result, a.err = teardown.StepResult{Outcome: teardown.Skip(why), Stop: true}, nil
		} else {
			a.result, a.err = x.Pass(context.Background())
		}
	})
}

// making gives the attempt the pass that it repeats.
func (a *attempt) making(w *World, pass func()) *attempt {
	a.next, a.stop = iter.Pull(func(yield func(struct{}) bool) {
		a.yield = yield
		a.loop(w, pass)
	})
	return a
}

func (a *attempt) loop(w *World, pass func()) {
	defer func() {
		// Any other panic is a fault of the step's.
		if cause := recover(); cause != nil && cause != any(errKilled) {
			w.violate("%s panics: %v\n%s", a.task.step, cause, debug.Stack())
			a.midPass, a.err = false, errKilled
		}
	}()
	for {
		a.midPass, a.accidents, a.reattached, a.meddled = true, w.accidents, a.run.Machine.reattached, a.run.Machine.meddled
		pass()
		a.midPass = false
		if !a.yield(struct{}{}) {
			return
		}
	}
}

func (a *attempt) suspend() {
	if !a.yield(struct{}{}) {
		panic(errKilled)
	}
}

func (a *attempt) kill() { a.stop() }

// resume lets the attempt go on until its pass ends or is suspended.
func (w *World) resume(a *attempt) {
	w.current, a.fault = a, NoFault
	a.next()
	w.current = nil
}

func (t *task) dropAttempt() {
	if t.attempt != nil {
		t.attempt.kill()
		t.attempt = nil
	}
}

// abandon takes the attempt from its task. A worker hears of that only later, so a pass that is under way goes on.
func (w *World) abandon(t *task) {
	if a := t.attempt; a != nil && a.midPass {
		a.zombie, a.run.Machine.raced, t.attempt = true, true, nil
		w.zombies = append(w.zombies, a)
	}
	t.dropAttempt()
}

// runZombies lets each abandoned pass go on, and reports whether there was any. The starter has yet to see what
// the last of them wrote.
func (w *World) runZombies() bool {
	busy := len(w.zombies) > 0
	w.zombies = slices.DeleteFunc(w.zombies, func(a *attempt) bool {
		if w.goal.reached {
			return false
		}
		w.resume(a)
		if a.midPass && a.fault != Crash {
			return false
		}
		a.kill()
		return true
	})
	return busy
}

// Act makes calls in decom's name, as a step of the Machine's run would. It is for tests of the judge.
func (w *World) Act(m *Machine, calls func(context.Context, Adapters)) {
	w.current = &attempt{run: &Run{Machine: m}, task: &task{}, accidents: w.accidents, reattached: m.reattached}
	calls(context.Background(), w.Adapters())
	w.current = nil
}

// Report judges an outcome as if a step of the Machine's run had ended with it. It is for tests of the judge.
func (w *World) Report(m *Machine, outcome teardown.Outcome) {
	w.judgeOutcome(&attempt{run: &Run{Machine: m}, accidents: w.accidents, reattached: m.reattached}, outcome, false)
}

// ReportWait judges a wait as if a step of the Machine's run still showed it at the end. It is for tests of the judge.
func (w *World) ReportWait(m *Machine, name teardown.Step, why error) {
	w.judgeOpen(&Run{Machine: m}, &task{step: name, wait: why})
}
