package cli

import (
	"cmp"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/decom/decom/internal/apiserver"
)

func newStopAPIServer() *cobra.Command {
	var order apiserver.Order
	command := &cobra.Command{
		Use:   apiserver.Command,
		Short: "Stop this machine's API server gracefully; a worker runs this in a Pod on a departing Node",
		Long: `Stop this machine's API server gracefully. A worker runs this in a Pod on a departing control plane
whose Cluster has the annotation decom.dev/stop-apiserver=true. It is not meant to be run by hand.

It sends SIGTERM to the kube-apiserver that advertises one of the addresses and serves on the port,
kills it after the grace, and kills its restarts until the deadline. Under another boot ID, or if it
starts too late, it does nothing and exits with 1. It finds processes in $HOST_PROC, or else in /proc.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			log := slog.New(slog.NewTextHandler(command.ErrOrStderr(), nil))
			return apiserver.Stop(command.Context(), order, cmp.Or(os.Getenv("HOST_PROC"), "/proc"), log)
		},
		// A missing flag must count as a mistake on the command line, which cobra would report too late for that.
		PersistentPreRunE: func(command *cobra.Command, args []string) error {
			if err := command.ValidateRequiredFlags(); err != nil {
				return err
			}
			return command.Root().PersistentPreRunE(command, args)
		},
	}
	order.AddFlags(command.Flags())
	command.Flags().VisitAll(func(flag *pflag.Flag) { _ = command.MarkFlagRequired(flag.Name) }) // It fails only for an unknown flag.
	return command
}
