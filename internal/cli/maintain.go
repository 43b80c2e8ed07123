package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/config"
	"github.com/decom/decom/internal/maintenance"
	"github.com/decom/decom/internal/teardown"
)

const maintenanceHelp = `

It shows the plan for the whole set, asks, and creates a Maintenance, which goes on without this
command. Only Cluster API is served. To call the work off, delete the Maintenance.`

func maintenanceCommands(g *globals) []*cobra.Command {
	return []*cobra.Command{
		newMaintain(g, v1alpha1.Replace, &cobra.Command{
			Use:   "replace [MACHINE...]",
			Short: "Replace a set of machines, at a safe pace",
			Long: `Replace a set of machines. A worker machine is deleted once its replacement is available. Control
planes go first, one at a time, and each is replaced before the next goes.` + maintenanceHelp,
			Example: `  decom replace -n prod prod-worker-7 --wait
  decom replace --cluster prod --older-than 30d --max-unavailable 3
  decom replace --cluster prod --failure-domain eu-1a -o yaml > retire-eu-1a.yaml`,
		}),
		newMaintain(g, v1alpha1.Reboot, &cobra.Command{
			Use:   "reboot [MACHINE...]",
			Short: "Drain and reboot a set of machines, at a safe pace",
			Long: `Drain and reboot a set of machines. Each must be back, with a new boot ID, before another takes its
turn. Control planes go first, one at a time.` + maintenanceHelp,
			Example: `  decom reboot -n prod prod-worker-7 --wait
  decom reboot --cluster prod --all --window "0 2 * * 6 4h Europe/Berlin" --reason "kernel patch"
  decom reboot --cluster prod -l pool=gpu --dry-run`,
		}),
	}
}

type maintainCommand struct {
	*globals
	*selection
	action                 v1alpha1.MaintenanceAction
	name, reason, output   string
	windows                []string
	maxUnavailable         int32
	machineTimeout         longDuration
	all, yes, dryRun, wait bool
}

func newMaintain(g *globals, action v1alpha1.MaintenanceAction, command *cobra.Command) *cobra.Command {
	c, flags := &maintainCommand{globals: g, selection: addSelectionFlags(command), action: action}, command.Flags()
	flags.BoolVar(&c.all, "all", false, "select every Machine of --cluster")
	flags.Int32Var(&c.maxUnavailable, "max-unavailable", 1, "how many of the cluster's machines may be under way, unhealthy or deleting at once")
	flags.StringArrayVar(&c.windows, "window", nil, `begin machines only in this window: cron text, duration and zone, as in "0 2 * * 6 4h Europe/Berlin"; may be repeated`)
	flags.Var(&c.machineTimeout, "machine-timeout", "how long a machine gets to come back, or a replacement to become available (default 20m)")
	flags.StringVar(&c.reason, "reason", "", "why, for whoever meets this work")
	flags.StringVar(&c.name, "name", "", "name of the Maintenance (default: from the action, the cluster and the time)")
	flags.BoolVar(&c.wait, "wait", false, "print the progress until the end; exit with 4 unless that is Done")
	flags.BoolVarP(&c.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&c.dryRun, "dry-run", false, "stop at the plan; exit with 3 if something would be blocked")
	flags.StringVarP(&c.output, "output", "o", "", "print the Maintenance as yaml or json, and create nothing")
	addSettingFlags(command, config.ForWorker)
	command.ValidArgsFunction, command.RunE = completeSet(g), c.run
	return g.pointing(kubernetesOnly, command)
}

func (c *maintainCommand) creates() bool { return !c.dryRun && c.output == "" }

// parse checks all that needs no server.
func (c *maintainCommand) parse(command *cobra.Command, args []string) (v1alpha1.MaintenanceSpec, error) {
	spec, err := c.selection.parse(command, args)
	switch {
	case err != nil:
		return spec, err
	case len(args) == 0 && (c.cluster == "" || !c.all && !c.narrows()):
		return spec, usagef("the selection is empty. Fix: name Machines, or give --cluster with -l, --failure-domain, --older-than or --all")
	case c.all && (len(args) > 0 || c.narrows()):
		return spec, usagef("--all selects the whole cluster, so it goes with no name and no other selection")
	case c.maxUnavailable < 1:
		return spec, usagef("--max-unavailable must be at least 1")
	case c.output != "" && c.output != "yaml" && c.output != "json":
		return spec, usagef("--output %q is not yaml or json", c.output)
	case c.wait && !c.creates():
		return spec, usagef("--wait has nothing to wait for with --dry-run or -o, which create nothing")
	case c.all:
		spec.Selector = &metav1.LabelSelector{}
	}
	spec.Action, spec.MaxUnavailable, spec.MachineTimeout, spec.Reason = c.action, c.maxUnavailable, c.machineTimeout.orNil(), c.reason
	if spec.Windows, err = parseWindowFlags(c.windows); err != nil {
		return spec, usageError{err}
	}
	if c.creates() && !c.yes {
		return spec, canAsk(command)
	}
	return spec, nil
}

