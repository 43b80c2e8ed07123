package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

const closedRunsShown = 20

type listCommand struct {
	*globals
	output                 *outputFormat
	cluster                string
	blocked, allNamespaces bool
	watch                  bool
	closed                 int
}

func newList(g *globals) *cobra.Command {
	l := &listCommand{globals: g}
	command := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the open runs and the latest closed ones, with those that are blocked or paused first",
		Long: `List the open runs and the latest closed ones, with those that are blocked or paused first.
A Maintenance or a rollout has one row with its progress, and under that its runs that are not done.
Those rows come from the management cluster. Without it, and with -o json, every run stands alone.`,
		Example: `  decom list --watch
  decom list -A --blocked
  decom list -n prod --cluster shop --closed 100 -o json`,
		Args: cobra.NoArgs,
		RunE: l.run,
	}
	l.output = addOutputFlag(command)
	flags := command.Flags()
	flags.StringVar(&l.cluster, "cluster", "", "only the runs of this cluster")
	flags.BoolVar(&l.blocked, "blocked", false, "only the runs that are blocked or paused")
	flags.BoolVarP(&l.allNamespaces, "all-namespaces", "A", false, "the runs of all namespaces, whatever -n or the configuration says")
	flags.BoolVarP(&l.watch, "watch", "w", false, "keep the list up to date; with -o json, print each run that changes as one line")
	flags.IntVar(&l.closed, "closed", closedRunsShown, "how many closed runs to show")
	return command
}

func (l *listCommand) run(command *cobra.Command, _ []string) error {
	if err := l.output.validate(); err != nil {
		return err
	}
	if l.closed < 0 {
		return usagef("--closed may not be negative")
	}
	ctx, cancel := context.WithTimeout(command.Context(), commandTimeout)
	defer cancel()
	temporal, err := l.connectTemporal(ctx, command.ErrOrStderr())
	if err != nil {
		return err
	}
	defer temporal.Close()

	if l.allNamespaces {
		l.namespace = ""
	}
	management := sync.OnceValue(func() managementCluster {
		_, cluster := l.connectQuietly(command.Context())
		return cluster
	})
	look := func(ctx context.Context) (listing, error) { return l.look(ctx, temporal, management) }
	found, err := look(ctx)
	if err != nil {
		return err
	}
	// A run outlives its namespace, so only a namespace without any is looked for.
	if l.namespace != "" && len(found.runs) == 0 && !hasRuns(ctx, temporal, l.namespace) {
		if err := management().requireNamespace(ctx, l.namespace); err != nil {
			return err
		}
	}
	if l.watch {
		return l.follow(command, found, look)
	}
	(&notes{out: command.ErrOrStderr()}).say(found.note)
	return l.write(command.OutOrStdout(), found, time.Now())
}

// listing is one look at the fleet.
type listing struct {
	runs    []runs.Run
	batches []batch
	// note says why there may be more batches.
	note string
}

func (l *listCommand) look(ctx context.Context, temporal temporalConnection, management func() managementCluster) (found listing, err error) {
	filter := runs.Filter{IDPrefix: l.idPrefix(), Cluster: l.cluster, Closed: l.closed}
	if l.blocked {
		filter.Closed = 0
	}
	if found.runs, err = listRuns(ctx, temporal, filter); err != nil {
		return found, err
	}
	found.runs = slices.DeleteFunc(found.runs, func(run runs.Run) bool { return l.blocked && !run.NeedsPerson() })
	if l.output.isJSON() || management().apis == nil || management().apis.Fleets() == nil {
		return found, nil
	}
	if found.batches, err = management().batches(ctx, l.namespace, found.runs); err != nil {
		found.note = "Maintenances and rollouts are not all shown: " + teardown.Cause(err)
	}
	found.batches = slices.DeleteFunc(found.batches, func(b batch) bool {
		return l.cluster != "" && b.cluster != l.cluster || l.blocked && !b.needsPerson()
	})
	return found, nil
}

func (l *listCommand) write(out io.Writer, found listing, now time.Time) error {
	switch {
	case l.output.isJSON():
		return writeJSON(out, found.runs)
	case len(found.runs)+len(found.batches) == 0 && (l.blocked || l.cluster != "" || l.closed == 0):
		_, err := fmt.Fprintln(out, "No run matches.")
		return err
	}
	return writeRuns(out, found.batches, found.runs, now)
}

func listRuns(ctx context.Context, temporal temporalConnection, filter runs.Filter) ([]runs.Run, error) {
	found, err := runs.List(ctx, temporal, filter)
	if err != nil {
		return nil, fmt.Errorf("listing runs in Temporal at %s: %w", temporal.options.HostPort, err)
	}
	return found, nil
}
