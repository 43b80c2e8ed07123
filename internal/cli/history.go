package cli

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/decom/decom/internal/runs"
)

// historyLimit bounds the closed runs of one name, which a Machine that is often cured can pile up.
const historyLimit = 200

func newHistory(g *globals) *cobra.Command {
	command := &cobra.Command{
		Use:   "history MACHINE",
		Short: "Show every run of a machine as a timeline, also after the Machine is gone",
		Long: fmt.Sprintf(`Show the runs of every Machine that has had this name, oldest first: each step, what blocked it,
and who intervened. It needs only Temporal, and reaches back as far as its retention, or %d runs.`, historyLimit),
		Example: `  decom history -n prod prod-cp-1
  decom history prod-cp-1 -o json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usagef("history needs the name of one Machine")
			}
			return nil
		},
		ValidArgsFunction: completeMachines(g),
	}
	output := addOutputFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := output.validate(); err != nil {
			return err
		}
		name, err := machineName(args[0])
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(command.Context(), commandTimeout)
		defer cancel()
		temporal, err := g.connectTemporal(ctx, command.ErrOrStderr())
		if err != nil {
			return err
		}
		defer temporal.Close()
		all, err := runsNamed(ctx, temporal, g.lookUp(ctx, name), historyLimit)
		if err != nil {
			return err
		}
		slices.Reverse(all)
		if output.isJSON() {
			return writeJSON(command.OutOrStdout(), all)
		}
		return writeHistory(command.OutOrStdout(), all)
	}
	return g.pointing(withRuns, command)
}

func writeHistory(out io.Writer, all []runs.Run) error {
	rows := [][]string{{"TIME", "STEP", "STATE", "DETAIL"}}
	for i, run := range all {
		if i > 0 {
			rows = append(rows, nil)
		}
		for _, m := range timeline(run) {
			rows = append(rows, m.row())
		}
	}
	return table(out, rows)
}
