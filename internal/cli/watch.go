package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"time"

	"github.com/spf13/cobra"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

const watchInterval = 300 * time.Millisecond

// watcher prints a run's changes until it ends.
type watcher struct {
	out   io.Writer
	notes notes
	json  bool
	// get returns the Machine's latest run.
	get func(context.Context) (runs.Run, error)
	now func() time.Time
	// awaitNext is set for a live Machine, whose closed runs are not what the user waits for.
	awaitNext bool

	last  runs.Run
	shown map[moment]bool
}

func (s *statusCommand) watchRun(ctx context.Context, command *cobra.Command, temporal temporalConnection, name string) error {
	m := s.lookUp(ctx, name)
	id := m.Target.WorkflowID()
	if m.Target.UID == "" {
		earlier, err := runsNamed(ctx, temporal, m, 1)
		if err != nil {
			return err
		}
		id = earlier[0].WorkflowID
	}
	w := &watcher{
		out: command.OutOrStdout(), notes: notes{out: command.ErrOrStderr()}, json: s.output.isJSON(), now: time.Now,
		awaitNext: m.Target.UID != "" && (!m.Deleting() || m.Held()),
		get: func(ctx context.Context) (runs.Run, error) {
			run, err := runs.Get(ctx, temporal, id, "")
			return s.linked(run, temporal), err
		},
	}
	return w.watch(command.Context(), fmt.Sprintf("Waiting for a run of Machine %s: %s", m.Target, m.whyNoRun(ctx, temporal)))
}

// watch outlasts a Temporal that is away, as the run does.
func (w *watcher) watch(ctx context.Context, waiting string) error {
	w.shown = map[moment]bool{}
	for first, past := true, ""; ; {
		call, cancel := context.WithTimeout(ctx, temporalTimeout)
		run, err := w.get(call)
		cancel()
		// The run for a deletion is a Machine's last, unless that run was aborted.
		final := run.Trigger == teardown.Deletion && run.State != runs.Aborted
		if err == nil && first && w.awaitNext && !run.Open() && !final {
			past = run.RunID
		}
		first = first && err != nil && !errors.Is(err, runs.ErrNone)
		switch {
		case ctx.Err() != nil:
		case errors.Is(err, runs.ErrNone), err == nil && run.RunID == past:
			w.notes.say(waiting)
		case err != nil:
			w.notes.say("Temporal does not answer; still watching")
		default:
			if err := w.show(run); err != nil {
				return err
			}
			if !run.Open() {
				return verdict(run)
			}
		}
		if !pause(ctx, watchInterval) {
			return errors.New("stopped watching; the run is not affected")
		}
	}
}

func (w *watcher) show(run runs.Run) error {
	begun := w.last.RunID != ""
	if unserved(run) && w.now().Sub(run.Started) > temporalTimeout {
		w.notes.say(noWorker)
	} else {
		w.notes.clear()
	}
	if reflect.DeepEqual(run, w.last) {
		return nil
	}
	w.last = run
	if w.json {
		return writeJSONLine(w.out, run)
	}
	if !begun && run.Link != "" {
		if _, err := fmt.Fprintln(w.out, "Link:", oneLine(run.Link)); err != nil {
			return err
		}
	}
	colour := wantsColour(isTerminal(w.out))
	for _, m := range timeline(run) {
		// A running step that has no text is not printed, and neither is a past blocker that was printed while it
		// lasted.
		running := m.state == string(teardown.Running)
		if w.shown[m] || running && m.text == "" || m.state == wasBlocked && begun {
			w.shown[m] = true
			continue
		}
		w.shown[m] = true
		if running && begun {
			m.at = w.now()
		}
		state := oneLine(m.state)
		_, err := fmt.Fprintf(w.out, "%s  %-16s  %s%*s  %s\n", clock(m.at), oneLine(string(m.step)), paint(state, colour), max(len(wasBlocked)-len(state), 0), "", oneLine(m.text))
		if err != nil {
			return err
		}
	}
	return nil
}
