package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/decom/decom/internal/machines/registry"
	"github.com/decom/decom/internal/release"
)

func newRelease(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "release MACHINE",
		Short: "Hand a machine back to its own controller; works with Temporal and the workers down",
		Long: `Hand a machine back to its own controller. decom's hooks, pause and marks come off, and an open run
stops acting. This needs only the management cluster.

A deleting Machine then goes the way it would without decom: no quorum guard protects it.
To have decom take a live Machine back, remove its annotation decom.dev/record.`,
		Example: "  decom release -n prod prod-worker-7",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usagef("release needs the name of one Machine")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			name, err := machineName(args[0])
			if err != nil {
				return err
			}
			newCommandLogger(command.ErrOrStderr())
			config, contextNamespace, err := g.kubernetes.Load()
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(command.Context(), commandTimeout)
			defer cancel()
			api, management, err := registry.Connect(ctx, config)
			if err != nil {
				return err
			}
			m, err := release.Machine(ctx, api, management, cmp.Or(g.namespace, contextNamespace), name)
			if err != nil {
				return err
			}
			next := "To undo this, remove its annotation decom.dev/record."
			if m.Deleting() {
				next = "Its deletion goes on without decom."
			}
			_, err = fmt.Fprintf(command.OutOrStdout(), "Released Machine %s. %s\n", m.Target, next)
			return err
		},
	}
}
