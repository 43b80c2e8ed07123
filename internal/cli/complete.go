package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/decom/decom/internal/machines/registry"
)

// completionTimeout keeps a cluster that is down from hanging the shell.
const completionTimeout = 3 * time.Second

// completeMachines offers the namespace's Machines as a command's first argument.
func completeMachines(g *globals) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completeSet(g)(command, args, typed)
	}
}

// completeSet offers the namespace's Machines that the command line does not name yet.
func completeSet(g *globals) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		newCommandLogger(command.ErrOrStderr())
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		named := func(name string) bool { return slices.Contains(args, name) }
		return slices.DeleteFunc(g.machinesStartingWith(ctx, typed), named), cobra.ShellCompDirectiveNoFileComp
	}
}

// machinesStartingWith offers nothing on a fault, which the command itself will name.
func (g *globals) machinesStartingWith(ctx context.Context, prefix string) []string {
	management, contextNamespace, err := g.kubernetes.Load()
	if err != nil {
		return nil
	}
	api, _, err := registry.Connect(ctx, management)
	if err != nil {
		return nil
	}
	all, _ := api.All(ctx, cmp.Or(g.namespace, contextNamespace))
	var names []string
	for _, m := range all {
		if strings.HasPrefix(m.Target.Name, prefix) {
			names = append(names, m.Target.Name)
		}
	}
	return names
}
