package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/decom/decom/activities"
	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/config"
	"github.com/decom/decom/internal/machines/registry"
	"github.com/decom/decom/internal/maintenance"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/worker"
)

// planTimeout bounds each request to the management cluster.
const planTimeout = 20 * time.Second

func previewCommands(g *globals) []*cobra.Command { return []*cobra.Command{newPlan(g), newCheck(g)} }

func newPlan(g *globals) *cobra.Command {
	command := &cobra.Command{
		Use:   "plan [MACHINE...]",
		Short: "Show what the deletion of a machine, or of a set, would do now; changes nothing",
		Long: `Show what each step of a machine's deletion would do now, from the same decisions as a run: the
VM, its load balancers, the quorum guard's numbers, and the Pods with their disruption budgets.
It changes nothing, needs no Temporal, and works whether or not the cluster has opted in.

For a set it shows what would block each machine, and what would block them only together. Several
names are taken as deleted at once. A selection by flags is taken as a rollout, in which owners
replace one machine after another.

The exit code is 3 if a step would be blocked.`,
		Example: `  decom plan -n prod prod-cp-1
  decom plan prod-worker-7 && kubectl delete machine prod-worker-7
  decom plan prod-cp-1 prod-cp-2 -o json
  decom plan --cluster prod`,
		ValidArgsFunction: completeSet(g),
	}
	output, selection := addOutputFlag(command), addSelectionFlags(command)
	addSettingFlags(command, config.ForWorker)
	command.RunE = func(command *cobra.Command, args []string) error {
		spec, err := selection.parse(command, args)
		if err := cmp.Or(err, output.validate()); err != nil {
			return err
		}
		byFlags := selection.cluster != "" || selection.narrows()
		if len(args) == 0 && !byFlags {
			return usagef("plan needs the name of a Machine, --cluster or -l")
		}
		p, err := g.connectPreview(command)
		if err != nil {
			return err
		}
		if len(args) == 1 && !byFlags {
			return p.planMachine(command.Context(), command.OutOrStdout(), output, spec.Machines[0])
		}
		return p.planSet(command.Context(), command.OutOrStdout(), output, spec)
	}
	return g.pointing(kubernetesOnly, command)
}

// preview is what a command plans with.
type preview struct {
	managementCluster
	steps     *activities.Activities
	namespace string
}

func (g *globals) connectPreview(command *cobra.Command) (preview, error) {
	logger := newCommandLogger(command.ErrOrStderr())
	management, contextNamespace, err := g.kubernetes.Load()
	if err != nil {
		return preview{}, err
	}
	management.Timeout = planTimeout
	steps, apis, err := g.previewSteps(command.Context(), management, logger)
	if err != nil {
		return preview{}, err
	}
	g.warnOfLeftOut(apis)
	return preview{g.managementOf(management.Host, apis, steps.Management), steps, cmp.Or(g.namespace, contextNamespace)}, nil
}

// previewSteps returns the worker's steps, except that these go on reading while the stop switch is on.
func (g *globals) previewSteps(ctx context.Context, management *rest.Config, logger *slog.Logger) (*activities.Activities, *registry.Registry, error) {
	api, _, err := registry.Connect(ctx, management)
	if err != nil {
		return nil, nil, err
	}
	steps, err := worker.Activities(ctx, g.workerOptions(management, logger))
	if err != nil {
		return nil, nil, err
	}
	steps.Machines, steps.Fleets = api, api.Fleets()
	return steps, api, nil
}

func (p preview) planMachine(ctx context.Context, out io.Writer, output *outputFormat, name string) error {
	m, err := p.apis.Find(ctx, p.namespace, name)
	if err != nil {
		return err
	}
	if m.Gone {
		return noMachineError{what: "there is no Machine " + m.Target.String(), fix: "check the name and -n"}
	}
	plan, err := p.steps.Plan(ctx, m.Target)
	if err != nil {
		return err
	}
	plan = p.withStopSwitch(ctx, []teardown.Plan{plan})[0]
	write := writePlan
	if output.isJSON() {
		write = writeJSON[teardown.Plan]
	}
	return cmp.Or(write(out, plan), planVerdict(plan))
}

func (p preview) planSet(ctx context.Context, out io.Writer, output *outputFormat, spec v1alpha1.MaintenanceSpec) error {
	set, err := p.resolve(ctx, &spec)
	if err != nil {
		return err
	}
	set.AtOnce = len(spec.Machines) > 0
	plan, err := p.steps.PlanDeletions(ctx, set)
	if err != nil {
		return err
	}
	plan.Machines = p.withStopSwitch(ctx, plan.Machines)
	if output.isJSON() {
		return cmp.Or(writeJSON(out, plan), setVerdict(plan))
	}
	how := "deleted one after another, as in a rollout"
	if set.AtOnce {
		how = "deleted at once"
	}
	return cmp.Or(writeSetPlan(out, set, plan, [][]string{{"Taken as:", how}}), setVerdict(plan))
}

// withStopSwitch adds what a plan's steps do not look at.
func (p preview) withStopSwitch(ctx context.Context, plans []teardown.Plan) []teardown.Plan {
	state, err := p.stopSwitch.Read(ctx)
	for i := range plans {
		if plan := &plans[i]; err != nil {
			plan.Notes = append(plan.Notes, "The stop switch was not looked at: "+err.Error())
		} else if refusal := state.Blocker(); refusal != nil && plan.Stopped == "" {
			plan.BlockAtStart(refusal)
		}
	}
	return plans
}

var errUnforeseen = errors.New("some steps cannot be foreseen yet. Fix: try again shortly")

func planVerdict(plan teardown.Plan) error {
	if step := plan.FirstBlocked(); step != nil {
		return exitError{fmt.Errorf("the deletion of Machine %s would be blocked at %s", plan.Machine, step.Step), exitBlocked}
	}
	if plan.Incomplete() {
		return errUnforeseen
	}
	return nil
}

func setVerdict(plan maintenance.SetPlan) error {
	if plan.Blocked() {
		return exitError{errors.New("the set would be blocked"), exitBlocked}
	}
	if slices.ContainsFunc(plan.Machines, teardown.Plan.Incomplete) {
		return errUnforeseen
	}
	return nil
}
