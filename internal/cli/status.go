package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/decom/decom/internal/machines/installed"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

const (
	closedRunsShown = 20
	commandTimeout  = time.Minute
)

func seeingCommands(g *globals) []*cobra.Command { return []*cobra.Command{newStatus(g)} }

func newStatus(g *globals) *cobra.Command {
	var output string
	command := &cobra.Command{
		Use:   "status [MACHINE]",
		Short: "Show a machine's steps and what blocks it, or list runs",
		Long: fmt.Sprintf(`Show a machine's latest run: each step's outcome, and what blocks it. This works after the
Machine is gone, for as long as Temporal keeps the run, and needs no worker.

Without a name, list all open runs and the %d latest closed ones.`, closedRunsShown),
		Example: `  decom status
  decom status -n prod prod-cp-1
  decom status prod-cp-1 -o json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			if output != "text" && output != "json" {
				return usagef("--output %q is not text or json", output)
			}
			var name string
			if len(args) == 1 {
				if name, err = machineName(args[0]); err != nil {
					return err
				}
			}
			ctx, cancel := context.WithTimeout(command.Context(), commandTimeout)
			defer cancel()
			temporal, err := g.connectTemporal(ctx, command.ErrOrStderr())
			if err != nil {
				return err
			}
			defer temporal.Close()
			if name == "" {
				return g.listRuns(ctx, temporal, command.OutOrStdout(), output)
			}
			run, err := g.latestRun(ctx, temporal, name)
			if err != nil {
				return err
			}
			if output == "json" {
				return writeJSON(command.OutOrStdout(), run)
			}
			return writeRun(command.OutOrStdout(), run, time.Now())
		},
	}
	command.Flags().StringVarP(&output, "output", "o", "text", "text or json")
	return command
}

func (g *globals) connectTemporal(ctx context.Context, stderr io.Writer) (temporalConnection, error) {
	options, err := g.temporal.Load(newLogger(stderr, slog.LevelError))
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

func (g *globals) listRuns(ctx context.Context, temporal temporalConnection, out io.Writer, output string) error {
	prefix := teardown.WorkflowIDPrefix()
	if g.namespace != "" {
		prefix = teardown.WorkflowIDPrefix(g.namespace)
	}
	all, err := runs.List(ctx, temporal, prefix, closedRunsShown)
	if err != nil {
		return fmt.Errorf("listing runs in Temporal at %s: %w", temporal.options.HostPort, err)
	}
	if output == "json" {
		return writeJSON(out, all)
	}
	return writeRuns(out, all, time.Now())
}

// latestRun prefers the Machine that has the name now to earlier ones. It does without Kubernetes if it must,
// since that may be what is broken.
func (g *globals) latestRun(ctx context.Context, temporal temporalConnection, name string) (runs.Run, error) {
	m := g.lookUp(ctx, name)
	if m.Target.UID != "" {
		run, err := runs.Get(ctx, temporal, m.Target.WorkflowID(), "")
		if errors.Is(err, runs.ErrNone) {
			return run, fmt.Errorf("no run exists for Machine %s: %s", m.Target, whyNoRun(m))
		}
		return run, err
	}
	earlier, err := runs.List(ctx, temporal, teardown.WorkflowIDPrefix(m.Target.Namespace, name), 1)
	if err != nil {
		return runs.Run{}, fmt.Errorf("listing runs in Temporal at %s: %w", temporal.options.HostPort, err)
	}
	if len(earlier) == 0 {
		return runs.Run{}, fmt.Errorf("found neither a Machine %s nor a run of one. Fix: check the name and -n; `decom status` lists runs", m.Target)
	}
	return earlier[0], nil
}

func (g *globals) lookUp(ctx context.Context, name string) teardown.Machine {
	management, contextNamespace, err := g.kubernetes.Load()
	unknown := teardown.Machine{Target: teardown.Target{Namespace: cmp.Or(g.namespace, contextNamespace, "default"), Name: name}}
	if err != nil {
		return unknown
	}
	management.Timeout = temporalPatience
	api, _, err := installed.Connect(ctx, management)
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
	case !m.Held():
		return fmt.Sprintf("decom does not hold it. Fix: run `decom starter`, and `kubectl label cluster -n %s %s decom.dev/mode=enforce`",
			m.Target.Namespace, m.Target.Cluster)
	case m.Deleting():
		return "it is deleting and held. Fix: check that `decom starter` runs and reaches this Temporal"
	}
	return "decom holds it, and starts a run when it is deleted"
}

func writeJSON[Value any](out io.Writer, value Value) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
