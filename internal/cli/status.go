package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/decom/decom/internal/machines/registry"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

const commandTimeout = time.Minute

func seeingCommands(g *globals) []*cobra.Command {
	return []*cobra.Command{newList(g), newStatus(g), newHistory(g)}
}

type statusCommand struct {
	*globals
	output          *outputFormat
	watch, exitCode bool
}

func newStatus(g *globals) *cobra.Command {
	s := &statusCommand{globals: g}
	command := &cobra.Command{
		Use:   "status [MACHINE]",
		Short: "Show a machine's steps, what blocks it, and what would resolve that",
		Long: `Show a machine's latest run: each step's outcome, and what blocks it. This works after the
Machine is gone, for as long as Temporal keeps the run, and needs no worker.

Without a name it is the same as "decom list".`,
		Example: `  decom status -n prod prod-cp-1
  decom status prod-cp-1 --watch
  decom status prod-cp-1 -o json --exit-code`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeMachines(g),
		RunE:              s.run,
	}
	s.output = addOutputFlag(command)
	command.Flags().BoolVarP(&s.watch, "watch", "w", false, "print each change until the run ends; exit with 4 if it ends incomplete")
	command.Flags().BoolVar(&s.exitCode, "exit-code", false, "exit with 3 if the run is blocked or paused, and with 4 if it ended incomplete")
	return command
}

func (s *statusCommand) run(command *cobra.Command, args []string) error {
	if err := s.output.validate(); err != nil {
		return err
	}
	if len(args) == 0 {
		if s.watch || s.exitCode {
			return usagef("--watch and --exit-code need the name of a Machine")
		}
		return (&listCommand{globals: s.globals, output: s.output, closed: closedRunsShown}).run(command, nil)
	}
	name, err := machineName(args[0])
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(command.Context(), commandTimeout)
	defer cancel()
	temporal, err := s.connectTemporal(ctx, command.ErrOrStderr())
	if err != nil {
		return withMachineStatus(err, s.lookUp(ctx, name))
	}
	defer temporal.Close()
	if s.watch {
		return s.follow(ctx, command, temporal, name)
	}
	run, err := s.latestRun(ctx, temporal, name)
	if err != nil {
		return err
	}
	if s.output.isJSON() {
		err = writeJSON(command.OutOrStdout(), run)
	} else {
		err = writeRun(command.OutOrStdout(), run, time.Now())
	}
	if err != nil || !s.exitCode {
		return err
	}
	return verdict(run)
}

// withMachineStatus adds what Kubernetes knows to a fault of Temporal's.
func withMachineStatus(err error, m teardown.Machine) error {
	switch {
	case m.Status != "":
		return fmt.Errorf("%w\nMachine %s last showed: %s", err, m.Target, m.Status)
	case m.Deleting() && m.Held():
		return fmt.Errorf("%w\nMachine %s is deleting, and is held until Temporal is back. To go on without, %s", err, m.Target, teardown.ReleaseHint(m.Target))
	}
	return err
}

// verdict turns a run that needs a person into an exit code.
func verdict(run runs.Run) error {
	switch run.State {
	case runs.Blocked, runs.Paused:
		return exitError{fmt.Errorf("the run of Machine %s is %s", run.Machine, run.State), exitBlocked}
	case runs.LeftOver:
		return exitError{fmt.Errorf("the run of Machine %s left over %s", run.Machine, teardown.Some(run.Leftovers())), exitIncomplete}
	case runs.Stopped, runs.Aborted:
		return exitError{fmt.Errorf("the run of Machine %s was %s before its end", run.Machine, run.State), exitIncomplete}
	default:
		return nil
	}
}

func (g *globals) connectTemporal(ctx context.Context, stderr io.Writer) (temporalConnection, error) {
	options, err := g.temporal.Load(newCommandLogger(stderr))
	if err != nil {
		return temporalConnection{}, err
	}
	temporal, err := newTemporal(options)
	if err != nil {
		return temporal, err
	}
	if err := temporal.check(ctx); err != nil {
		temporal.Close()
		return temporal, err
	}
	return temporal, nil
}

// latestRun prefers the Machine that has the name now to earlier ones. It does without Kubernetes if it must,
// since that may be what is broken.
func (g *globals) latestRun(ctx context.Context, temporal temporalConnection, name string) (runs.Run, error) {
	m := g.lookUp(ctx, name)
	if m.Target.UID != "" {
		run, err := runs.Get(ctx, temporal, m.Target.WorkflowID(), "")
		if !errors.Is(err, runs.ErrNone) {
			return run, err
		}
		// An observed run has an ID of its own, which starts like the real one's.
		observed, err := listRuns(ctx, temporal, runs.Filter{IDPrefix: m.Target.WorkflowID(), Closed: 1})
		if err != nil || len(observed) == 0 {
			return run, cmp.Or(err, fmt.Errorf("no run exists for Machine %s: %s", m.Target, whyNoRun(m)))
		}
		return observed[0], nil
	}
	earlier, err := runsNamed(ctx, temporal, m.Target, 1)
	if err != nil {
		return runs.Run{}, err
	}
	return earlier[0], nil
}

// runsNamed returns at least one run of the Machines that have had this name, newest first.
func runsNamed(ctx context.Context, temporal temporalConnection, machine teardown.Target, closed int) ([]runs.Run, error) {
	found, err := listRuns(ctx, temporal, runs.Filter{IDPrefix: teardown.WorkflowIDPrefix(machine.Namespace, machine.Name), Closed: closed})
	switch {
	case err != nil || len(found) > 0:
		return found, err
	case machine.UID != "":
		return nil, fmt.Errorf("no run of Machine %s is in Temporal; `decom status -n %s %s` says why", machine, machine.Namespace, machine.Name)
	}
	return nil, fmt.Errorf("found neither a Machine %s nor a run of one. Fix: check the name and -n; `decom list` lists runs", machine)
}

func (g *globals) lookUp(ctx context.Context, name string) teardown.Machine {
	management, contextNamespace, err := g.kubernetes.Load()
	unknown := teardown.Machine{Target: teardown.Target{Namespace: cmp.Or(g.namespace, contextNamespace, "default"), Name: name}}
	if err != nil {
		return unknown
	}
	management.Timeout = temporalTimeout
	api, _, err := registry.Connect(ctx, management)
	if err != nil {
		return unknown
	}
	m, err := api.Find(ctx, unknown.Target.Namespace, name)
	if err != nil {
		return unknown
	}
	return m
}

func whyNoRun(m teardown.Machine) string {
	switch {
	case !m.Record.Released.IsZero():
		return "an operator released it"
	case !m.Held() && m.Target.API != teardown.ClusterAPI:
		return fmt.Sprintf("decom does not hold it. Fix: run `decom starter`, and `kubectl label namespace %s decom.dev/mode=enforce`", m.Target.Namespace)
	case !m.Held():
		return fmt.Sprintf("decom does not hold it. Fix: run `decom starter`, and `kubectl label cluster -n %s %s decom.dev/mode=enforce`",
			m.Target.Namespace, m.Target.Cluster)
	case m.Deleting():
		return "it is deleting and held. Fix: check that `decom starter` runs and reaches this Temporal"
	}
	return "decom holds it, and starts a run when it is deleted"
}
