package cli

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

const noWorker = "No worker has taken this run yet. Fix: check that `decom worker` runs on the starter's task queue"

func writeRun(out io.Writer, run runs.Run, now time.Time) error {
	until := endOr(run.Finished, now)
	state := fmt.Sprintf("%s, after %s", run.State, elapsed(run.Started, until))
	if run.Stopped != "" {
		state += ": " + run.Stopped
	}
	if err := table(out, [][]string{
		{"Machine:", fmt.Sprintf("%s of cluster %s", run.Machine, run.Machine.Cluster)},
		{"Trigger:", describeTrigger(run)},
		{"State:", state},
		{"Workflow:", run.WorkflowID},
		{},
	}); err != nil {
		return err
	}
	steps, blockers := [][]string{{"STEP", "STATE", "BY", "TIME", "DETAIL"}}, [][]string{}
	for _, step := range run.Steps {
		detail := step.Summary
		if blocker := step.Blocker; blocker != nil {
			detail = strings.TrimSuffix(string(blocker.Reason)+"; "+detail, "; ")
			blockers = append(blockers, []string{}, []string{"Blocked:", blocker.What})
			if !blocker.Since.IsZero() {
				blockers = append(blockers, []string{"Since:", fmt.Sprintf("%s (%s ago)", clock(blocker.Since), elapsed(blocker.Since, now))})
			}
			blockers = append(blockers, []string{"Fix:", blocker.Fix})
			for _, advice := range blocker.Advice(run.Machine, step.Step) {
				if run.Open() {
					blockers = append(blockers, []string{"", advice.When + ": " + advice.Command})
				}
			}
		}
		steps = append(steps, []string{string(step.Step), string(step.State), string(step.Actor), elapsed(step.Started, endOr(step.Finished, until)), detail})
	}
	if unserved(run) {
		blockers = append(blockers, []string{}, []string{noWorker})
	}
	if run.State == runs.Paused && len(blockers) == 0 {
		blockers = append(blockers, []string{}, []string{"Paused:", "go on with `" + run.Machine.Command(teardown.ActionResume) + "`"})
	}
	var interventions [][]string
	if len(run.Interventions) > 0 {
		interventions = [][]string{{}, {"WHEN", "OPERATOR", "ASKED", "WHY"}}
	}
	for _, i := range run.Interventions {
		interventions = append(interventions, []string{clock(i.At), i.Who, strings.TrimSpace(string(i.Action) + " " + string(i.Step)), reasonAndAnswer(i)})
	}
	if err := table(out, steps); err != nil {
		return err
	}
	if err := table(out, interventions); err != nil {
		return err
	}
	return table(out, blockers)
}

func reasonAndAnswer(i teardown.Intervention) string {
	if i.Refused == "" {
		return i.Why
	}
	return strings.TrimSpace(i.Why + " (refused: " + i.Refused + ")")
}

func describeTrigger(run runs.Run) string {
	if run.Observed {
		return string(run.Trigger) + ", only observed: decom changed nothing"
	}
	return string(run.Trigger)
}

func clock(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func writeRuns(out io.Writer, all []runs.Run, now time.Time) error {
	if len(all) == 0 {
		_, err := fmt.Fprintln(out, "No runs. Deleting a Machine of a Cluster labelled decom.dev/mode=enforce starts one.")
		return err
	}
	rows := [][]string{{"NAMESPACE", "CLUSTER", "MACHINE", "TRIGGER", "STATE", "STEP", "TIME", "DETAIL"}}
	for _, run := range all {
		step, detail := "", run.Stopped
		if current := run.Current(); current != nil {
			step, detail = string(current.Step), current.Summary
			if current.Blocker != nil {
				detail = current.Blocker.What
			}
		} else if unserved(run) {
			detail = "waiting for a worker"
		} else if left := run.Leftovers(); len(left) > 0 {
			detail = "left over: " + teardown.Some(left)
		}
		rows = append(rows, []string{
			run.Machine.Namespace, run.Machine.Cluster, run.Machine.Name, string(run.Trigger), string(run.State), step,
			elapsed(run.Started, endOr(run.Finished, now)), teardown.Clip(detail, 100),
		})
	}
	return table(out, rows)
}

func unserved(run runs.Run) bool {
	return run.Open() && len(run.Steps) > 0 && run.Steps[0].State == teardown.Pending
}

func endOr(end, fallback time.Time) time.Time {
	if end.IsZero() {
		return fallback
	}
	return end
}

func elapsed(from, to time.Time) string {
	switch d := max(to.Sub(from), 0); {
	case from.IsZero():
		return ""
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", d.Seconds())
	default:
		return d.Round(time.Second).String()
	}
}
