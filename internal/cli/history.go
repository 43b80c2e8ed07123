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

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

// historyLimit bounds the closed runs of one name, which a Machine that is often cured can pile up.
const historyLimit = 200

// jsonLines is the value of -o for receipts.
const jsonLines = "jsonl"

type historyCommand struct {
	*globals
	output       *outputFormat
	since, until pointInTime
}

func newHistory(g *globals) *cobra.Command {
	h := &historyCommand{globals: g}
	command := &cobra.Command{
		Use:   "history [MACHINE | NODE | VM-ID]",
		Short: "Show every run of a machine as a timeline, or export receipts; also after the Machine is gone",
		Long: fmt.Sprintf(`Show the runs of every Machine that has had this name, oldest first: each step, what blocked it,
who intervened, and what was removed. A name that is no Machine's is looked for among the runs'
Node names, VM IDs and provider IDs, in all namespaces unless -n is given.

With --since and no name, it takes every run that ended in that period, the latest first.
-o jsonl prints each run's receipt as one line.

It needs only Temporal, and reaches back as far as its retention, or %d runs of one name.`, historyLimit),
		Example: `  decom history -n prod prod-cp-1
  decom history i-0a1b2c3d4e5f60718 -o json
  decom history --since 2026-01-01 --until 2026-02-01 -o jsonl > january.jsonl`,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) > 1 || len(args) == 0 && !command.Flags().Changed("since") {
				return usagef("history needs the name of one Machine, Node or VM, or else --since")
			}
			return nil
		},
		ValidArgsFunction: completeMachines(g),
		RunE:              h.run,
	}
	h.output = addOutputFlag(command, jsonLines)
	command.Flags().Var(&h.since, "since", "only the runs that ended since then: a date in UTC, a time as in RFC 3339, or an age such as 30d")
	command.Flags().Var(&h.until, "until", "only the runs that ended before then")
	return g.pointing(withRuns, command)
}

func (h *historyCommand) run(command *cobra.Command, args []string) error {
	period := runs.Period{Since: h.since.Time, Until: h.until.Time}
	if err := h.output.validate(jsonLines); err != nil {
		return err
	}
	if !period.Until.IsZero() && !period.Since.Before(period.Until) {
		return usagef("--until must be later than --since")
	}
	ctx, cancel := context.WithTimeout(command.Context(), commandTimeout)
	defer cancel()
	temporal, err := h.connectTemporal(ctx, command.ErrOrStderr())
	if err != nil && len(args) == 1 {
		_, badName := machineName(args[0])
		err = cmp.Or(badName, err)
	}
	if err != nil {
		return err
	}
	defer temporal.Close()

	out, all := command.OutOrStdout(), []runs.Run{}
	take := func(run runs.Run) error {
		if *h.output != jsonLines {
			all = append(all, run)
		} else if receipt, ok := run.AsReceipt(); ok {
			return writeJSONLine(out, receipt)
		}
		return nil
	}
	if len(args) == 0 {
		err = runs.Each(command.Context(), temporal, h.idPrefix(), period, take)
	} else {
		err = h.eachOf(command.Context(), temporal, args[0], period, take)
	}
	switch {
	case err != nil || *h.output == jsonLines:
		return err
	case h.output.isJSON():
		return writeJSON(out, all)
	}
	return writeHistory(out, all)
}

// idPrefix starts the workflow ID of every run in the namespace, or in all.
func (g *globals) idPrefix() string {
	if g.namespace == "" {
		return teardown.WorkflowIDPrefix()
	}
	return teardown.WorkflowIDPrefix(g.namespace)
}

// eachOf visits the runs of a machine, oldest first.
func (h *historyCommand) eachOf(ctx context.Context, temporal temporalConnection, arg string, period runs.Period, visit func(runs.Run) error) error {
	found, err := h.named(ctx, temporal, arg)
	if errors.As(err, new(noMachineError)) {
		var others error
		if found, others = h.having(ctx, temporal, arg); len(found) > 0 || others != nil {
			err = others
		}
	}
	slices.SortStableFunc(found, func(a, b runs.Run) int { return a.Started.Compare(b.Started) })
	for _, run := range found {
		if err == nil && period.Has(run) {
			err = visit(run)
		}
	}
	return err
}

func (h *historyCommand) named(ctx context.Context, temporal temporalConnection, arg string) ([]runs.Run, error) {
	name, err := machineName(arg)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	return runsNamed(ctx, temporal, h.lookUp(ctx, name), historyLimit)
}

// having reads through all runs, since no search attribute has a Node or a VM.
func (h *historyCommand) having(ctx context.Context, temporal temporalConnection, id string) (found []runs.Run, _ error) {
	if kind, name, cut := strings.Cut(id, "/"); cut && isKind(kind, "node") {
		id = name
	}
	err := runs.Each(ctx, temporal, h.idPrefix(), runs.Period{}, func(listed runs.Run) error {
		if !listed.Has(id) {
			return nil
		}
		run, err := runs.Get(ctx, temporal, listed.WorkflowID, listed.RunID)
		if err == nil {
			found = append(found, run)
		}
		return err
	})
	return found, err
}

// pointInTime is a flag that takes a date, a time or an age.
type pointInTime struct{ time.Time }

func (*pointInTime) Type() string { return "time" }

func (p *pointInTime) String() string {
	if p.IsZero() {
		return ""
	}
	return clock(p.Time)
}

func (p *pointInTime) Set(text string) error {
	var age longDuration
	if age.Set(text) == nil {
		p.Time = time.Now().Add(-time.Duration(age.Duration))
		return nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if at, err := time.Parse(layout, text); err == nil {
			p.Time = at
			return nil
		}
	}
	return errors.New("give a date such as 2026-01-31, a time such as 2026-01-31T08:00:00Z, or an age such as 30d")
}

func writeHistory(out io.Writer, all []runs.Run) error {
	rows := [][]string{{"TIME", "STEP", "STATE", "DETAIL"}}
	for i, run := range all {
		if i > 0 {
			rows = append(rows, nil)
		}
		for _, m := range timeline(run) {
			rows = append(rows, m.row())
		}
	}
	return table(out, rows)
}
