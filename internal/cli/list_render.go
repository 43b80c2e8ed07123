package cli

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

// detailShown is how much of a text fits in a row.
const detailShown = 100

// writeRuns writes each batch with those of its runs that are not simply done, and then the runs that belong to none.
func writeRuns(out io.Writer, batches []batch, all []runs.Run, now time.Time) error {
	if len(all)+len(batches) == 0 {
		_, err := fmt.Fprintln(out, "No runs. Deleting a Machine of a Cluster labelled decom.dev/mode=enforce starts one.")
		return err
	}
	type entry struct {
		state runs.State
		rows  [][]string
	}
	var entries []entry
	all = byUrgency(all, func(run runs.Run) runs.State { return run.State })
	for _, b := range batches {
		rows := [][]string{{b.namespace, b.cluster, b.progress, "", b.owner, b.cause, string(b.state), "", elapsed(b.started, endOr(b.finished, now)), teardown.Clip(b.detail, detailShown)}}
		for _, run := range all {
			if b.has(run) && (run.State != runs.Done || run.Forced() != nil) {
				rows = append(rows, runRow(run, "└ ", now))
			}
		}
		entries, all = append(entries, entry{b.state, rows}), slices.DeleteFunc(all, b.has)
	}
	for _, run := range all {
		entries = append(entries, entry{run.State, [][]string{runRow(run, "", now)}})
	}
	rows := [][]string{{"NAMESPACE", "CLUSTER", "MACHINE", "ROLE", "OWNER", "CAUSE", "STATE", "STEP", "TIME", "DETAIL"}}
	for _, e := range byUrgency(entries, func(e entry) runs.State { return e.state }) {
		rows = append(rows, e.rows...)
	}
	return table(out, rows)
}

func runRow(run runs.Run, indent string, now time.Time) []string {
	step, detail := "", run.Stopped
	if current := run.Current(); current != nil {
		step, detail = string(current.Step), current.Summary
		switch blocker := current.Blocker; {
		case blocker == nil:
		case blocker.Reason == teardown.ReasonUnexpected:
			// The summary has the attempt count of an activity that keeps failing.
			detail = sentences(detail, blocker.What)
		default:
			detail = blocker.What
		}
	} else if unserved(run) {
		detail = "waiting for a worker"
	} else if left := run.Leftovers(); len(left) > 0 {
		detail = "left over: " + teardown.Some(left)
	}
	return []string{
		run.Machine.Namespace, run.Machine.Cluster, indent + run.Machine.Name, run.Role, run.Owner, causeOf(run), string(run.State), step,
		elapsed(run.Started, endOr(run.Finished, now)), sentences(teardown.Clip(detail, detailShown), teardown.Clip(describeForced(run), detailShown)),
	}
}

func causeOf(run runs.Run) string {
	switch {
	case run.Maintenance != "":
		return "Maintenance " + run.Maintenance
	case run.Rollout && run.Trigger == teardown.Deletion:
		return rolloutCause
	}
	return string(run.Trigger)
}

// byUrgency puts what has failed or is blocked first and what is paused next, and keeps the order otherwise.
func byUrgency[Item any](all []Item, state func(Item) runs.State) []Item {
	rank := map[runs.State]int{failed: -2, runs.Blocked: -2, runs.Paused: -1}
	return slices.SortedStableFunc(slices.Values(all), func(a, b Item) int { return rank[state(a)] - rank[state(b)] })
}
