package demo

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab/proc"
)

// timeline prints a run's steps as they happen, from what `decom status` reads.
type timeline struct {
	env    *Environment
	target teardown.Target
	run    runs.Run
	// shown is the last line printed for each entry of the report.
	shown map[int]string
}

func (env *Environment) watch(target teardown.Target) *timeline {
	return &timeline{env: env, target: target, shown: map[int]string{}}
}

// until prints progress until reached holds.
func (t *timeline) until(ctx context.Context, what string, reached func(runs.Run) bool) error {
	return proc.Await(ctx, what, func(ctx context.Context) error {
		run, err := runs.Get(ctx, t.env.temporal, t.target.WorkflowID(), t.run.RunID)
		if err != nil {
			return err
		}
		if t.run.RunID == "" {
			t.env.Links = append(t.env.Links,
				fmt.Sprintf("%s/namespaces/default/workflows/%s/%s/history", t.env.Lab.Temporal.UI(), url.PathEscape(run.WorkflowID), run.RunID))
		}
		t.run = run
		t.print()
		if !reached(run) {
			return errors.New("the run is " + string(run.State))
		}
		return nil
	})
}

func (t *timeline) untilClosed(ctx context.Context) error {
	return t.until(ctx, "the run to end", func(run runs.Run) bool { return !run.Open() })
}

func (t *timeline) print() {
	for i, step := range t.run.Steps {
		detail, took := step.Summary, ""
		if step.Blocker != nil {
			detail = step.Blocker.What
		}
		switch {
		case !step.Finished.IsZero():
			took = fmt.Sprintf("%.1fs", step.Finished.Sub(step.Started).Seconds())
		case detail == "" || time.Since(step.Started) < 300*time.Millisecond:
			continue
		default:
			// The names after the colon change with every Pod that stops.
			detail, _, _ = strings.Cut(detail, ": ")
		}
		if line := fmt.Sprintf("%-16s  %-9s %5s  %s", step.Step, step.State, took, detail); line != t.shown[i] {
			t.shown[i] = line
			t.env.logf("%s", line)
		}
	}
}
