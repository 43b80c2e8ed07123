package maintenance

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/assignment"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// plansAtOnce keeps the plan of a large set quick, and a cloud's API limit far off.
const plansAtOnce = 8

// SetPlan is what would happen to a set of machines. Its JSON form must stay compatible.
type SetPlan struct {
	// Machines has each machine's own plan, from the cluster as it is now.
	Machines []teardown.Plan `json:"machines"`
	// Together are the obstacles that arise only once others of the set have gone.
	Together []teardown.Blocker `json:"together,omitempty"`
}

// Blocked reports whether anything would stop the set.
func (s SetPlan) Blocked() bool {
	return len(s.Together) > 0 || slices.ContainsFunc(s.Machines, func(plan teardown.Plan) bool { return plan.FirstBlocked() != nil })
}

// Set is the machines of one cluster that a plan is for.
type Set struct {
	Selected []teardown.Machine
	// Cluster has all the Machines of their cluster.
	Cluster []teardown.Machine
	// AtOnce means that they are deleted together, and not one after another as in a rollout.
	AtOnce bool
}

// PlanDeletions plans the deletion of each machine of a set.
func PlanDeletions(ctx context.Context, runner *step.Runner, set Set) (SetPlan, error) {
	plans, err := planEach(ctx, set.Selected, runner.Plan)
	replaced := func(m teardown.Machine) bool { return m.Health.Owner != "" }
	homeless := !set.spares(func(m teardown.Machine) bool { return replaced(m) && !set.AtOnce })
	return SetPlan{Machines: plans, Together: slices.Concat(set.quorumTogether(plans), budgetsTogether(plans, homeless))}, err
}

// Check returns the refusal that a Maintenance of the set would get, or nil.
func Check(ctx context.Context, runner *step.Runner, object *v1alpha1.Maintenance, set Set) error {
	unfit := unfitness{}
	for _, m := range set.Selected {
		if _, err := unfit.check(ctx, runner, m, assignment.Of(object).Trigger); err != nil {
			return fmt.Errorf("checking Machine %s: %w", m.Target, err)
		}
	}
	return unfit.refusal(object.Spec.Action)
}

// Plan plans a Maintenance of the set.
func Plan(ctx context.Context, runner *step.Runner, object *v1alpha1.Maintenance, set Set) (SetPlan, error) {
	plans, err := planEach(ctx, set.Selected, func(ctx context.Context, machine teardown.Target) (teardown.Plan, error) {
		return runner.PlanAssignment(ctx, machine, assignment.Of(object))
	})
	workers := len(slices.DeleteFunc(slices.Clone(set.Cluster), func(m teardown.Machine) bool { return m.ControlPlane || m.Deleting() }))
	homeless := !set.spares(func(teardown.Machine) bool {
		return object.Spec.Action == v1alpha1.Replace || int(object.Spec.MaxUnavailable) < workers
	})
	return SetPlan{Machines: plans, Together: budgetsTogether(plans, homeless)}, err
}

func planEach(ctx context.Context, all []teardown.Machine, plan func(context.Context, teardown.Target) (teardown.Plan, error)) ([]teardown.Plan, error) {
	plans := make([]teardown.Plan, len(all))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(plansAtOnce)
	for i, m := range all {
		group.Go(func() (err error) {
			plans[i], err = plan(ctx, m.Target)
			return err
		})
	}
	return plans, group.Wait()
}
