package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/bench"
	"github.com/decom/decom/lab/server"
)

type benchCommand struct {
	options     bench.Options
	output, dir string
	temporal    server.TemporalKind
}

func newBenchCommand() *cobra.Command {
	b := &benchCommand{}
	command := &cobra.Command{
		Use:   "bench",
		Short: "Measure stock Cluster API and decom side by side",
		Long: "Bench starts a lab, and has stock Cluster API and decom remove the same machines in turn. Leave the computer idle meanwhile.\n" +
			"Progress goes to standard error. It exits with 1 if a row could not be measured; a missed target is only reported.",
		Example: "  lab bench -o json >figures.json\n  lab bench --only drain --runs 1 --no-stock --dir /tmp/bench",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return b.run(cmd) },
	}
	flags := command.Flags()
	flags.StringSliceVar(&b.options.Only, "only", nil, "run only these rows: "+strings.Join(bench.RowNames(), ", "))
	flags.IntVar(&b.options.Runs, "runs", 5, "runs of each side; the rollout and the rows with many Machines run once")
	flags.IntVar(&b.options.Pods, "pods", 30, "Pods on the worker machine, in drain and waves")
	flags.IntSliceVar(&b.options.Burst, "burst", []int{200, 500}, "numbers of worker machines that are deleted at once")
	flags.IntSliceVar(&b.options.Idle, "idle", []int{1000, 10000}, "numbers of idle Machines")
	flags.IntVar(&b.options.Crowd, "crowd", 2000, "number of blocked runs in the row crowd")
	flags.DurationVar(&b.options.Quiet, "quiet", 30*time.Second, "how long idle Machines are watched")
	flags.BoolVar(&b.options.NoStock, "no-stock", false, "measure only decom")
	flags.DurationVar(&b.options.Timeout, "patience", 3*time.Hour, "time after which a row fails")
	flags.StringVarP(&b.output, "output", "o", "text", "text or json")
	flags.StringVar(&b.dir, "dir", "", "keep the logs in this directory (default: only those of a failure, in the temporary one)")
	addTemporalFlag(command, &b.temporal)
	return command
}

func (b *benchCommand) run(cmd *cobra.Command) (err error) {
	if b.output != "text" && b.output != "json" {
		return fmt.Errorf("--output must be text or json, not %q", b.output)
	}
	if err := b.options.Validate(); err != nil {
		return err
	}
	decom, err := findDecom()
	gcErr := raiseGOGC()
	if err := errors.Join(err, gcErr); err != nil {
		return err
	}
	ctx := cmd.Context()
	b.options.Progress = cmd.ErrOrStderr()
	l, err := lab.Start(ctx, lab.Options{Dir: b.dir, Decom: decom, Progress: b.options.Progress, Temporal: b.temporal})
	if err != nil {
		return interruptedOr(ctx, err)
	}
	defer func() {
		l.Stop()
		if err != nil {
			err = fmt.Errorf("%w; the logs are in %s", err, l.LogDir)
		} else if b.dir == "" {
			err = os.RemoveAll(filepath.Dir(l.LogDir))
		}
	}()
	report, err := bench.Run(ctx, l, b.options)
	if err != nil {
		return interruptedOr(ctx, err)
	}
	if err := b.write(cmd.OutOrStdout(), report); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	if failed := report.Failed(); len(failed) > 0 {
		return fmt.Errorf("could not measure %s", strings.Join(failed, ", "))
	}
	return nil
}

func (b *benchCommand) write(out io.Writer, report bench.Report) error {
	if b.output == "text" {
		return report.WriteText(out)
	}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}
