package runs

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/decom/decom/internal/teardown"
)

const (
	running   = enums.WORKFLOW_EXECUTION_STATUS_RUNNING
	completed = enums.WORKFLOW_EXECUTION_STATUS_COMPLETED
)

type description = workflowservice.DescribeWorkflowExecutionResponse

// temporal holds runs, oldest first, and lists them in pages of one.
type temporal struct {
	client.Client
	runs []*description
	down error
}

func (s *temporal) add(t *testing.T, id string, status enums.WorkflowExecutionStatus, report teardown.Report) *description {
	memo, err := converter.GetDefaultDataConverter().ToPayload(report)
	require.NoError(t, err)
	info := &workflowpb.WorkflowExecutionInfo{
		Execution: &common.WorkflowExecution{WorkflowId: id, RunId: "run-" + id}, Status: status,
		StartTime: timestamppb.New(time.Unix(int64(len(s.runs)), 0)), Memo: &common.Memo{Fields: map[string]*common.Payload{"report": memo}},
	}
	if status != running {
		info.CloseTime = timestamppb.Now()
	}
	s.runs = append(s.runs, &description{WorkflowExecutionInfo: info})
	return s.runs[len(s.runs)-1]
}

func (s *temporal) DescribeWorkflow(_ context.Context, id, _ string) (*client.WorkflowExecutionDescription, error) {
	if s.down != nil {
		return nil, s.down
	}
	for _, run := range s.runs {
		if info := run.GetWorkflowExecutionInfo(); info.GetExecution().GetWorkflowId() == id {
			found := &client.WorkflowExecutionDescription{}
			found.Status, found.RawResponse = info.GetStatus(), run
			return found, nil
		}
	}
	return nil, serviceerror.NewNotFound("no such workflow")
}

func (s *temporal) ListWorkflow(_ context.Context, request *workflowservice.ListWorkflowExecutionsRequest) (*workflowservice.ListWorkflowExecutionsResponse, error) {
	prefix, wantsOpen := strings.Split(request.GetQuery(), "'")[1], !strings.Contains(request.GetQuery(), "!=")
	var found []*workflowpb.WorkflowExecutionInfo
	for _, run := range slices.Backward(s.runs) {
		if info := run.GetWorkflowExecutionInfo(); strings.HasPrefix(info.GetExecution().GetWorkflowId(), prefix) && (info.GetStatus() == running) == wantsOpen {
			found = append(found, info)
		}
	}
	found = found[len(request.GetNextPageToken()):]
	page := &workflowservice.ListWorkflowExecutionsResponse{Executions: found[:min(1, len(found))]}
	if len(found) > 1 {
		page.NextPageToken = append(slices.Clone(request.GetNextPageToken()), 0)
	}
	return page, nil
}

func TestARunIsSummedUpByHowItEnded(t *testing.T) {
	leftOver := []teardown.Outcome{{State: teardown.Done}, {State: teardown.LeftOver}}
	for want, c := range map[State]struct {
		status enums.WorkflowExecutionStatus
		report teardown.Report
	}{
		Running:  {running, teardown.Report{Steps: leftOver}},
		Done:     {completed, teardown.Report{Steps: leftOver[:1]}},
		LeftOver: {completed, teardown.Report{Steps: leftOver}},
		Stopped:  {completed, teardown.Report{Stopped: "released"}},
		Aborted:  {enums.WORKFLOW_EXECUTION_STATUS_TERMINATED, teardown.Report{}},
	} {
		server := &temporal{}
		server.add(t, "id", c.status, c.report)
		run, err := Get(t.Context(), server, "id", "")
		require.NoError(t, err)
		assert.Equal(t, want, run.State)
		open, err := IsOpen(t.Context(), server, "id")
		require.NoError(t, err)
		assert.Equal(t, want == Running, open)
		assert.Equal(t, open, run.Open())
	}
}

func TestAHeartbeatShowsWhatBlocksAStep(t *testing.T) {
	blocker := &teardown.Blocker{Reason: teardown.ReasonEviction, What: "a budget", Fix: "relax it"}
	heartbeat, err := converter.GetDefaultDataConverter().ToPayloads(teardown.Progress{Blocker: blocker})
	require.NoError(t, err)
	server := &temporal{}
	server.add(t, "id", running, teardown.NewReport(teardown.Request{})).PendingActivities = []*workflowpb.PendingActivityInfo{
		{ActivityType: &common.ActivityType{Name: "finish"}},
		{ActivityType: &common.ActivityType{Name: "drain"}, HeartbeatDetails: heartbeat, State: enums.PENDING_ACTIVITY_STATE_SCHEDULED},
	}
	run, err := Get(t.Context(), server, "id", "")
	require.NoError(t, err)
	assert.Equal(t, Blocked, run.State)
	assert.Equal(t, &teardown.Outcome{Step: teardown.Drain, State: teardown.Blocked, Summary: "waiting for a worker", Blocker: blocker}, run.Current())
}

func TestAnOutageIsNotAMissingRun(t *testing.T) {
	server := &temporal{}
	_, err := Get(t.Context(), server, "id", "")
	assert.ErrorIs(t, err, ErrNone)
	open, err := IsOpen(t.Context(), server, "id")
	require.NoError(t, err)
	assert.False(t, open)

	server.down = serviceerror.NewUnavailable("down")
	_, err = Get(t.Context(), server, "id", "")
	assert.ErrorIs(t, err, server.down)
	_, err = IsOpen(t.Context(), server, "id")
	assert.ErrorIs(t, err, server.down)
}

func TestAListHasEveryOpenRunAndTheNewestClosedOnes(t *testing.T) {
	server := &temporal{}
	for _, id := range []string{"a:open-1", "a:closed-1", "a:closed-2", "a:open-2", "b:open", "a:closed-3", "a:open-3"} {
		status := completed
		if strings.Contains(id, "open") {
			status = running
		}
		server.add(t, id, status, teardown.Report{})
	}
	server.add(t, "a:not-decoms", running, teardown.Report{}).WorkflowExecutionInfo.Memo = nil
	all, err := List(t.Context(), server, Filter{IDPrefix: "a:", Closed: 2})
	require.NoError(t, err)
	var ids []string
	for _, run := range all {
		ids = append(ids, run.WorkflowID)
	}
	assert.Equal(t, []string{"a:open-3", "a:closed-3", "a:open-2", "a:closed-2", "a:open-1"}, ids)

	_, err = List(t.Context(), server, Filter{IDPrefix: "a'"})
	assert.ErrorContains(t, err, "not made of Kubernetes names")
}

func TestAClustersRunsAreFoundBehindNewerOnesOfOthers(t *testing.T) {
	server := &temporal{}
	for _, cluster := range []string{"shop", "bank", "mail"} {
		server.add(t, "a:"+cluster, completed, teardown.NewReport(teardown.Request{Machine: teardown.Target{Cluster: cluster}}))
	}
	all, err := List(t.Context(), server, Filter{IDPrefix: "a:", Cluster: "shop", Closed: 1})
	require.NoError(t, err)
	require.Len(t, all, 1)
	assert.Equal(t, "a:shop", all[0].WorkflowID)
}
