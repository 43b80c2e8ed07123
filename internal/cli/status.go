package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/decom/decom/internal/config"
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
	addSettingFlags(command, config.ForLinks)
	command.Flags().BoolVarP(&s.watch, "watch", "w", false, "print each change until the run ends; exit with 4 if it ends incomplete")
	command.Flags().BoolVar(&s.exitCode, "exit-code", false, "exit with 3 if the run is blocked or paused, and with 4 if it ended incomplete")
	return g.pointing(withRuns, command)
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
		return withMachineStatus(err, s.lookUp(ctx, name).Machine)
	}
	defer temporal.Close()
	if s.watch {
		return s.watchRun(ctx, command, temporal, name)
	}
	run, err := s.latestRun(ctx, temporal, name)
	if err != nil {
		return err
	}
	run = s.linked(run, temporal)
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
	return g.connectTemporalWith(ctx, newCommandLogger(stderr))
}

func (g *globals) connectTemporalWith(ctx context.Context, logger *slog.Logger) (temporalConnection, error) {
	options, err := g.temporal.Load(logger)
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
			return run, cmp.Or(err, fmt.Errorf("no run exists for Machine %s: %s", m.Target, m.whyNoRun(ctx, temporal)))
		}
		return observed[0], nil
	}
	earlier, err := runsNamed(ctx, temporal, m, 1)
	if err != nil {
		return runs.Run{}, err
	}
	return earlier[0], nil
}

// runsNamed returns at least one run of the Machines that have had this name, newest first.
func runsNamed(ctx context.Context, temporal temporalConnection, m namedMachine, closed int) ([]runs.Run, error) {
	machine := m.Target
	found, err := listRuns(ctx, temporal, runs.Filter{IDPrefix: teardown.WorkflowIDPrefix(machine.Namespace, machine.Name), Closed: closed})
	missing := noMachineError{what: fmt.Sprintf("found neither a Machine %s nor a run of one", machine), fix: "check the name and -n; `decom list` lists runs"}
	switch {
	case err != nil || len(found) > 0:
		return found, err
	case machine.UID != "":
		return nil, fmt.Errorf("no run of Machine %s is in Temporal: %s", machine, m.whyNoRun(ctx, temporal))
	case !m.Gone:
		missing.what = fmt.Sprintf("found no run of a Machine %s, and could not ask the management cluster for the Machine", machine)
	}
	return nil, missing
}

// namedMachine is what Kubernetes knows of a command's argument. If it could not be asked, the Machine has only its
// name, and is not Gone.
type namedMachine struct {
	teardown.Machine
	cluster managementCluster
}

func (g *globals) lookUp(ctx context.Context, name string) namedMachine {
	namespace, cluster := g.connectQuietly(ctx)
	if cluster.apis != nil {
		if m, err := cluster.apis.Find(ctx, namespace, name); err == nil {
			return namedMachine{m, cluster}
		}
	}
	return namedMachine{Machine: teardown.Machine{Target: teardown.Target{Namespace: namespace, Name: name}}}
}

// whyNoRun says why this Temporal has no run of a Machine that exists.
func (m namedMachine) whyNoRun(ctx context.Context, temporal temporalConnection) string {
	if m.Target.UID != "" {
		// A claim that cannot be read leaves the other explanations.
		if rival, _ := m.cluster.installation.Rival(ctx, m.Target, temporal.options.Namespace); rival != nil {
			return fmt.Sprintf("%s. Fix: %s", rival, rival.Fix())
		}
	}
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

// linked adds the address of the run's page, if that of the Temporal UI is set.
func (s *statusCommand) linked(run runs.Run, temporal temporalConnection) runs.Run {
	run.Link = teardown.Link(s.settings.UIAddress, temporal.options.Namespace, run.WorkflowID, run.RunID)
	return run
}
