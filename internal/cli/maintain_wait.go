package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/assignment"
)

const (
	progressInterval = time.Second
	// takenWithin is how long a Maintenance may be without a status before that is worth a word.
	takenWithin = 15 * time.Second
	notTaken    = "no worker has taken it yet. Fix: run `decom check`"
)

// awaitMaintenance prints a Maintenance's changes until it ends. It outlasts an API server that is away, as the work does.
func awaitMaintenance(command *cobra.Command, c client.Client, created *v1alpha1.Maintenance) error {
	ctx, name, began := command.Context(), "Maintenance "+created.Namespace+"/"+created.Name, time.Now()
	notes, shown := notes{out: command.ErrOrStderr()}, progress{}
	for {
		call, cancel := context.WithTimeout(ctx, planTimeout)
		object, err := assignment.Get(call, c, created.Namespace, created.Name)
		cancel()
		switch {
		case ctx.Err() != nil:
		case err != nil:
			notes.say("The management cluster does not answer; still waiting")
		case object == nil || object.UID != created.UID:
			return exitError{errors.New(name + " was deleted"), exitIncomplete}
		case object.Status.Phase == "" && time.Since(began) > takenWithin:
			notes.say(name + " exists, but " + notTaken)
		default:
			notes.clear()
			if err := shown.write(command.OutOrStdout(), object.Status, time.Now()); err != nil || object.Status.Phase == v1alpha1.MaintenanceDone {
				return err
			}
			if object.Status.Phase.Ended() {
				return exitError{fmt.Errorf("%s is %s: %s", name, object.Status.Phase, object.Status.Message), exitIncomplete}
			}
		}
		if !pause(ctx, progressInterval) {
			return errors.New("stopped waiting; " + name + " goes on")
		}
	}
}

// progress is what was last printed of each machine, by UID, and of the whole, under "".
type progress map[string]string

// write prints a line for each machine that has changed, and for the whole if that has.
func (shown progress) write(out io.Writer, status v1alpha1.MaintenanceStatus, now time.Time) (err error) {
	line := func(key, text string) {
		if shown[key] != text {
			_, fault := fmt.Fprintf(out, "%s  %d/%d  %s\n", clock(now), status.Done, status.Total, oneLine(text))
			shown[key], err = text, cmp.Or(err, fault)
		}
	}
	for _, m := range status.Machines {
		if m.Try > 0 || m.Phase.Ended() {
			line(m.UID, m.Name+": "+cmp.Or(m.Message, string(m.Phase)))
		}
	}
	if status.Phase != "" && status.Phase != v1alpha1.MaintenanceRunning {
		line("", string(status.Phase)+": "+status.Message)
	}
	return err
}
