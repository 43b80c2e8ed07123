package activities

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/testsuite"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// lateMachine is a deleting Machine whose first readings fail.
type lateMachine struct {
	machines.API
	failures int
}

func (l *lateMachine) Read(_ context.Context, target teardown.Target) (teardown.Machine, error) {
	if l.failures > 0 {
		l.failures--
		return teardown.Machine{}, teardown.Wait("the management cluster")
	}
	return teardown.Machine{Target: target, Mode: teardown.ModeEnforce, DeletedAt: time.Now()}, nil
}

func (*lateMachine) Edit(context.Context, *teardown.Machine, machines.Edit) error { return nil }

func TestAnActivityRepeatsPassesFromItsLastHeartbeat(t *testing.T) {
	api := &lateMachine{failures: 2}
	a := &Activities{Machines: api, Logger: slog.New(slog.DiscardHandler)}
	env := new(testsuite.WorkflowTestSuite).NewTestActivityEnvironment()
	a.Register(env)
	env.SetHeartbeatDetails(teardown.Progress{WasBlockedBy: []string{"from the heartbeat"}})

	value, err := env.ExecuteActivity(string(teardown.Reboot), teardown.StepInput{
		Request:  teardown.Request{Machine: teardown.Target{Name: "m", UID: "uid"}, Trigger: teardown.Deletion},
		Progress: teardown.Progress{WasBlockedBy: []string{"from the input"}},
	})
	require.NoError(t, err)
	var result teardown.StepResult
	require.NoError(t, value.Get(&result))
	assert.Zero(t, api.failures)
	assert.Equal(t, teardown.Outcome{
		Step: teardown.Reboot, State: teardown.Skipped, Summary: "the Machine is already deleting", WasBlockedBy: []string{"from the heartbeat"},
	}, result.Outcome)
}
