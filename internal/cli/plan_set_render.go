package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/decom/decom/internal/maintenance"
	"github.com/decom/decom/internal/teardown"
)

// writeSetPlan writes a row for each machine, and then each obstacle once. about are further rows of the heading.
func writeSetPlan(out io.Writer, set maintenance.Set, plan maintenance.SetPlan, about [][]string) error {
	verdict := "nothing would block them now"
	if plan.Blocked() {
		verdict = "they would be blocked"
	} else if slices.ContainsFunc(plan.Machines, teardown.Plan.Incomplete) {
		verdict = "some steps cannot be foreseen yet"
	}
	first := set.Selected[0].Target
	head := slices.Concat([][]string{{"Machines:", fmt.Sprintf("%d of the %d of cluster %s/%s", len(set.Selected), len(set.Cluster), first.Namespace, first.Cluster)}},
		about, [][]string{{"Plan:", verdict}})
	rows := [][]string{{}, {"MACHINE", "ROLE", "OWNER", "EVICTS", "WOULD BE"}}
	var notes []string
	for i, own := range plan.Machines {
		m := set.Selected[i]
		rows = append(rows, []string{m.Target.Name, m.Role(), m.TopOwner, teardown.Count(evictions(own), "Pod"), forecast(own)})
		notes = append(notes, own.Notes...)
	}
	slices.Sort(notes)
	for _, note := range slices.Compact(notes) {
		head = append(head, []string{"Note:", note})
	}
	return tables(out, head, rows, obstacles(plan))
}

func evictions(plan teardown.Plan) (n int) {
	if plan.Drain != nil {
		for _, wave := range plan.Drain.Waves {
			n += len(wave.Evict)
		}
	}
	return n
}

// forecast sums up how a machine's run would end.
func forecast(plan teardown.Plan) string {
	switch step := plan.FirstBlocked(); {
	case plan.Stopped != "":
		return "left alone: " + plan.Stopped
	case step != nil:
		return "blocked at " + string(step.Step)
	case plan.Incomplete():
		return "not foreseen yet"
	}
	if left := plan.Leftovers(); len(left) > 0 {
		return "done, with " + teardown.Some(left) + " left over"
	}
	return "done"
}

func obstacles(plan maintenance.SetPlan) (rows [][]string) {
	var order []teardown.Blocker
	machines := map[teardown.Blocker][]string{}
	for _, own := range plan.Machines {
		for _, step := range own.Steps {
			if step.Blocker == nil {
				continue
			}
			if machines[*step.Blocker] == nil {
				order = append(order, *step.Blocker)
			}
			machines[*step.Blocker] = append(machines[*step.Blocker], own.Machine.Name)
		}
	}
	for _, blocker := range order {
		rows = append(rows, nil, []string{"Blocked:", teardown.Some(machines[blocker]) + ": " + blocker.What}, []string{"Fix:", blocker.Fix})
	}
	for _, blocker := range plan.Together {
		rows = append(rows, nil, []string{"Together:", blocker.What}, []string{"Fix:", blocker.Fix})
	}
	return rows
}
