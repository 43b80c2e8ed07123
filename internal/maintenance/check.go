package maintenance

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/assignment"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps/planned"
	"github.com/decom/decom/internal/teardown"
)

const (
	// checksInPass keeps a large selection's progress in the status, so that a cloud's API limit only delays it.
	checksInPass = 50
	causesShown  = 3
)

// refusal is why a Maintenance cannot be carried out as it is written.
type refusal struct{ error }

// unfitness gathers the machines that a Maintenance cannot serve, by cause.
type unfitness map[string][]string

// check asks what the machine's own run would ask at its first step.
func (u unfitness) check(ctx context.Context, runner *step.Runner, m teardown.Machine, trigger teardown.Trigger) (why string, err error) {
	if !m.Record.Released.IsZero() {
		why = "an operator has released it"
	} else if !m.Deleting() {
		why, err = runner.Ask(ctx, teardown.Request{Machine: m.Target, Trigger: trigger}, planned.Unfit)
	}
	if why != "" && err == nil {
		u[why] = append(u[why], m.Target.Name)
	}
	return why, err
}

// refusal returns nil if every machine is fit.
func (u unfitness) refusal(action v1alpha1.MaintenanceAction) error {
	if len(u) == 0 {
		return nil
	}
	var parts []string
	for _, why := range slices.Sorted(maps.Keys(u))[:min(len(u), causesShown)] {
		parts = append(parts, fmt.Sprintf("cannot %s Machine %s: %s", strings.ToLower(string(action)), teardown.Some(u[why]), why))
	}
	return refusal{teardown.Block(teardown.ReasonBadInput, strings.Join(parts, "; "), "leave such machines out of the selection")}
}

// checking reports whether the Maintenance may still be refused. No machine has been touched until then.
func (p *pass) checking() bool {
	return len(p.status.Machines) == 0 || len(p.status.In(v1alpha1.MachineSelected)) > 0
}

// check resolves the selection, and takes some more of its machines past their checks.
func (p *pass) check(ctx context.Context) error {
	if _, err := ParseWindows(p.object.Spec.Windows); err != nil {
		return refusal{err}
	}
	if err := OptedIn(p.fleet, p.cluster); err != nil {
		return refusal{err}
	}
	if len(p.status.Machines) == 0 {
		selected, err := Select(p.object.Spec, p.fleet.Machines, p.now)
		if err != nil {
			return refusal{err}
		}
		for _, m := range selected {
			p.status.Machines = append(p.status.Machines,
				v1alpha1.MaintainedMachine{Name: m.Target.Name, UID: m.Target.UID, ControlPlane: m.ControlPlane, Phase: v1alpha1.MachineSelected})
		}
	}
	unfit, unchecked := unfitness{}, p.status.In(v1alpha1.MachineSelected)
	for _, entry := range unchecked[:min(len(unchecked), checksInPass)] {
		var why string
		if m, exists := p.machines[entry.UID]; exists {
			var err error
			if why, err = unfit.check(ctx, p.Runner, m, assignment.Of(p.object).Trigger); err != nil {
				return err
			}
		}
		if entry.Message = why; why == "" {
			entry.Phase = v1alpha1.MachineWaiting
		}
	}
	return unfit.refusal(p.object.Spec.Action)
}
