package runs

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/converter"
	sdk "go.temporal.io/sdk/temporal"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/decom/decom/internal/teardown"
)

const (
	scheduled = enums.PENDING_ACTIVITY_STATE_SCHEDULED
	started   = enums.PENDING_ACTIVITY_STATE_STARTED
)

// openRun returns a run that Temporal describes with this pending work.
func openRun(t *testing.T, task *workflowpb.PendingWorkflowTaskInfo, activities ...*workflowpb.PendingActivityInfo) Run {
	server := &temporal{}
	request := teardown.Request{Installation: teardown.Installation{Cluster: "uid", Namespace: "ours"}}
	described := server.add(t, "id", running, teardown.NewReport(request))
	described.PendingWorkflowTask, described.PendingActivities = task, activities
	run, err := Get(t.Context(), server, "id", "")
	require.NoError(t, err)
	return run
}

func pendingAfter(step teardown.Step, state enums.PendingActivityState, attempt int32, err error) *workflowpb.PendingActivityInfo {
	return &workflowpb.PendingActivityInfo{
		ActivityType: &common.ActivityType{Name: string(step)}, State: state, Attempt: attempt,
		LastFailure: sdk.GetDefaultFailureConverter().ErrorToFailure(err), NextAttemptScheduleTime: timestamppb.Now(),
	}
}

func TestAnActivityThatKeepsFailingBlocksItsRun(t *testing.T) {
	for _, kind := range []string{"PanicError", "ActivityNotRegisteredError"} {
		fault := sdk.NewApplicationError("it broke", kind)
		for _, state := range []enums.PendingActivityState{scheduled, started} {
			early := openRun(t, nil, pendingAfter(teardown.Drain, state, 2, fault))
			assert.Equal(t, Running, early.State)
			assert.Equal(t, "attempt 2; the one before failed with "+kind+": it broke", early.Outcome(teardown.Drain).Summary)

			for _, step := range []teardown.Step{teardown.Drain, teardown.Finish} {
				run := openRun(t, nil, pendingAfter(step, state, 9, fault))
				require.Equal(t, Blocked, run.State)
				current := run.Current()
				assert.Equal(t, "attempt 9", current.Summary)
				assert.Equal(t, teardown.ReasonUnexpected, current.Blocker.Reason)
				assert.Equal(t, "activity "+string(step)+" keeps failing with "+kind+": it broke", current.Blocker.What)
				assert.Contains(t, current.Blocker.Fix, "workers' log")
			}
		}
	}
}

func TestAChangeOfWorkerIsNoFailure(t *testing.T) {
	for _, c := range []struct {
		last error
		want string
	}{
		{sdk.NewHeartbeatTimeoutError(), "waiting for a worker"},
		{sdk.NewApplicationError("stopping", "WorkerStopping"), "waiting for a worker"},
		{sdk.NewApplicationError("waiting its turn", teardown.Queued), "waiting its turn"},
		{sdk.NewApplicationError("not mine", teardown.OtherInstallation), "waiting for a worker of the decom in namespace ours of management cluster uid"},
	} {
		run := openRun(t, nil, pendingAfter(teardown.Drain, scheduled, 50, c.last))
		assert.Equal(t, Running, run.State)
		assert.Equal(t, c.want, run.Outcome(teardown.Drain).Summary)
	}
}

func TestAnAttemptThatLastsHasRecovered(t *testing.T) {
	blockages := []teardown.Blockage{{Reason: teardown.ReasonEviction, What: "a budget", From: time.Unix(1, 0).UTC(), Until: time.Unix(2, 0).UTC()}}
	activity := pendingAfter(teardown.Drain, started, 9, sdk.NewApplicationError("it broke", "PanicError"))
	activity.LastStartedTime, activity.LastHeartbeatTime = timestamppb.New(time.Unix(0, 0)), timestamppb.New(time.Unix(60, 0))
	var err error
	activity.HeartbeatDetails, err = converter.GetDefaultDataConverter().ToPayloads(teardown.Progress{Detail: "waiting for 1 Pod", Blockages: blockages})
	require.NoError(t, err)
	run := openRun(t, nil, activity)
	assert.Equal(t, Running, run.State)
	assert.Equal(t, "waiting for 1 Pod (attempt 9; the one before failed with PanicError: it broke)", run.Outcome(teardown.Drain).Summary)
	assert.Equal(t, blockages, run.Outcome(teardown.Drain).Blockages)
}

func TestAWorkflowTaskThatKeepsFailingBlocksItsRun(t *testing.T) {
	assert.Equal(t, Running, openRun(t, &workflowpb.PendingWorkflowTaskInfo{Attempt: 2}).State)
	run := openRun(t, &workflowpb.PendingWorkflowTaskInfo{Attempt: 6})
	require.Equal(t, Blocked, run.State)
	assert.Equal(t, "attempt 6", run.Current().Summary)
	assert.Contains(t, run.Current().Blocker.Fix, "`temporal workflow show -w id`")
}

func TestAParkedStepShowsWhatItsLastPassFound(t *testing.T) {
	blocked := func(what string) *teardown.Blocker {
		return &teardown.Blocker{Reason: teardown.ReasonEviction, What: what}
	}
	heartbeat, err := converter.GetDefaultDataConverter().ToPayloads(teardown.Progress{Blocker: blocked("earlier"), Parked: teardown.Parking{At: time.Now()}})
	require.NoError(t, err)
	for want, failure := range map[string]error{
		"latest":  sdk.NewApplicationError("", teardown.Parked, teardown.Progress{Blocker: blocked("latest")}),
		"earlier": sdk.NewApplicationError("its details were too large", teardown.Parked),
	} {
		for _, state := range []enums.PendingActivityState{scheduled, started} {
			pending := pendingAfter(teardown.Drain, state, 4000, failure)
			pending.HeartbeatDetails, pending.LastAttemptCompleteTime = heartbeat, timestamppb.Now()
			run := openRun(t, nil, pending)
			require.Equal(t, Blocked, run.State)
			assert.True(t, run.Current().Parked)
			assert.Equal(t, want, run.Current().Blocker.What)
			assert.Empty(t, run.Current().Summary)
		}
	}

	overdue := pendingAfter(teardown.Drain, scheduled, 4000, sdk.NewApplicationError("", teardown.Parked))
	overdue.HeartbeatDetails, overdue.NextAttemptScheduleTime, overdue.LastAttemptCompleteTime = heartbeat, nil, timestamppb.New(time.Now().Add(-time.Minute))
	assert.Equal(t, "waiting for a worker", openRun(t, nil, overdue).Current().Summary)
}
