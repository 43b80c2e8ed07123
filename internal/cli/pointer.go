package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

// pointersShown bounds the Machines that one error offers.
const pointersShown = 3

// noMachineError means that a command's argument names no Machine and no run.
type noMachineError struct {
	what string
	// fix, if set, is the advice for when nothing better is found.
	fix string
	// arg is the argument's place on the command line.
	arg int
}

func (e noMachineError) Error() string { return strings.TrimSuffix(e.what+". Fix: "+e.fix, ". Fix: ") }

// sources says where a command looks for Machines.
type sources int

const (
	kubernetesOnly sources = iota
	// withRuns adds the runs in Temporal, which outlive their Machines and their namespaces.
	withRuns
)

// pointing makes a command whose arguments name Machines answer a slip with the command that was probably meant.
// The command still fails: it never acts on a guess.
func (g *globals) pointing(from sources, command *cobra.Command) *cobra.Command {
	run := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		err := run(command, args)
		missing, slipped := errors.AsType[noMachineError](err)
		if !slipped {
			return err
		}
		pointed := g.point(command, args, from, missing)
		if errors.As(err, &usageError{}) {
			return usageError{pointed}
		}
		return pointed
	}
	return command
}

// point improves on an error with whatever Kubernetes and Temporal can tell. Their own faults only make it say less.
func (g *globals) point(command *cobra.Command, args []string, from sources, missing noMachineError) error {
	ctx := command.Context()
	newCommandLogger(command.ErrOrStderr())
	namespace, cluster := g.connectQuietly(ctx)
	known, hasRuns := cluster.candidates(ctx, namespace), false
	if from == withRuns {
		var recent []runs.Run
		recent, hasRuns = g.recentRuns(command, namespace)
		known = append(known, candidatesOf(recent)...)
	}
	if !hasRuns {
		if unknown, ok := errors.AsType[noNamespaceError](cluster.requireNamespace(ctx, namespace)); ok {
			missing.what, missing.fix = unknown.what(), unknown.fix()
		}
	}
	matches := match(args[missing.arg], namespace, known)
	if len(matches) == 0 {
		return missing
	}
	var reasons, commands []string
	for _, m := range matches[:min(len(matches), pointersShown)] {
		reasons = append(reasons, m.reason)
		meant := slices.Replace(slices.Clone(args), missing.arg, missing.arg+1, m.target.Name)
		commands = append(commands, "`"+commandLine(command, m.target.Namespace, meant)+"`")
	}
	if more := len(matches) - pointersShown; more > 0 {
		reasons = append(reasons, fmt.Sprintf("%d more match as well", more))
	}
	return fmt.Errorf("%s; %s. Fix: run %s", missing.what, strings.Join(reasons, "; "), strings.Join(commands, " or "))
}

// candidates falls back on one namespace for an account that may not list them all.
func (c managementCluster) candidates(ctx context.Context, namespace string) []candidate {
	if c.apis == nil {
		return nil
	}
	var all []teardown.Machine
	for _, scope := range []string{"", namespace} {
		ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
		found, err := c.apis.All(ctx, scope)
		cancel()
		if err == nil {
			all = found
			break
		}
	}
	known := make([]candidate, len(all))
	for i, m := range all {
		known[i] = candidateOf(m)
	}
	return known
}

// recentRuns also reports whether Temporal has any run in the namespace.
func (g *globals) recentRuns(command *cobra.Command, namespace string) (recent []runs.Run, inNamespace bool) {
	ctx, cancel := context.WithTimeout(command.Context(), temporalTimeout)
	defer cancel()
	temporal, err := g.connectTemporal(ctx, command.ErrOrStderr())
	if err != nil {
		return nil, false
	}
	defer temporal.Close()
	recent, _ = runs.Recent(ctx, temporal)
	return recent, slices.ContainsFunc(recent, func(run runs.Run) bool { return run.Machine.Namespace == namespace }) || hasRuns(ctx, temporal, namespace)
}

// hasRuns says yes when Temporal cannot tell, so that no namespace is called unknown without proof.
func hasRuns(ctx context.Context, temporal temporalConnection, namespace string) bool {
	found, err := runs.Any(ctx, temporal, teardown.WorkflowIDPrefix(namespace))
	return found || err != nil
}

// commandLine repeats a command for other Machines, with the flags that it was given.
func commandLine(command *cobra.Command, namespace string, args []string) string {
	words := append([]string{"decom", command.Name(), "-n", namespace}, args...)
	command.Flags().Visit(func(flag *pflag.Flag) {
		repeated, repeats := flag.Value.(pflag.SliceValue)
		switch value := flag.Value.String(); {
		case flag.Name == "namespace":
		case repeats:
			for _, value := range repeated.GetSlice() {
				words = append(words, "--"+flag.Name, value)
			}
		case flag.NoOptDefVal == "":
			words = append(words, "--"+flag.Name, value)
		case flag.NoOptDefVal == value:
			words = append(words, "--"+flag.Name)
		default:
			words = append(words, "--"+flag.Name+"="+value)
		}
	})
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// plainWord is what a shell takes as it is.
var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)
