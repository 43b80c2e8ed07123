package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

const longestStopReason = 500

func newStop(g *globals) *cobra.Command {
	var reason string
	command := g.switchCommand(&cobra.Command{
		Use:   "stop --reason TEXT",
		Short: "Turn the stop switch on: no run and no sweep changes anything; needs no Temporal",
		Long: `Turn the stop switch on for the whole installation. Until decom start, every run waits where it
is, and sweeps are skipped. A request that a cloud has accepted already is not taken back.

Machines stay held, so their deletions wait. decom release and decom uninstall still work.`,
		Example: `  decom stop --reason "the cloud's API is returning wrong answers"`,
		PreRunE: func(*cobra.Command, []string) error {
			reason = strings.TrimSpace(reason)
			if reason == "" || len(reason) > longestStopReason {
				return usagef("stop needs a --reason of at most %d bytes, which every blocked run will show", longestStopReason)
			}
			return nil
		},
	}, func(ctx context.Context, cluster managementCluster) (string, error) {
		s := cluster.stopSwitch
		return fmt.Sprintf("The stop switch (%s) is on. To go on, run `%s`.", s, s.LiftCommand()), s.Set(ctx, cluster.user(ctx), reason)
	})
	command.Flags().StringVar(&reason, "reason", "", "why, for whoever finds decom stopped")
	return command
}

func newStart(g *globals) *cobra.Command {
	return g.switchCommand(&cobra.Command{
		Use:     "start",
		Short:   "Turn the stop switch off, after decom stop or decom uninstall",
		Example: "  decom start",
	}, func(ctx context.Context, cluster managementCluster) (string, error) {
		wasOn, err := cluster.stopSwitch.Lift(ctx)
		if !wasOn {
			return fmt.Sprintf("The stop switch (%s) was not on.", cluster.stopSwitch), err
		}
		return fmt.Sprintf("The stop switch (%s) is off. Runs go on where they were.", cluster.stopSwitch), nil
	})
}

// switchCommand completes a command that changes the stop switch and prints the result.
func (g *globals) switchCommand(command *cobra.Command, work func(context.Context, managementCluster) (string, error)) *cobra.Command {
	command.Args = cobra.NoArgs
	command.RunE = func(command *cobra.Command, _ []string) error {
		if command.Flags().Changed("namespace") {
			return usagef("the stop switch is for the whole installation. Fix: leave -n out, or give decom's own namespace with --system-namespace")
		}
		cluster, err := g.connectManagement(command)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(command.Context(), commandTimeout)
		defer cancel()
		outcome, err := work(ctx, cluster)
		if err == nil {
			_, err = fmt.Fprintln(command.OutOrStdout(), outcome)
		}
		return err
	}
	return command
}
