package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/decom/decom/internal/release"
	"github.com/decom/decom/internal/teardown"
)

func installationCommands(g *globals) []*cobra.Command {
	return []*cobra.Command{newStop(g), newStart(g), newUninstall(g)}
}

func newUninstall(g *globals) *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:   "uninstall",
		Short: "Take all of decom's marks off every Machine; works with Temporal and the workers down",
		Long: `Take decom's hooks, finalizers, records, pauses and Leases away, and nobody else's. This needs
only the management cluster, and may be repeated. It removes no Deployment and no CRD.

It first turns the stop switch on for good, so that a starter that still runs places no hold, and
open runs end. Deleting Machines then go the way they would without decom: no quorum guard
protects them. With -n, only that namespace is handed back, and runs elsewhere are stopped.
To have decom take over again, run decom start.`,
		Example: `  decom uninstall
  decom uninstall --yes --system-namespace platform`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if stdin, ok := command.InOrStdin().(*os.File); !yes && (!ok || !term.IsTerminal(int(stdin.Fd()))) {
				return usagef("uninstall asks first, but standard input is not a terminal. Fix: pass --yes")
			}
			return g.uninstall(command, yes)
		},
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return command
}

func (g *globals) uninstall(command *cobra.Command, yes bool) error {
	ctx := command.Context()
	cluster, err := g.connectManagement(command)
	if err != nil {
		return err
	}
	installation := release.Installation{
		APIs: cluster.apis.Permitted(ctx, g.namespace), Management: cluster.client, Switch: cluster.stopSwitch, Namespace: g.namespace,
	}
	if len(installation.APIs) < len(cluster.apis.APIs()) {
		command.PrintErrln("This cluster has a machine API whose Machines this account may not list. They are left as they are.")
	}
	if !yes {
		marked, err := installation.Marked(ctx)
		if !agrees(ctx, command.InOrStdin(), command.ErrOrStderr(), uninstallQuestion(cluster.host, g.namespace, marked, err)) {
			return errors.New("nothing was changed")
		}
	}
	removal, faults := installation.Uninstall(ctx, cluster.user(ctx))
	report := fmt.Sprintf("Removed decom's marks from %s, and %s and %s.\n",
		teardown.Count(removal.Machines, "Machine"), teardown.Count(removal.Leases, "Lease"), teardown.Count(removal.Cordons, "cordon"))
	for _, note := range removal.Notes {
		report += note + "\n"
	}
	if faults != nil {
		faults = fmt.Errorf("the uninstall is incomplete; run it again when this is mended:\n%w", faults)
	} else {
		report += fmt.Sprintf("decom's Deployments can go now. To have it take over again, run `%s`.\n", cluster.stopSwitch.LiftCommand())
	}
	_, err = io.WriteString(command.OutOrStdout(), printable(report))
	return cmp.Or(faults, err)
}

func uninstallQuestion(host, namespace string, marked []teardown.Machine, listErr error) string {
	var workers, controlPlanes []string
	for _, m := range marked {
		switch {
		case m.Deleting() && m.ControlPlane:
			controlPlanes = append(controlPlanes, m.Target.String())
		case m.Deleting():
			workers = append(workers, m.Target.String())
		}
	}
	where := "all namespaces"
	if namespace != "" {
		where = "namespace " + namespace
	}
	question := fmt.Sprintf("This stops decom, and takes its marks off %s in %s at %s.\n", teardown.Count(len(marked), "Machine"), where, host)
	if listErr != nil {
		question += fmt.Sprintf("There may be more: %v\n", listErr)
	}
	if len(workers) > 0 {
		question += fmt.Sprintf("These deletions go on at once: %s.\n", teardown.Some(workers))
	}
	if len(controlPlanes) > 0 {
		question += fmt.Sprintf("These control planes go at once, WITHOUT decom's quorum guard: %s.\n", teardown.Some(controlPlanes))
	}
	return question + "Uninstall? [y/N] "
}

// agrees asks a question. Anything but a yes is a no, and so is an interrupt.
func agrees(ctx context.Context, in io.Reader, out io.Writer, question string) bool {
	if _, err := io.WriteString(out, printable(question)); err != nil {
		return false
	}
	answered := make(chan string, 1)
	go func() {
		lines := bufio.NewScanner(in)
		lines.Scan()
		answered <- strings.ToLower(strings.TrimSpace(lines.Text()))
	}()
	select {
	case <-ctx.Done():
		return false
	case answer := <-answered:
		return answer == "y" || answer == "yes"
	}
}
