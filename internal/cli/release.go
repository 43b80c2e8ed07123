package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/decom/decom/internal/release"
	"github.com/decom/decom/internal/teardown"
)

func newRelease(g *globals) *cobra.Command {
	return g.pointing(kubernetesOnly, &cobra.Command{
		Use:   "release MACHINE",
		Short: "Hand a machine back to its own controller; works with Temporal and the workers down",
		Long: `Hand a machine back to its own controller. decom's hooks, pause and marks come off, and an open run
stops acting. This needs only the management cluster.

A deleting Machine then goes the way it would without decom: no quorum guard protects it.
To have decom take a live Machine back, remove its annotation decom.dev/record.

For a Machine that is gone, give its name or its InfraMachine's. decom's pause then comes off the
InfraMachine, and its provider destroys the VM, with no drain and no quorum guard.`,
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
			cluster, err := g.connect(ctx, config)
			if err != nil {
				return err
			}
			releaser := release.Releaser{API: cluster.apis, Fleets: cluster.apis.Fleets(), Management: cluster.client, Installation: cluster.installation}
			m, remains, err := releaser.Machine(ctx, cmp.Or(g.namespace, contextNamespace), name)
			if errors.Is(err, release.ErrNoMachine) {
				return noMachineError{what: "there is no Machine " + m.Target.String(), fix: "check the name, -n and --context"}
			}
			if err != nil {
				return err
			}
			text := describeRelease(m, remains)
			for _, note := range remains.Notes {
				text += note + "\n"
			}
			_, err = io.WriteString(command.OutOrStdout(), printable(text))
			return err
		},
	})
}

func describeRelease(m teardown.Machine, remains release.Remains) string {
	switch {
	case m.Deleting():
		return fmt.Sprintf("Released Machine %s. Its deletion goes on without decom.\n", m.Target)
	case !m.Gone:
		return fmt.Sprintf("Released Machine %s. To undo this, remove its annotation decom.dev/record.\n", m.Target)
	}
	var text string
	for _, machine := range remains.Machines {
		text += fmt.Sprintf("Released Machine %s, which is gone. Its run has no authority and no Lease now, so check that its VM goes, with its NICs and disks.\n", machine)
	}
	for _, infra := range remains.Paused {
		text += fmt.Sprintf("Lifted decom's pause from %s: %s.\n", infra.Ref, release.Cost(infra))
	}
	return text
}
