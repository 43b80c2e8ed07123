// Command lab runs decom's test lab on this machine.
package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := newRootCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "lab",
		Short:         "Run Kubernetes, Cluster API, Temporal and a simulated cloud as local processes",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(newUpCommand(), newDemoCommand(), newRemediationDemoCommand(), newChaosCommand(), newBenchCommand())
	return root
}

// findDecom returns the decom binary that lies beside this one.
func findDecom() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	path := filepath.Join(filepath.Dir(self), "decom")
	if _, err := exec.LookPath(path); err != nil {
		return "", fmt.Errorf("no decom binary at %s; build it with `make lab`", path)
	}
	return path, nil
}

// raiseGOGC trades memory for time in the lab's servers, which inherit GOGC while decom does not. A busy API server
// otherwise spends a fifth of its time collecting garbage.
func raiseGOGC() error { return os.Setenv("GOGC", "400") }
