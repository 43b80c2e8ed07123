package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

const noWorker = "No worker has taken this run yet. Fix: check that `decom worker` runs on the starter's task queue"

func writeRun(out io.Writer, run runs.Run, now time.Time) error {
	until := endOr(run.Finished, now)
	state := string(run.State)
	if run.Forced() != nil {
		state += ", with a forced drain"
	}
	state += ", after " + elapsed(run.Started, until)
	if run.Stopped != "" {
		state += ": " + run.Stopped
	}
	head := [][]string{{"Machine:", fmt.Sprintf("%s of cluster %s", run.Machine, run.Machine.Cluster)}, {"Trigger:", describeTrigger(run)}}
	if run.Receipt != nil {
		head = append(head, []string{"Cause:", run.Receipt.Cause.String()})
	}
	head = append(head, []string{"State:", state}, []string{"Workflow:", run.WorkflowID})
	if run.Link != "" {
		head = append(head, []string{"Link:", run.Link})
	}
	if err := table(out, slices.Concat(head, aftermathRows(run.Aftermath), [][]string{{}})); err != nil {
		return err
	}
	steps, blockers := [][]string{{"STEP", "STATE", "BY", "TIME", "DETAIL"}}, [][]string{}
	if run.Observed {
		steps[0][1] = "WOULD BE"
	}
	for _, step := range run.Steps {
		detail := describeOutcome(step)
		for i, pod := range step.Abandoned {
			label := ""
			if i == 0 {
				blockers, label = append(blockers, []string{}), "Abandoned:"
			}
			blockers = append(blockers, []string{label, pod})
		}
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
		if step.Parked {
			detail = strings.TrimPrefix(detail+"; parked between passes", "; ")
		}
		steps = append(steps, []string{string(step.Step), stateOf(step), string(step.Actor), elapsed(step.Started, endOr(step.Finished, until)), detail})
	}
	if unserved(run) {
		blockers = append(blockers, []string{}, []string{noWorker})
	}
	if current := run.Current(); run.State == runs.Paused && !unserved(run) && (current == nil || current.Blocker == nil) {
		blockers = append(blockers, []string{}, []string{"Paused:", "go on with `" + run.Machine.Command(teardown.ActionResume) + "`"})
	}
	var interventions [][]string
	if len(run.Interventions) > 0 {
		interventions = [][]string{{}, {"WHEN", "OPERATOR", "ASKED", "WHY"}}
	}
	for _, i := range run.Interventions {
		interventions = append(interventions, []string{clock(i.At), i.Who, strings.TrimSpace(string(i.Action) + " " + string(i.Step)), reasonAndAnswer(i)})
	}
	return tables(out, steps, resourceRows(run), interventions, blockers)
}

// forced is shown as the state of a drain that was ended before it was complete.
const forced = "forced"

func stateOf(step teardown.Outcome) string {
	if step.Forced {
		return forced
	}
	return string(step.State)
}

// describeOutcome adds the abandoned Pods to a step's summary, unless that names them.
func describeOutcome(step teardown.Outcome) string {
	if strings.Contains(step.Summary, teardown.Some(step.Abandoned)) {
		return step.Summary
	}
	return sentences(step.Summary, describeAbandoned(step))
}

func describeAbandoned(step teardown.Outcome) string {
	return "abandoned " + teardown.Some(step.Abandoned)
}

// describeForced says that a run's drain was forced, or returns "".
func describeForced(run runs.Run) string {
	switch drain := run.Forced(); {
	case drain == nil:
		return ""
	case len(drain.Abandoned) == 0:
		return "forced drain"
	default:
		return "forced drain, " + describeAbandoned(*drain)
	}
}

// sentences joins the parts that are not empty.
func sentences(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}

func reasonAndAnswer(i teardown.Intervention) string {
	if i.Refused == "" {
		return i.Why
	}
	return strings.TrimSpace(i.Why + " (refused: " + i.Refused + ")")
}

func describeTrigger(run runs.Run) string {
	switch {
	case run.Observed:
		return string(run.Trigger) + ", only observed: decom changed nothing"
	case run.Maintenance != "":
		return string(run.Trigger) + ", for Maintenance " + run.Maintenance
	}
	return string(run.Trigger)
}

func clock(t time.Time) string { return t.UTC().Format(time.RFC3339) }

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
