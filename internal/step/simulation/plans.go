package simulation

import (
	"fmt"
	"slices"

	"github.com/decom/decom/internal/step/steptest"
	"github.com/decom/decom/internal/teardown"
)

// CheckDeletion plans the Machine's deletion, lets it happen, and returns where the two disagree.
func CheckDeletion(w *steptest.World, m *steptest.Machine) []string {
	plan, err := w.Plan(m)
	if err != nil {
		return []string{"there is no plan: " + err.Error()}
	}
	w.Delete(m)
	w.Run()
	return compare(plan, w, m)
}

// CheckRemediation observes the request of a Machine in mode observe, opts its cluster in, and returns where the plan
// and the run disagree.
func CheckRemediation(w *steptest.World, m *steptest.Machine) []string {
	plan, err := w.Observe(m, teardown.Remediation)
	if err != nil {
		return []string{"there is no plan: " + err.Error()}
	}
	w.Cluster.Mode = teardown.ModeEnforce
	w.Event("the cluster opts in")
	w.Run()
	return compare(plan, w, m)
}

// compare goes up to the plan's first blocked step, or to the hand-over of a machine that is replaced.
func compare(plan teardown.Plan, w *steptest.World, m *steptest.Machine) (differences []string) {
	i := slices.IndexFunc(w.Runs, func(r *steptest.Run) bool { return r.Machine == m })
	if i < 0 {
		return []string{"the plan has no run"}
	}
	run := w.Runs[i]
	for _, planned := range plan.Steps {
		if planned.State == teardown.Blocked {
			if !slices.Contains(run.Blocks, steptest.Block{Step: planned.Step, Reason: planned.Blocker.Reason}) {
				differences = append(differences, fmt.Sprintf("the plan is blocked at %s (%s: %s), and the run at %v",
					planned.Step, planned.Blocker.Reason, planned.Blocker.What, run.Blocks))
			}
			break
		}
		if planned.Step == teardown.HandOver && m.Health.OwnerRefuses {
			// The machine was handed over, and an owner answers only after that.
			break
		}
		// A deletion that takes over repeats the names of steps, and its outcomes come later.
		j := slices.IndexFunc(run.Outcomes, func(o teardown.Outcome) bool { return o.Step == planned.Step })
		if j < 0 {
			return append(differences, fmt.Sprintf("the plan has %s as %s, but the run, blocked at %v, never ends it", planned.Step, brief(planned), run.Blocks))
		}
		if ran := run.Outcomes[j]; brief(planned) != brief(ran) {
			differences = append(differences, fmt.Sprintf("the plan has %s as %s, and the run as %s: %q against %q",
				planned.Step, brief(planned), brief(ran), planned.Summary, ran.Summary))
		}
		if planned.Step == teardown.HandOver && run.Trigger == teardown.Deletion {
			break
		}
	}
	return differences
}

// brief words all of an outcome that a plan promises.
func brief(o teardown.Outcome) string {
	return fmt.Sprintf("%s by %q leaving %v", o.State, o.Actor, slices.Sorted(slices.Values(o.Leftovers)))
}
