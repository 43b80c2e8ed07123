package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/demo"
)

func newDemoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Delete a control-plane Machine, kill decom's worker on the way, and check the result",
		Long: "Demo starts a lab, deletes a control-plane Machine under steady API requests, and kills decom's worker in mid-drain.\n" +
			"It exits with 1 if any check fails. On a terminal it stays up until interrupted, so that you can open the Temporal UI.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			spec := lab.ClusterSpec{Name: "demo", ControlPlanes: 3, Workers: 2, Mode: lab.Enforce, NodesNamedAfterVMs: true, StopAPIServer: true}
			return runDemo(cmd.Context(), cmd.OutOrStdout(), spec, demo.Deletion)
		},
	}
}

func newRemediationDemoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo-remediation",
		Short: "Hang two worker machines, see one rebooted and one replaced, and check the result",
		Long: "Demo-remediation starts a lab and hangs two worker machines in turn. A reboot cures the first, but would wipe the disk of the second.\n" +
			"It exits with 1 if any check fails. On a terminal it stays up until interrupted, so that you can open the Temporal UI.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			spec := lab.ClusterSpec{Name: "demo", ControlPlanes: 1, Workers: 2, Mode: lab.Enforce, NodesNamedAfterVMs: true, Owners: true}
			return runDemo(cmd.Context(), cmd.OutOrStdout(), spec, demo.Remediation)
		},
	}
}

func runDemo(ctx context.Context, out io.Writer, spec lab.ClusterSpec, scenario func(context.Context, *demo.Environment) error) (err error) {
	decom, err := findDecom()
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "Starting Temporal, a management cluster with Cluster API, and a simulated CloudStack")
	l, err := lab.Start(ctx, lab.Options{Decom: decom, Progress: out})
	if err != nil {
		return interruptedOr(ctx, err)
	}
	defer func() {
		l.Stop()
		if err != nil {
			err = fmt.Errorf("%w; the logs are in %s", err, l.LogDir)
			return
		}
		err = os.RemoveAll(filepath.Dir(l.LogDir))
	}()
	env, err := demo.Start(ctx, l, spec, out)
	if err != nil {
		return interruptedOr(ctx, err)
	}
	defer env.Close()
	err = interruptedOr(ctx, scenario(ctx, env))
	if term.IsTerminal(int(os.Stdout.Fd())) && len(env.Links) > 0 && ctx.Err() == nil {
		fmt.Fprintln(out, "\nThe history is in the Temporal UI. Press Ctrl-C to stop the lab.")
		for _, link := range env.Links {
			fmt.Fprintln(out, " ", link)
		}
		<-ctx.Done()
	}
	return err
}

func interruptedOr(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}
