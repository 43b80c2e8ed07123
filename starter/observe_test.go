package starter

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnObservedRequestGetsOneRunAndNoMark(t *testing.T) {
	for id, request := range map[string]change{runID + ":observed-deletion": deleting, runID + ":observed-remediation-request-1": unhealthy} {
		m := machine(observed, request)
		withStarter(t, m, func(t *testing.T, f *fixture) {
			assert.Zero(t, f.see(m))
			f.temporal.open[id] = false
			assert.Zero(t, f.see(m))

			require.Len(t, f.temporal.started, 1)
			run := f.temporal.started[0]
			assert.Equal(t, "Observe", run.workflow)
			assert.Equal(t, id, run.options.ID)
			assert.Equal(t, "queue", run.options.TaskQueue)
			assert.Positive(t, run.options.WorkflowExecutionTimeout, "a run that no worker takes must end")
			assert.Equal(t, m, f.api.live)
		})
	}
}

func TestAnObservedMachineWithNoRequestGetsNoRun(t *testing.T) {
	withStarter(t, machine(observed), func(t *testing.T, f *fixture) {
		f.see(machine(observed))
		assert.Empty(t, f.temporal.started)
	})
}

func TestADeletionThatIsHeldAlreadyGetsARealRunInModeObserve(t *testing.T) {
	m := machine(observed, held, deleting)
	withStarter(t, m, func(t *testing.T, f *fixture) {
		f.see(m)
		require.Len(t, f.temporal.started, 1)
		assert.Equal(t, "Decommission", f.temporal.started[0].workflow)
		assert.Equal(t, m, f.api.live)
	})
}

func TestAnObservedRunThatCannotStartIsReported(t *testing.T) {
	m := machine(observed, deleting)
	withStarter(t, m, func(t *testing.T, f *fixture) {
		f.temporal.setErr(errAway)
		_, err := f.handle(t.Context(), m)
		assert.ErrorIs(t, err, errAway)
		assert.ErrorContains(t, err, "prod/md-1")
	})
}
