package cli

import (
	"context"
	"fmt"
	"slices"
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
	closed                 int
}

func newList(g *globals) *cobra.Command {
	l := &listCommand{globals: g}
	command := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the open runs and the latest closed ones, with those that are blocked or paused first",
		Example: `  decom list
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

	filter := runs.Filter{IDPrefix: teardown.WorkflowIDPrefix(), Cluster: l.cluster, Closed: l.closed}
	oneNamespace := l.namespace != "" && !l.allNamespaces
	if oneNamespace {
		filter.IDPrefix = teardown.WorkflowIDPrefix(l.namespace)
	}
	if l.blocked {
		filter.Closed = 0
	}
	all, err := listRuns(ctx, temporal, filter)
	if err != nil {
		return err
	}
	// A run outlives its namespace, so only a namespace without any is looked for.
	if oneNamespace && len(all) == 0 && !hasRuns(ctx, temporal, l.namespace) {
		_, cluster := l.connectQuietly(ctx)
		if err := cluster.requireNamespace(ctx, l.namespace); err != nil {
			return err
		}
	}
	all = slices.DeleteFunc(all, func(run runs.Run) bool { return l.blocked && !run.NeedsPerson() })
	switch {
	case l.output.isJSON():
		return writeJSON(command.OutOrStdout(), all)
	case len(all) == 0 && (l.blocked || l.cluster != "" || l.closed == 0):
		_, err := fmt.Fprintln(command.OutOrStdout(), "No run matches.")
		return err
	}
	return writeRuns(command.OutOrStdout(), all, time.Now())
}

func listRuns(ctx context.Context, temporal temporalConnection, filter runs.Filter) ([]runs.Run, error) {
	found, err := runs.List(ctx, temporal, filter)
	if err != nil {
		return nil, fmt.Errorf("listing runs in Temporal at %s: %w", temporal.options.HostPort, err)
	}
	return found, nil
}
