package step

import (
	"context"

	"github.com/decom/decom/internal/assignment"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// readAssignment completes the reading of a planned run's Machine.
func (e *Execution) readAssignment(ctx context.Context, m *teardown.Machine) (err error) {
	name := e.input.Maintenance
	if m.Record.Open.Planned() {
		name = m.Record.Maintenance.Name
	}
	// Opting out withdraws the request: the run only undoes what it has begun.
	if m.Mode == teardown.ModeEnforce && !m.Gone {
		m.Assignment, err = assignment.Read(ctx, e.runner.Management, m.Target, name)
	}
	return err
}

// Group reads the Machine's owner, and the other Machines of that.
func (v *View) Group(ctx context.Context) (teardown.Group, error) {
	return v.group.get(func() (teardown.Group, error) { return v.runner().Fleets.ReadGroup(ctx, v.Machine) })
}

// LeaveSet has the Machine's set create its replacement. The next pass finds it outside.
func LeaveSet(group teardown.Group) Action {
	return Action{
		describe: "have its MachineSet create another Machine",
		apply: confirmed(func(ctx context.Context, w writer) error {
			return changed(w.runner().Fleets.LeaveSet(ctx, w.Machine, group.Newest()))
		}),
		assume: func(_ context.Context, v *View) error {
			v.Machine.Set.Left, v.Machine.Set.Outside = true, true
			return nil
		},
	}
}

// ReplacementArrives assumes that every Machine that the owner wants is available.
func (a *Assumptions) ReplacementArrives() {
	group := &a.view.group.value
	group.Machines = make([]teardown.Machine, group.Replicas)
	for i := range group.Machines {
		group.Machines[i].Available = true
	}
}

// RejoinSet undoes LeaveSet. The next pass finds the Machine back.
func RejoinSet() Action {
	return Action{apply: undoing(func(ctx context.Context, w writer) error {
		surplus, err := machines.Rejoin(ctx, w.runner().Fleets, w.Machine)
		if err == nil && surplus != nil {
			w.Log.InfoContext(ctx, "Put the Machine back in its MachineSet, which now has one too many", "goes", surplus.Target.Name)
		}
		return changed(err)
	})}
}

// DeleteReplaced deletes a Machine that can be spared. The next pass finds it deleting.
func DeleteReplaced() Action {
	return deleteMachine("delete the Machine", func(ctx context.Context, w writer) error { return w.runner().Fleets.DeleteReplaced(ctx, w.Machine) })
}

// changed ends the pass after a request that has made its View stale.
func changed(err error) error {
	if err != nil {
		return err
	}
	return teardown.ErrChanged
}

// Answer tells the run's Maintenance the result in the record.
func Answer() Action {
	return Action{apply: func(ctx context.Context, w writer) error {
		return assignment.Answer(ctx, w.runner().Management, w.Machine.Target, w.Machine.Record.Maintenance)
	}}
}

// PlanAssignment returns what each step would do now if a Maintenance began the Machine. A replacement's plan goes on with
// the steps of the deletion that takes it over.
func (r *Runner) PlanAssignment(ctx context.Context, target teardown.Target, asked teardown.Assignment) (teardown.Plan, error) {
	plan, err := r.planRequest(ctx, teardown.Request{Machine: target, Trigger: asked.Trigger}, asked)
	if err != nil || asked.Trigger != teardown.Replacement || plan.Stopped != "" {
		return plan, err
	}
	deletion, err := r.Plan(ctx, target)
	deletion.Request, deletion.Steps = plan.Request, append(plan.Steps, deletion.Steps...)
	return deletion, err
}

// Ask puts a question about a Machine to the systems that its run would read, and changes nothing.
func (r *Runner) Ask(ctx context.Context, request teardown.Request, question func(context.Context, *View) (string, error)) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, planStepTimeout)
	defer cancel()
	v, err := r.openPlan(ctx, request)
	defer v.close()
	if err == nil && v.Machine.Gone {
		err = teardown.ErrChanged
	}
	if err == nil {
		err = v.takeInventory(ctx)
	}
	if err != nil {
		return "", err
	}
	return question(ctx, v)
}
