package cli

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// runOf is a run whose first steps have these outcomes, 1.5 s apart.
func runOf(name string, state runs.State, outcomes ...teardown.Outcome) runs.Run {
	target := teardown.Target{Namespace: "prod", Name: name, UID: "uid-" + name, Cluster: "demo"}
	run := runs.Run{
		Report: teardown.NewReport(teardown.Request{Machine: target, Trigger: teardown.Deletion}),
		State:  state, WorkflowID: target.WorkflowID(), RunID: "run-" + name, Started: noon,
	}
	at := noon
	for i, outcome := range outcomes {
		outcome.Step, outcome.Started = run.Steps[i].Step, at
		if at = at.Add(1500 * time.Millisecond); outcome.Blocker == nil {
			outcome.Finished = at
		}
		run.Steps[i] = outcome
	}
	if state != runs.Running && state != runs.Blocked {
		run.Finished = at
	}
	return run
}

func blockedBy(what string) runs.Run {
	return runOf("cp-1", runs.Blocked, teardown.Did(teardown.Decom, "recorded VM vm-1 with 1 NIC"),
		teardown.Did(teardown.Decom, "left load balancer rule-1"), teardown.Skip("the Machine is already deleting"),
		teardown.Outcome{State: teardown.Blocked, Blocker: &teardown.Blocker{
			Reason: teardown.ReasonEviction, What: what, Fix: "relax the budget", Since: noon.Add(5 * time.Second),
		}})
}

func TestOutputMatchesItsGoldenFile(t *testing.T) {
	now, worker := noon.Add(3*time.Minute), teardown.Skip("a worker has none")
	blocked, unserved := blockedBy("cannot evict Pod shop/db-0"), runOf("worker-2", runs.Running)
	leftOver := runOf("worker-1", runs.LeftOver, teardown.Did(teardown.Decom, "recorded VM vm-2 with 1 NIC"), worker,
		teardown.Skip("the Machine is already deleting"), teardown.Did(teardown.Decom, "evicted 3 Pods"), worker,
		teardown.Leave("the VM is destroyed but not expunged", "vm-2"), teardown.Leave("its NICs go with it", "nic-2"), worker)
	leftOver.Steps[3].WasBlockedBy = []string{"Eviction: cannot evict Pod shop/db-0"}
	leftOver.Interventions = []teardown.Intervention{{Action: "retry", Step: teardown.Drain, Who: "on-call", Why: "budget relaxed", At: noon.Add(5 * time.Second)}}
	blocked.Steps[3].Blocker.Skippable = true
	blocked.Interventions = []teardown.Intervention{{
		Action: teardown.ActionSkip, Step: teardown.Drain, Who: "on-call", Why: "in a hurry", At: noon.Add(time.Minute), Refused: "another party's hook is on the Machine",
	}}
	matchGoldenFiles(t, map[string]func(io.Writer) error{
		"blocked.txt":    func(out io.Writer) error { return writeRun(out, blocked, now) },
		"left-over.txt":  func(out io.Writer) error { return writeRun(out, leftOver, now) },
		"unserved.txt":   func(out io.Writer) error { return writeRun(out, unserved, now) },
		"list.txt":       func(out io.Writer) error { return writeRuns(out, nil, []runs.Run{blocked, unserved, leftOver}, now) },
		"history.txt":    func(out io.Writer) error { return writeHistory(out, []runs.Run{leftOver, blocked}) },
		"no-runs.txt":    func(out io.Writer) error { return writeRuns(out, nil, nil, now) },
		"blocked.json":   func(out io.Writer) error { return writeJSON(out, blocked) },
		"left-over.json": func(out io.Writer) error { return writeJSON(out, []runs.Run{leftOver}) },
	})
}

func TestTextFromOutsideCannotControlTheTerminal(t *testing.T) {
	run := blockedBy("a\x1bb\rc\nd\te\u009bf\u202eg\x00h")
	var one, list strings.Builder
	require.NoError(t, writeRun(&one, run, noon))
	require.NoError(t, writeRuns(&list, nil, []runs.Run{run}, noon))
	assert.Contains(t, one.String(), "a b c d e f g h\n")
	assert.Contains(t, list.String(), "a b c d e f g h\n")
}

func TestColourIsOnlyForATerminalThatWantsIt(t *testing.T) {
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")
	assert.True(t, wantsColour(true))
	assert.False(t, wantsColour(false))
	t.Setenv("NO_COLOR", "1")
	assert.False(t, wantsColour(true))

	rows := [][]string{{"blocked", "a"}, {"pending", "b"}, {"done", "c"}}
	assert.Equal(t, "\x1b[31mblocked\x1b[0m  a\npending  b\n\x1b[32mdone\x1b[0m     c\n", align(rows, true))
}

func TestHistoryHasEachBlockersOwnTimes(t *testing.T) {
	at := func(minutes int) time.Time { return noon.Add(time.Duration(minutes) * time.Minute) }
	past := []teardown.Blockage{
		{Reason: teardown.ReasonForeignHook, What: "a backup's hook", From: at(1), Until: at(3)},
		{Reason: teardown.ReasonPaused, What: "the run was paused by on-call", From: at(5), Until: at(25)},
	}
	blocked := blockedBy("cannot evict Pod shop/db-0")
	blocked.Steps[3].Blockages = append(slices.Clone(past), teardown.Blockage{Reason: teardown.ReasonEviction, What: "an earlier wording", From: at(26)})
	done := runOf("cp-1", runs.Done, teardown.Did(teardown.Decom, "recorded VM vm-1"))
	done.Steps[0].WasBlockedBy, done.Steps[0].Blockages = []string{"ForeignHook: a backup's hook"}, past
	done.Steps[0].Finished, done.Finished = at(30), at(30)
	matchGoldenFiles(t, map[string]func(io.Writer) error{
		"history-blockers.txt": func(out io.Writer) error { return writeHistory(out, []runs.Run{done, blocked}) },
	})
}

func TestAForcedDrainIsShownAsForcedWithItsPods(t *testing.T) {
	drain := teardown.Did(teardown.Decom, "the drain timed out after 5m")
	drain.Forced, drain.Abandoned = true, []string{"shop/db-0", "shop/db-1"}
	other := teardown.Skip("nothing to do")
	run := runOf("worker-1", runs.Done, other, other, other, drain, other, other, other, other)
	watched, _, err := watchThrough(t, watcher{}, reading{run: run})
	require.NoError(t, err, "the exit code is that of a run that is done")
	assert.Regexp(t, `drain +forced +the drain timed out after 5m; abandoned shop/db-0, shop/db-1`, watched)
	matchGoldenFiles(t, map[string]func(io.Writer) error{"forced.txt": func(out io.Writer) error {
		return errors.Join(writeRun(out, run, noon), writeRuns(out, nil, []runs.Run{run}, noon), writeHistory(out, []runs.Run{run}))
	}})
}

func TestAListShowsTheAttemptOfAnActivityThatKeepsFailing(t *testing.T) {
	run := blockedBy("activity drain keeps failing with PanicError: nil map")
	run.Steps[3].Summary, run.Steps[3].Blocker.Reason = "attempt 9", teardown.ReasonUnexpected
	var list strings.Builder
	require.NoError(t, writeRuns(&list, nil, []runs.Run{run}, noon))
	assert.Contains(t, list.String(), "attempt 9; activity drain keeps failing with PanicError: nil map")
}
