package cli

import (
	"cmp"
	"context"
	"io"
	"reflect"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/decom/decom/internal/runs"
)

// lookShare is how many times as long as a look takes the next one waits, which spares the servers of a large fleet.
const lookShare = 4

// follow shows the list until it is interrupted. It outlasts a Temporal that is away.
func (l *listCommand) follow(command *cobra.Command, found listing, look func(context.Context) (listing, error)) error {
	notes, show := notes{out: command.ErrOrStderr()}, l.showChanges(command.OutOrStdout())
	for gap := progressInterval; ; {
		if err := show(found); err != nil {
			return err
		}
		if isTerminal(command.OutOrStdout()) && !l.output.isJSON() {
			// The note has just been wiped with the rest of the screen.
			notes.clear()
		}
		if notes.say(found.note); !pause(command.Context(), gap) {
			return nil
		}
		began := time.Now()
		ctx, cancel := context.WithTimeout(command.Context(), commandTimeout)
		next, err := look(ctx)
		cancel()
		if gap = progressInterval; err == nil {
			found, gap = next, max(gap, lookShare*time.Since(began))
		} else if command.Context().Err() == nil {
			found.note = "Temporal does not answer, so this list is out of date; still watching"
		}
	}
}

// showChanges returns a function that redraws a terminal. Anything else gets the list again when more than its times has
// changed, or as JSON each run that has.
func (l *listCommand) showChanges(out io.Writer) func(listing) error {
	const clearScreen = "\x1b[H\x1b[2J"
	var lastText string
	var lastRuns map[string]runs.Run
	return func(found listing) error {
		if l.output.isJSON() {
			var err error
			before := lastRuns
			lastRuns = map[string]runs.Run{}
			for _, run := range found.runs {
				if lastRuns[run.RunID] = run; !reflect.DeepEqual(run, before[run.RunID]) {
					err = cmp.Or(err, writeJSONLine(out, run))
				}
			}
			return err
		}
		var timeless strings.Builder
		if err := l.write(&timeless, found, time.Time{}); err != nil {
			return err
		}
		var between string
		switch {
		case isTerminal(out):
			between = clearScreen
		case timeless.String() == lastText:
			return nil
		case lastText != "":
			between = "\n"
		}
		lastText = timeless.String()
		_, err := io.WriteString(out, between)
		return cmp.Or(err, l.write(out, found, time.Now()))
	}
}
