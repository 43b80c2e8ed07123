package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/decom/decom/internal/config"
	"github.com/decom/decom/internal/release"
	"github.com/decom/decom/internal/teardown"
)

func installationCommands(g *globals) []*cobra.Command {
	return []*cobra.Command{newStop(g), newStart(g), newUninstall(g)}
}

type uninstallCommand struct {
	*globals
	yes, dryRun bool
}

func newUninstall(g *globals) *cobra.Command {
	u := &uninstallCommand{globals: g}
	command := &cobra.Command{
		Use:   "uninstall",
		Short: "Take all of decom's marks off every Machine; works with Temporal and the workers down",
		Long: `Take decom's hooks, finalizers, records, pauses and Leases away, and nobody else's. This needs
only the management cluster, and may be repeated. It removes no Deployment and no CRD, and leaves a
cluster that another installation serves alone. If Temporal answers, the sweep's Schedule goes too.

It first turns the stop switch on for good, so that a starter that still runs places no hold, and
open runs end. Deleting Machines then go the way they would without decom: no quorum guard
protects them. With -n, only that namespace is handed back, and runs elsewhere are stopped.
To have decom take over again, run decom start.`,
		Example: `  decom uninstall --dry-run
  decom uninstall
  decom uninstall --yes --system-namespace platform`,
		Args: cobra.NoArgs,
		RunE: u.run,
	}
	addSettingFlags(command, config.ForQueue)
	command.Flags().BoolVarP(&u.yes, "yes", "y", false, "do not ask")
	command.Flags().BoolVar(&u.dryRun, "dry-run", false, "say what would be removed, and change nothing")
	return command
}

func (u *uninstallCommand) run(command *cobra.Command, _ []string) error {
	ctx, asks := command.Context(), !u.yes && !u.dryRun
	if err := canAsk(command); asks && err != nil {
		return err
	}
	cluster, err := u.connectManagement(command)
	if err != nil {
		return err
	}
	// A namespace from the configuration is no slip, and the chart's hook must succeed after it has been deleted.
	if command.Flags().Changed("namespace") {
		if err := cluster.requireNamespace(ctx, u.namespace); err != nil {
			return err
		}
	}
	installation := release.Installation{
		APIs: cluster.apis.Permitted(ctx, u.namespace), Fleets: cluster.apis.Fleets(), Management: cluster.client, Switch: cluster.stopSwitch, Namespace: u.namespace,
	}
	if len(installation.APIs) < len(cluster.apis.APIs()) {
		command.PrintErrln("This cluster has a machine API whose Machines this account may not list. They are left as they are.")
	}
	if asks {
		marked, err := installation.Marked(ctx)
		if !agrees(ctx, command.InOrStdin(), command.ErrOrStderr(), uninstallQuestion(cluster.host, u.namespace, marked, err)) {
			return errors.New("nothing was changed")
		}
	}
	act := u.uninstall
	if u.dryRun {
		act = u.preview
	}
	lines, faults := act(command, cluster, installation)
	_, err = io.WriteString(command.OutOrStdout(), printable(strings.Join(lines, "\n")+"\n"))
	return cmp.Or(faults, err)
}

func (u *uninstallCommand) uninstall(command *cobra.Command, cluster managementCluster, installation release.Installation) ([]string, error) {
	ctx := command.Context()
	removal, faults := installation.Uninstall(ctx, cluster.user(ctx))
	lines := slices.Concat([]string{"Removed " + describeRemoval(removal)}, u.removeSchedules(ctx, command.ErrOrStderr(), cluster), removal.Notes)
	if faults != nil {
		return lines, fmt.Errorf("the uninstall is incomplete; run it again when this is mended:\n%w", faults)
	}
	return append(lines, fmt.Sprintf("decom's Deployments can go now. To have it take over again, run `%s`.", cluster.stopSwitch.LiftCommand())), nil
}

func (u *uninstallCommand) preview(command *cobra.Command, cluster managementCluster, installation release.Installation) ([]string, error) {
	ctx := command.Context()
	removal, faults := installation.Preview(ctx)
	lines := []string{fmt.Sprintf("Would turn the stop switch (%s) on, and remove %s", cluster.stopSwitch, describeRemoval(removal))}
	for _, m := range removal.Machines {
		lines = append(lines, "  the marks on Machine "+m.Target.String())
	}
	for _, kind := range []struct {
		prefix string
		names  []string
	}{{"the pause on ", removal.Pauses}, {"the Lease ", removal.Leases}, {"the cordon on ", removal.Cordons}, {"", removal.NodeMarks}, {"", removal.Helpers},
		{"the work of Maintenance ", removal.Maintenances}} {
		for _, name := range kind.names {
			lines = append(lines, "  "+kind.prefix+name)
		}
	}
	lines = slices.Concat(lines, u.removeSchedules(ctx, command.ErrOrStderr(), cluster), unguardedDeletions(removal.Machines), removal.Notes,
		[]string{"This was a dry run: nothing was changed."})
	if faults != nil {
		return lines, fmt.Errorf("the uninstall would be incomplete:\n%w", faults)
	}
	return lines, nil
}

func describeRemoval(removal release.Removal) string {
	marked := teardown.Count(len(removal.Machines), "Machine")
	if len(removal.NodeMarks) > 0 {
		marked += " and " + teardown.Count(len(removal.NodeMarks), "Node")
	}
	var others string
	if len(removal.Helpers) > 0 {
		others = teardown.Count(len(removal.Helpers), "helper Pod") + ", "
	}
	if len(removal.Maintenances) > 0 {
		others += "the work of " + teardown.Count(len(removal.Maintenances), "Maintenance") + ", "
	}
	return fmt.Sprintf("decom's marks from %s, and %s%s, %s and %s.", marked, others,
		teardown.Count(len(removal.Pauses), "orphaned pause"), teardown.Count(len(removal.Leases), "Lease"), teardown.Count(len(removal.Cordons), "cordon"))
}

// unguardedDeletions names the Machines that go as soon as decom's holds do.
func unguardedDeletions(marked []teardown.Machine) []string {
	var workers, controlPlanes, lines []string
	for _, m := range marked {
		switch {
		case m.Deleting() && m.ControlPlane:
			controlPlanes = append(controlPlanes, m.Target.String())
		case m.Deleting():
			workers = append(workers, m.Target.String())
		}
	}
	if len(workers) > 0 {
		lines = append(lines, fmt.Sprintf("These deletions go on at once: %s.", teardown.Some(workers)))
	}
	if len(controlPlanes) > 0 {
		lines = append(lines, fmt.Sprintf("These control planes go at once, WITHOUT decom's quorum guard: %s.", teardown.Some(controlPlanes)))
	}
	return lines
}

func uninstallQuestion(host, namespace string, marked []teardown.Machine, listErr error) string {
	where := "all namespaces"
	if namespace != "" {
		where = "namespace " + namespace
	}
	lines := []string{fmt.Sprintf("This stops decom, and takes its marks off %s in %s at %s.", teardown.Count(len(marked), "Machine"), where, host)}
	if listErr != nil {
		lines = append(lines, fmt.Sprintf("There may be more: %v", listErr))
	}
	return strings.Join(slices.Concat(lines, unguardedDeletions(marked), []string{"Uninstall? [y/N] "}), "\n")
}
