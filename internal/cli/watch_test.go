package cli

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

type reading struct {
	run runs.Run
	err error
}

// watchThrough watches readings, of which the last must end the watch.
func watchThrough(t *testing.T, w watcher, readings ...reading) (out, notes string, err error) {
	var stdout, stderr strings.Builder
	w.out, w.notes.out, w.now = &stdout, &stderr, func() time.Time { return noon }
	w.get = func(context.Context) (runs.Run, error) {
		next := readings[0]
		readings = readings[1:]
		return next.run, next.err
	}
	synctest.Test(t, func(t *testing.T) { err = w.watch(t.Context(), "Waiting for a run") })
	assert.Empty(t, readings)
	return stdout.String(), stderr.String(), err
}

func TestAWatchPrintsEachChangeOnceAndOutlastsAnOutage(t *testing.T) {
	blocked := blockedBy("cannot evict Pod shop/db-0\x1b[2J")
	drained := teardown.Did(teardown.Decom, "evicted 1 Pod")
	drained.WasBlockedBy = []string{"Eviction: cannot evict Pod shop/db-0"}
	done := runOf("cp-1", runs.Done, blocked.Steps[0], blocked.Steps[1], blocked.Steps[2], drained)
	readings := []reading{{err: runs.ErrNone}, {err: runs.ErrNone}, {run: blocked}, {run: blocked}, {err: errors.New("down")}, {run: done}}

	out, notes, err := watchThrough(t, watcher{}, readings...)
	require.NoError(t, err)
	assert.Equal(t, "Waiting for a run\nTemporal does not answer; still watching\n", notes)
	for _, once := range []string{"started", "recorded VM vm-1", "cannot evict", "Fix: relax the budget", "evicted 1 Pod", "the run ended after 6.0s"} {
		assert.Equal(t, 1, strings.Count(out, once), "%q in\n%s", once, out)
	}
	assert.NotContains(t, out, "\x1b")

	out, _, err = watchThrough(t, watcher{json: true}, readings...)
	require.NoError(t, err)
	var states []runs.State
	for line := range strings.Lines(out) {
		var run runs.Run
		require.NoError(t, json.Unmarshal([]byte(line), &run))
		states = append(states, run.State)
	}
	assert.Equal(t, []runs.State{runs.Blocked, runs.Done}, states)
}

func TestAWatchOfALiveMachinePassesOverItsEarlierCure(t *testing.T) {
	cure := runOf("cp-1", runs.Done, teardown.Did(teardown.Decom, "cured"))
	cure.RunID, cure.Trigger = "earlier", teardown.Remediation
	deletion := runOf("cp-1", runs.LeftOver, teardown.Leave("it remains", "nic-1"))

	out, _, err := watchThrough(t, watcher{awaitNext: true}, reading{run: cure}, reading{run: cure}, reading{run: deletion})
	assert.NotContains(t, out, "cured")
	var exit exitError
	require.ErrorAs(t, err, &exit)
	assert.Equal(t, exitIncomplete, exit.code)
	assert.ErrorContains(t, err, "nic-1")
}
