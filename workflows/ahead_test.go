package workflows

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/decom/decom/internal/teardown"
)

func idleWorker() *fakeSteps {
	f := newFakeSteps()
	f.during = func(step teardown.Step, result *teardown.StepResult) error {
		for _, next := range teardown.OftenIdleAfter(step) {
			result.Ahead = append(result.Ahead, teardown.Outcome{Step: next, State: teardown.Skipped, Summary: "idle"})
		}
		return nil
	}
	return f
}

func TestAStepWithNothingToDoGetsNoActivityButIsReported(t *testing.T) {
	f := idleWorker()
	report := f.report(t)
	assert.Equal(t, []teardown.Step{"mark-deleting", "drain", "destroy-vm", "finish"}, f.order)
	var idle []teardown.Step
	for _, outcome := range report.Steps {
		if assert.False(t, outcome.Finished.IsZero(), outcome.Step); outcome.Summary == "idle" {
			idle = append(idle, outcome.Step)
		}
	}
	assert.Equal(t, []teardown.Step{"detach-lb", "reboot", "leave-etcd", "delete-nics", "prune-etcd"}, idle)
}

func TestARunThatAnOlderWorkerHasTakenFurtherKeepsEveryActivity(t *testing.T) {
	f := idleWorker()
	f.env.OnGetVersion(lookAheadChange, workflow.DefaultVersion, 1).Return(workflow.DefaultVersion)
	f.report(t)
	assert.Len(t, f.order, 9)
}

func TestAParkedStepKeepsItsProgressThroughAnIntervention(t *testing.T) {
	s := stuckAt(teardown.Drain)
	s.env.OnActivity(readHeartbeats, mock.Anything).Return(map[teardown.Step]teardown.Progress{teardown.Drain: {Affected: 12}}, nil)
	s.letEnd()
	s.report(t)
	require.Len(t, s.given, 2)
	assert.True(t, s.given[1].MayPark)
	assert.Equal(t, 12, s.given[1].Progress.Affected)
}

func TestARunThatCannotRecallProgressIsNotParked(t *testing.T) {
	s := stuckAt(teardown.Drain)
	s.env.OnGetVersion(recallChange, workflow.DefaultVersion, 1).Return(workflow.DefaultVersion)
	s.letEnd()
	s.report(t)
	require.Len(t, s.given, 2)
	assert.False(t, s.given[1].MayPark)
}

func TestOnlyUrgentActivitiesGoToTheUrgentQueue(t *testing.T) {
	for controlPlane, want := range map[bool]string{true: "urgent", false: "default-test-taskqueue"} {
		f := newFakeStepsOf(Workflows{UrgentQueue: "urgent", HeartbeatTimeout: time.Minute})
		f.during = func(_ teardown.Step, result *teardown.StepResult) error {
			result.Inventory.ControlPlane = controlPlane
			return nil
		}
		var drain activity.Info
		f.env.SetOnActivityStartedListener(func(info *activity.Info, _ context.Context, _ converter.EncodedValues) {
			if info.ActivityType.Name == string(teardown.Drain) {
				drain = *info
			}
		})
		f.report(t)
		assert.Equal(t, want, drain.TaskQueue)
		assert.Equal(t, time.Minute, drain.HeartbeatTimeout)
	}
}