// parseWindowFlags reads each as a cron text, then a duration, and then perhaps a zone.
func parseWindowFlags(texts []string) (windows []v1alpha1.Window, _ error) {
	for _, text := range texts {
		fields := strings.Fields(text)
		var duration longDuration
		at := slices.IndexFunc(fields, func(field string) bool { return duration.Set(field) == nil })
		if at < 0 || len(fields) > at+2 {
			return nil, fmt.Errorf(`--window %q is not a cron text, a duration and a zone. Fix: write it as in "0 2 * * 6 4h Europe/Berlin"`, text)
		}
		windows = append(windows, v1alpha1.Window{Cron: strings.Join(fields[:at], " "), Duration: *duration.orNil(), TimeZone: strings.Join(fields[at+1:], "")})
	}
	_, err := maintenance.ParseWindows(windows)
	return windows, err
}

func (c *maintainCommand) run(command *cobra.Command, args []string) error {
	spec, err := c.parse(command, args)
	if err != nil {
		return err
	}
	p, err := c.connectPreview(command)
	if err != nil {
		return err
	}
	ctx, out := command.Context(), command.OutOrStdout()
	object, set, err := c.draft(ctx, p, spec)
	if err != nil {
		return err
	}
	plan, err := p.steps.PlanMaintenance(ctx, object, set)
	if err != nil {
		return err
	}
	plan.Machines = p.withStopSwitch(ctx, plan.Machines)
	about := describeSpec(object.Spec, time.Now())
	if c.output != "" {
		return cmp.Or(writeSetPlan(command.ErrOrStderr(), set, plan, about), c.writeObject(out, object))
	}
	if err := writeSetPlan(out, set, plan, about); err != nil || c.dryRun {
		return cmp.Or(err, setVerdict(plan))
	}
	if !c.yes && !agrees(ctx, command.InOrStdin(), command.ErrOrStderr(), fmt.Sprintf("\n%s %s at %s? [y/N] ", c.action, teardown.Count(len(set.Selected), "machine"), p.host)) {
		return errors.New("nothing was changed")
	}
	// A Machine that has come since the plan was shown must not be swept up.
	object.Spec.Machines = nil
	for _, m := range set.Selected {
		object.Spec.Machines = append(object.Spec.Machines, m.Target.Name)
	}
	if err := p.client.Create(ctx, object); err != nil {
		return cannotCreate(object, err)
	}
	_, err = fmt.Fprintf(out, "\nCreated Maintenance %[1]s/%[2]s. `decom list -n %[1]s --watch` follows it, and `kubectl delete maintenance -n %[1]s %[2]s` calls it off.\n",
		object.Namespace, object.Name)
	if err != nil || !c.wait {
		return err
	}
	return awaitMaintenance(command, p.client, object)
}

// draft returns the Maintenance with the machines that it would select now, unless it would be refused as a whole.
func (c *maintainCommand) draft(ctx context.Context, p preview, spec v1alpha1.MaintenanceSpec) (*v1alpha1.Maintenance, maintenance.Set, error) {
	set, err := p.resolve(ctx, &spec)
	if p.steps.Fleets == nil || err == nil && set.Selected[0].Target.API != teardown.ClusterAPI {
		err = fmt.Errorf("cannot %s: %s. Fix: delete the Machines one at a time, and `decom plan` them first", strings.ToLower(string(c.action)), teardown.OnlyClusterAPI)
	}
	if err != nil {
		return nil, set, err
	}
	fleet, err := p.steps.Fleets.ReadFleet(ctx, set.Selected[0].Target)
	if err := cmp.Or(err, maintenance.OptedIn(fleet, set.Selected[0].Target)); err != nil {
		return nil, set, err
	}
	name := cmp.Or(c.name, strings.ToLower(string(c.action))+"-"+spec.ClusterName+time.Now().UTC().Format("-20060102-150405"))
	object := &v1alpha1.Maintenance{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Maintenance"},
		ObjectMeta: metav1.ObjectMeta{Namespace: p.namespace, Name: name}, Spec: spec,
	}
	// The API server validates the rest. Whoever only looks needs no right to create, and no CRD.
	if err := p.client.Create(ctx, object.DeepCopy(), client.DryRunAll); err != nil && (c.creates() || apierrors.IsInvalid(err)) {
		return nil, set, cannotCreate(object, err)
	}
	return object, set, nil
}

func cannotCreate(object *v1alpha1.Maintenance, err error) error {
	fix := "mend that"
	switch {
	case meta.IsNoMatchError(err):
		fix = "upgrade decom's chart, or apply deploy/crds"
	case apierrors.IsAlreadyExists(err):
		fix = "give another --name"
	case apierrors.IsForbidden(err):
		fix = "have your account bound to decom's operator role"
	}
	return fmt.Errorf("cannot create Maintenance %s/%s: %w. Fix: %s", object.Namespace, object.Name, err, fix)
}

func (c *maintainCommand) writeObject(out io.Writer, object *v1alpha1.Maintenance) error {
	if c.output == "json" {
		return writeJSON(out, object)
	}
	text, err := yaml.Marshal(object)
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}

// describeSpec returns the rows of a plan's heading that say what a Maintenance does, and when.
func describeSpec(spec v1alpha1.MaintenanceSpec, now time.Time) [][]string {
	rows := [][]string{{"Action:", fmt.Sprintf("%s, with at most %d unavailable; control planes first, one at a time", strings.ToLower(string(spec.Action)), spec.MaxUnavailable)}}
	windows, _ := maintenance.ParseWindows(spec.Windows)
	switch open, next := windows.At(now); {
	case !open:
		rows = append(rows, []string{"Window:", "the next opens at " + next.Format(maintenance.WindowLayout)})
	case len(windows) > 0:
		rows = append(rows, []string{"Window:", "one is open now"})
	}
	return rows
}
