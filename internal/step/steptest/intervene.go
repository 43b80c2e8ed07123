package steptest

import (
	"slices"
	"time"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// Intervene sends an operator's request to the Machine's open run. It reports whether the workflow admitted it.
// A skip is for the step under way.
func (w *World) Intervene(m *Machine, action teardown.Action) bool {
	r := m.run
	if r == nil || len(r.tasks) == 0 || r.tasks[0].step == teardown.Finish || (r.pause != nil) != (action == teardown.ActionResume) ||
		slices.ContainsFunc(r.tasks, func(t *task) bool { return t.order != nil }) {
		return false
	}
	first := r.tasks[0]
	request := &teardown.Intervention{Action: action, Step: first.step, Who: "on-call", At: time.Now()}
	affected := r.tasks
	switch action {
	case teardown.ActionSkip:
		if teardown.NeverSkipped(first.step, m.Target) != nil {
			return false
		}
		m.skips = append(m.skips, first.step)
		request.Why, first.order, affected = "it is stuck", request, r.tasks[:1]
	case teardown.ActionApprove:
		if r.Trigger != teardown.Remediation {
			return false
		}
		m.approved = true
		first.order, affected = request, r.tasks[:1]
	case teardown.ActionPause:
		r.pause, m.steppedBack = request, true
	case teardown.ActionResume:
		r.pause = nil
	case teardown.ActionRetry:
		if blocker := first.heartbeat.Blocker; blocker != nil && blocker.Reason == teardown.ReasonCustomStep {
			first.try, first.child = w.serial("try"), nil
		}
	}
	r.Refused = ""
	w.change(scenario, "an operator runs `decom %s` for %s at %s", string(action), m.Name, string(first.step))
	for _, t := range affected {
		// The workflow waits until the cancelled activity has ended.
		t.dropAttempt()
		if blocker := t.heartbeat.Blocker; r.pause != nil || blocker != nil && blocker.Reason == teardown.ReasonPaused {
			t.heartbeat.Blocker, t.heartbeat.Detail = nil, ""
		}
		r.schedule(t)
	}
	return true
}

// Terminate ends the Machine's open run in Temporal.
func (w *World) Terminate(m *Machine) {
	r := m.run
	w.change(scenario, "the run of %s is terminated", m.Name)
	for _, t := range r.tasks {
		w.abandon(t)
	}
	r.tasks, r.Closed, m.raced = nil, true, true
}

// Crash kills the worker. Each step starts again from its last heartbeat.
func (w *World) Crash() {
	w.change(scenario, "the worker crashes")
	for _, r := range w.Runs {
		for _, t := range r.tasks {
			t.dropAttempt()
		}
	}
	for _, mt := range w.Maintenances {
		if mt.coordinate != nil {
			mt.coordinate.dropAttempt()
		}
	}
}

// Duplicate starts a second attempt at the Machine's step, which runs first. The suspended pass then goes on.
func (w *World) Duplicate(m *Machine) { w.inflict(m.run, m.run.tasks[0], Duplicate) }

// Forge starts a run by hand, as anybody who may write to Temporal can, and gives its steps this inventory. The run
// begins at the given step.
func (w *World) Forge(m *Machine, trigger teardown.Trigger, step teardown.Step, inventory teardown.Inventory, vm teardown.Power) {
	r := w.start(scenario, m, trigger)
	r.inventory, r.vm, m.forged = inventory, vm, true
	r.rest = r.rest[slices.IndexFunc(r.rest, func(steps []teardown.Step) bool { return slices.Contains(steps, step) }):]
}

// ForgeCustomStep is Forge for a run that begins at a custom step.
func (w *World) ForgeCustomStep(m *Machine, step teardown.Step, vm teardown.Power) {
	w.Forge(m, teardown.Deletion, teardown.Finish, teardown.Inventory{}, vm)
	m.run.rest = slices.Insert(m.run.rest, 0, []teardown.Step{step})
}

// Release hands the Machine back, as `decom release` does.
func (w *World) Release(m *Machine) {
	w.Event("an operator runs `decom release` for " + m.Name)
	record := m.Record()
	record.Released = time.Now().UTC()
	m.ordered, m.Infra.PausedByDecom = false, false
	m.released = true
	m.dropAuthority()
	if err := w.edit(scenario, m, machines.Edit{Record: &record, Unmark: true, ReleaseDrain: true, ReleaseTerminate: true, ReleaseFinalizer: true}); err != nil {
		w.violate("%s cannot be released: %v", m.Name, err)
	}
}
