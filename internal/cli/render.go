package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

// printable keeps text from a cluster or a cloud from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, text)
}

// table writes aligned rows.
func table(out io.Writer, rows [][]string) error {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = strings.ReplaceAll(printable(cell), "\n", " ")
		}
		_, _ = fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush()
	for line := range strings.Lines(aligned.String()) {
		if _, err := fmt.Fprintln(out, strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}

func writeRun(out io.Writer, run runs.Run, now time.Time) error {
	until := endOr(run.Finished, now)
	state := fmt.Sprintf("%s, after %s", run.State, elapsed(run.Started, until))
	if run.Stopped != "" {
		state += ": " + run.Stopped
	}
	if err := table(out, [][]string{
		{"Machine:", fmt.Sprintf("%s of cluster %s", run.Machine, run.Machine.Cluster)},
		{"Trigger:", string(run.Trigger)},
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
			blockers = append(blockers, []string{},
				[]string{"Blocked:", blocker.What},
				[]string{"Since:", fmt.Sprintf("%s (%s ago)", blocker.Since.UTC().Format(time.RFC3339), elapsed(blocker.Since, now))},
				[]string{"Fix:", blocker.Fix})
		}
		steps = append(steps, []string{string(step.Step), string(step.State), string(step.Actor), elapsed(step.Started, endOr(step.Finished, until)), detail})
	}
	if unserved(run) {
		blockers = append(blockers, []string{}, []string{"No worker has taken this run yet. Fix: check that `decom worker` runs on the starter's task queue"})
	}
	return cmp.Or(table(out, steps), table(out, blockers))
}

func writeRuns(out io.Writer, all []runs.Run, now time.Time) error {
	if len(all) == 0 {
		_, err := fmt.Fprintln(out, "No runs. Deleting a Machine of a Cluster labelled decom.dev/mode=enforce starts one.")
		return err
	}
	rows := [][]string{{"NAMESPACE", "MACHINE", "TRIGGER", "STATE", "STEP", "TIME", "DETAIL"}}
	for _, run := range all {
		step, detail := "", run.Stopped
		if current := run.Current(); current != nil {
			step, detail = string(current.Step), current.Summary
			if current.Blocker != nil {
				detail = current.Blocker.What
			}
		} else if unserved(run) {
			detail = "waiting for a worker"
		}
		rows = append(rows, []string{
			run.Machine.Namespace, run.Machine.Name, string(run.Trigger), string(run.State), step,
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
