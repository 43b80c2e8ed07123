//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	activitypb "go.temporal.io/api/activity/v1"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	temporalclient "go.temporal.io/sdk/client"
	sdktemporal "go.temporal.io/sdk/temporal"
	temporalworker "go.temporal.io/sdk/worker"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/workflows"
)

// awaitActivity waits until the run's one pending activity passes check.
func awaitActivity(t *testing.T, run runs.Run, what string, check func(*workflowpb.PendingActivityInfo) bool) {
	t.Helper()
	eventually(t, "the activity "+what, func() error {
		description, err := temporal.DescribeWorkflow(t.Context(), run.WorkflowID, run.RunID)
		if err != nil {
			return err
		}
		pending := description.RawResponse.GetPendingActivities()
		return expect(len(pending) == 1 && check(pending[0]), "pending are %v", pending)
	})
}

func awaitExecution(t *testing.T, run runs.Run, status enums.WorkflowExecutionStatus) {
	t.Helper()
	eventually(t, "the run is "+status.String(), func() error {
		description, err := temporal.DescribeWorkflow(t.Context(), run.WorkflowID, run.RunID)
		if err != nil {
			return err
		}
		return expect(description.Status == status, "it is %s", description.Status)
	})
}

// testDailyTimeouts has Temporal end a blocked drain's attempts every 2 s, as it does every 24 h. If none of those
// adds an event, 30 days add only what testFlappingHistory counts.
func (c *cluster) testDailyTimeouts(t *testing.T) {
	const days = 5
	m := c.add(t, lab.MachineSpec{Name: "long-blocked"})
	m.addPods(t, lab.PodSpec{App: "archive"})
	budget, err := c.AddBudget(t.Context(), "archive", 1)
	require.NoError(t, err)
	m.delete(t)
	m.awaitBlocked(t, teardown.Drain, teardown.ReasonEviction, "budget archive")
	run := m.awaitRun(t, "is open", runs.Run.Open)
	awaitActivity(t, run, "has told its run of the blocker", func(activity *workflowpb.PendingActivityInfo) bool {
		var progress teardown.Progress
		details := activity.GetHeartbeatDetails().GetPayloads()
		return len(details) > 0 && json.Unmarshal(details[0].GetData(), &progress) == nil &&
			progress.Blocker != nil && progress.Signalled.Digest == teardown.SignalOf(progress.Blocker).Digest
	})
	// The answer comes only once the run has dealt with that news.
	require.Contains(t, m.details(t), "budget archive")

	before, err := readHistory(t.Context(), temporal, run.WorkflowID, run.RunID)
	require.NoError(t, err)
	start := before.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes()
	require.Zero(t, start.GetWorkflowExecutionTimeout().AsDuration()+start.GetWorkflowRunTimeout().AsDuration(), "the run would end")
	for _, event := range before.GetEvents() {
		if scheduled := event.GetActivityTaskScheduledEventAttributes(); scheduled != nil {
			require.Equal(t, 24*time.Hour, scheduled.GetStartToCloseTimeout().AsDuration())
			require.Zero(t, scheduled.GetScheduleToCloseTimeout().AsDuration(), "the step would end")
			require.Zero(t, scheduled.GetRetryPolicy().GetMaximumAttempts(), "the step would end")
		}
	}

	m.setDrainTimeout(t, 2*time.Second)
	var attempts int32
	awaitActivity(t, run, "has been ended again and again", func(activity *workflowpb.PendingActivityInfo) bool {
		attempts = activity.GetAttempt() - 1
		// A worker whose servers are strained may have parked the drain already, and its attempts then end by themselves.
		return attempts >= days && activity.GetLastFailure().GetTimeoutFailureInfo().GetTimeoutType() == enums.TIMEOUT_TYPE_START_TO_CLOSE ||
			attempts >= 3 && activity.GetLastFailure().GetApplicationFailureInfo().GetType() == teardown.Parked
	})
	after, err := readHistory(t.Context(), temporal, run.WorkflowID, run.RunID)
	require.NoError(t, err)
	require.Empty(t, after.GetEvents()[len(before.GetEvents()):])
	t.Logf("the history has %d events before and after %d attempts", len(after.GetEvents()), attempts)

	m.setDrainTimeout(t, 24*time.Hour)
	require.NoError(t, c.Workload.Client.Delete(t.Context(), budget))
	run = m.awaitRemoved(t)
	require.Equal(t, 1, activitiesOf(t, run, teardown.Drain))
	recordHistory(t, "timed-out", run)
}

func (m machine) setDrainTimeout(t *testing.T, timeout time.Duration) {
	t.Helper()
	_, err := temporal.WorkflowService().UpdateActivityOptions(t.Context(), &workflowservice.UpdateActivityOptionsRequest{
		Namespace: temporalclient.DefaultNamespace, Execution: &commonpb.WorkflowExecution{WorkflowId: m.target.WorkflowID()},
		Activity:        &workflowservice.UpdateActivityOptionsRequest_Type{Type: string(teardown.Drain)},
		ActivityOptions: &activitypb.ActivityOptions{StartToCloseTimeout: durationpb.New(timeout)},
		UpdateMask:      &fieldmaskpb.FieldMask{Paths: []string{"start_to_close_timeout"}},
	})
	require.NoError(t, err)
}

