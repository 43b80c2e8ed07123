//go:build e2e

package e2e

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
)

func (m machine) awaitListedAsBlocked(t *testing.T) {
	t.Helper()
	c := m.cluster
	eventually(t, "the list has it", func() error {
		var blocked []runs.Run
		require.NoError(t, json.Unmarshal([]byte(decom(t, "list", "-n", c.Namespace, "--cluster", c.Name, "--blocked", "-o", "json").Stdout), &blocked))
		for _, run := range blocked {
			require.Contains(t, []runs.State{runs.Blocked, runs.Paused}, run.State)
			if run.Machine == m.target {
				return nil
			}
		}
		return expect(false, "it has %v", blocked)
	})
}

// testInspectionCommands follows one removal with every command that shows it.
func (c *cluster) testInspectionCommands(t *testing.T) {
	m := c.add(t, lab.MachineSpec{Name: "seen"})
	assert.Contains(t, decom(t, "__complete", "status", "-n", c.Namespace, m.Name).Stdout, m.Name+"\n")
	watch, err := shared.DecomWith().Start("status", "-n", c.Namespace, m.Name, "--watch")
	require.NoError(t, err)
	t.Cleanup(watch.Kill)
	awaitLog(t, watch, "Waiting for a run")

	unhook := m.annotate(t, foreignDrainHook)
	m.delete(t)
	m.awaitBlocked(t, teardown.Drain, teardown.ReasonForeignHook, "backup")
	awaitLog(t, watch, "drain", "blocked", "backup")
	assert.Equal(t, 3, decom(t, "status", "-n", c.Namespace, m.Name, "--exit-code").ExitCode)
	m.awaitListedAsBlocked(t)

	unhook()
	awaitSignal(t, "the watch ends", watch.Done())
	assert.Contains(t, watch.Log(), "the run ended after")
	m.awaitRemoved(t)
	eventually(t, "the history has the closed run", func() error {
		history := decom(t, "history", "-n", c.Namespace, m.Name)
		if history.ExitCode != 0 {
			return expect(false, "%s", history.Stderr)
		}
		assert.Regexp(t, `(?s)started.*drain +was-blocked +ForeignHook.*destroy-vm +done.*the run ended`, history.Stdout)
		return nil
	})
}
