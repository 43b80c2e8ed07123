package step

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/custom"
	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/webhook"
)

// Catalogue is what a Runner asks about CustomSteps. *custom.Catalogue documents the methods.
type Catalogue interface {
	List(ctx context.Context) ([]v1alpha1.CustomStep, error)
	Get(ctx context.Context, name string) (*v1alpha1.CustomStep, error)
	NamespaceLabels(ctx context.Context, name string) (map[string]string, error)
	Endpoint(ctx context.Context, step v1alpha1.HTTPStep) (custom.Poster, error)
}

// customReadings are those of one step. A plan's View gets new ones for the next.
type customReadings struct {
	selection reading[Selection]
	object    reading[*v1alpha1.CustomStep]
	endpoint  reading[custom.Poster]
	answer    reading[webhook.Answer]
	job       reading[custom.JobState]
	// child is what a plan assumes of the step's child workflow.
	child *teardown.ChildState
}

// Selection is the CustomSteps for one machine.
type Selection struct {
	Steps teardown.CustomSteps
	// Doubt says why some may be missing.
	Doubt string
}

// SelectCustomSteps returns the CustomSteps that select the Machine now.
func (v *View) SelectCustomSteps(ctx context.Context) (Selection, error) {
	return v.custom.selection.get(func() (selected Selection, _ error) {
		catalogue, m := v.runner().Catalogue, v.Machine
		if catalogue == nil {
			return selected, nil
		}
		all, err := catalogue.List(ctx)
		if errors.Is(err, custom.ErrForbidden) {
			return Selection{Doubt: err.Error() + ", so it runs none; install this version's roles"}, nil
		}
		labels := custom.Labels{Cluster: m.Cluster.Labels, Machine: m.Labels}
		if slices.ContainsFunc(all, func(object v1alpha1.CustomStep) bool { return object.Spec.NamespaceSelector != nil }) {
			labels.Namespace, err = catalogue.NamespaceLabels(ctx, m.Target.Namespace)
		}
		var undecided []string
		for _, object := range all {
			switch spec := object.Spec; {
			case m.Gone && spec.MachineSelector != nil, m.Cluster.Gone && spec.ClusterSelector != nil:
				undecided = append(undecided, object.Name)
			case custom.Selects(spec, labels):
				selected.Steps = append(selected.Steps, teardown.CustomStep{Name: object.Name, When: teardown.Point(spec.When)})
			}
		}
		if len(undecided) > 0 {
			selected.Doubt = "CustomStep " + teardown.Some(undecided) + " is not run, since the labels that it selects by are gone"
		}
		return selected, err
	})
}

// CustomEntry returns the step's entry in the run's list. ok is false for a step that is not in it.
func (v *View) CustomEntry() (_ teardown.CustomStep, ok bool) {
	return v.Inventory.CustomSteps.Find(v.Step)
}

// CustomStep reads the step's object, or returns nil if that has been deleted.
func (v *View) CustomStep(ctx context.Context) (*v1alpha1.CustomStep, error) {
	entry, _ := v.CustomEntry()
	return v.custom.object.get(func() (*v1alpha1.CustomStep, error) { return v.runner().Catalogue.Get(ctx, entry.Name) })
}

// Endpoint returns the address of an HTTP step, with its credentials.
func (v *View) Endpoint(ctx context.Context, step v1alpha1.HTTPStep) (custom.Poster, error) {
	return v.custom.endpoint.get(func() (custom.Poster, error) { return v.runner().Catalogue.Endpoint(ctx, step) })
}

// Answer returns what this pass's Call has been answered. ok is false until then.
func (v *View) Answer() (_ webhook.Answer, ok bool) {
	return v.custom.answer.value, v.custom.answer.done
}

// Job reads the step's Job.
func (v *View) Job(ctx context.Context, job teardown.ObjectRef) (custom.JobState, error) {
	return askWorkload(ctx, v, &v.custom.job, func(ctx context.Context, cluster remote.Cluster) (custom.JobState, error) {
		return cluster.Jobs().Read(ctx, job)
	})
}

// Child returns how far the step's child workflow has come, or nil if that has yet to be started.
func (v *View) Child() *teardown.ChildState {
	if v.custom.child != nil {
		return v.custom.child
	}
	return v.Input().Custom.Child
}

// CustomStepLasts assumes that nothing changes for so long.
func (a *Assumptions) CustomStepLasts(d time.Duration) {
	a.view.Clocks.Custom = a.view.Clocks.Custom.Add(-d)
}

// JobCompletes assumes that the step's Job succeeds.
func (a *Assumptions) JobCompletes() { a.view.custom.job.value.Complete = true }