func (c *cluster) testCancelledRun(t *testing.T) {
	m := c.add(t, lab.MachineSpec{Name: "cancelled"})
	allowDrain := m.annotate(t, foreignDrainHook)
	m.delete(t)
	m.awaitBlocked(t, teardown.Drain, teardown.ReasonForeignHook)
	first := m.awaitRun(t, "is open", runs.Run.Open)

	require.NoError(t, temporal.CancelWorkflow(t.Context(), first.WorkflowID, first.RunID))
	awaitExecution(t, first, enums.WORKFLOW_EXECUTION_STATUS_CANCELED)
	recordHistory(t, "cancelled", first)
	m.awaitNewRun(t, first)
	m.requireUntouched(t)
	require.True(t, m.held(t))

	allowDrain()
	m.awaitRemoved(t)
}

// Temporal retries no activity that it has been asked to cancel, so the attempt's own failure reaches the workflow. The
// activities here are stand-ins, since a real step meets a cancellation in this way only by chance.
func TestARunEndsAsCancelledHoweverItsStepEnds(t *testing.T) {
	parallel(t)
	cases := subtests{}
	for name, end := range map[string]error{
		"parked": sdktemporal.NewApplicationError("blocked", teardown.Parked),
		"killed": activity.ErrResultPending,
	} {
		cases[name] = func(t *testing.T) {
			target := teardown.Target{Namespace: "cancelled-and-" + name, Name: name, UID: "uid", Cluster: "none"}
			began, asked := make(chan struct{}), make(chan struct{})
			begin := sync.OnceFunc(func() { close(began) })
			worker := temporalworker.New(temporal, target.Namespace, temporalworker.Options{})
			workflows.Register(worker)
			worker.RegisterActivityWithOptions(func(ctx context.Context, _ teardown.StepInput) error {
				begin()
				select {
				case <-asked:
				case <-ctx.Done():
				}
				return end
			}, activity.RegisterOptions{Name: string(teardown.MarkDeleting)})
			worker.RegisterActivityWithOptions(func(teardown.StepInput) error { return nil }, activity.RegisterOptions{Name: string(teardown.Finish)})
			require.NoError(t, worker.Start())
			defer worker.Stop()

			options := temporalclient.StartWorkflowOptions{ID: target.WorkflowID(), TaskQueue: target.Namespace}
			started, err := temporal.ExecuteWorkflow(t.Context(), options, workflows.DecommissionName, teardown.Request{Machine: target, Trigger: teardown.Deletion})
			require.NoError(t, err)
			run := runs.Run{WorkflowID: started.GetID(), RunID: started.GetRunID()}
			awaitSignal(t, "the step begins", began)
			require.NoError(t, temporal.CancelWorkflow(t.Context(), run.WorkflowID, run.RunID))
			eventually(t, "the step is asked to cancel", func() error {
				history, err := readHistory(t.Context(), temporal, run.WorkflowID, run.RunID)
				return cmp.Or(err, expect(slices.ContainsFunc(history.GetEvents(), func(event *historypb.HistoryEvent) bool {
					return event.GetEventType() == enums.EVENT_TYPE_ACTIVITY_TASK_CANCEL_REQUESTED
				}), "it is not"))
			})
			close(asked)

			err = started.Get(t.Context(), nil)
			require.True(t, sdktemporal.IsCanceledError(err), "the run ended with: %v", err)
			require.Equal(t, 1, activitiesOf(t, run, teardown.Finish))
		}
	}
	together(t, cases)
}

func TestASweepLooksAgainForANodeThatWentMeanwhile(t *testing.T) {
	parallel(t)
	c := newCluster(t, lab.ClusterSpec{Name: "resweep", NeverUp: true, Mode: lab.Enforce})
	var object clusterv1.Cluster
	require.NoError(t, management.Get(t.Context(), client.ObjectKey{Namespace: c.Namespace, Name: c.Name}, &object))
	ref := teardown.ClusterRef{Namespace: c.Namespace, Name: c.Name, UID: string(object.UID)}

	// This worker runs no activity, so the first look lasts until decom's own starts.
	deciding := temporalworker.New(temporal, c.Namespace, temporalworker.Options{LocalActivityWorkerOnly: true})
	workflows.Register(deciding)
	require.NoError(t, deciding.Start())
	defer deciding.Stop()
	sweep, err := temporal.ExecuteWorkflow(t.Context(), temporalclient.StartWorkflowOptions{ID: ref.SweepID(), TaskQueue: c.Namespace}, workflows.SweepMembersName, ref)
	require.NoError(t, err)
	first := runs.Run{WorkflowID: sweep.GetID(), RunID: sweep.GetRunID()}
	awaitActivity(t, first, "is scheduled", func(*workflowpb.PendingActivityInfo) bool { return true })
	require.NoError(t, temporal.SignalWorkflow(t.Context(), first.WorkflowID, first.RunID, workflows.NodeGoneSignal, nil))

	c.start(t, "worker")
	awaitExecution(t, first, enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW)
	latest := runs.Run{WorkflowID: first.WorkflowID}
	awaitExecution(t, latest, enums.WORKFLOW_EXECUTION_STATUS_COMPLETED)
	require.Equal(t, 1, activitiesOf(t, latest, teardown.SweepMembers))
	recordHistory(t, "sweep-continued", first)
}
