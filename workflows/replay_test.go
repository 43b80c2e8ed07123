package workflows_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"

	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/workflows"
)

// recorded returns the histories in testdata by name. They are Temporal's JSON, plain or compressed.
func recorded(t *testing.T) map[string]*historypb.History {
	paths, err := filepath.Glob(filepath.Join("testdata", "*.json*"))
	require.NoError(t, err)
	require.NotEmpty(t, paths, "testdata has no history")
	histories := map[string]*historypb.History{}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		var text io.Reader = bytes.NewReader(content)
		if strings.HasSuffix(path, ".gz") {
			text, err = gzip.NewReader(text)
			require.NoError(t, err, path)
		}
		histories[filepath.Base(path)], err = client.HistoryFromJSON(text, client.HistoryJSONOptions{})
		require.NoError(t, err, path)
	}
	return histories
}

func replay(t *testing.T, history *historypb.History, changes ...interceptor.WorkerInterceptor) error {
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{Interceptors: changes})
	require.NoError(t, err)
	workflows.Register(replayer)
	// A worker knows a run's own ID, from which that of a child is made. The replayer would invent one.
	original := workflow.Execution{ID: history.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes().GetWorkflowId()}
	return replayer.ReplayWorkflowHistoryWithOptions(slog.New(slog.DiscardHandler), history, worker.ReplayWorkflowHistoryOptions{OriginalExecution: original})
}

// A failure here means that runs which are open during an upgrade would be stranded. Guard the change with
// workflow.GetVersion, and keep the old histories. This records new ones, to be added under new names:
//
//	DECOM_RECORD_HISTORIES=/tmp/histories go test -tags e2e ./lab/e2e && gzip -9n /tmp/histories/*.json
func TestRecordedHistoriesReplay(t *testing.T) {
	for name, history := range recorded(t) {
		t.Run(name, func(t *testing.T) { require.NoError(t, replay(t, history)) })
	}
}

// change alters how the workflow runs its nth activity, as a careless edit would.
type change struct {
	interceptor.WorkerInterceptorBase
	nth   int
	alter func(ctx workflow.Context, run func(name string) workflow.Future, name string) workflow.Future
}

func (c *change) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &changedInbound{WorkflowInboundInterceptorBase: interceptor.WorkflowInboundInterceptorBase{Next: next}, change: c}
}

type changedInbound struct {
	interceptor.WorkflowInboundInterceptorBase
	change *change
}

func (i *changedInbound) Init(next interceptor.WorkflowOutboundInterceptor) error {
	return i.Next.Init(&changedOutbound{WorkflowOutboundInterceptorBase: interceptor.WorkflowOutboundInterceptorBase{Next: next}, change: i.change})
}

type changedOutbound struct {
	interceptor.WorkflowOutboundInterceptorBase
	change *change
	seen   int
}

func (o *changedOutbound) ExecuteActivity(ctx workflow.Context, name string, args ...any) workflow.Future {
	run := func(name string) workflow.Future { return o.Next.ExecuteActivity(ctx, name, args...) }
	if o.seen++; o.seen != o.change.nth {
		return run(name)
	}
	return o.change.alter(ctx, run, name)
}

// Each change is to a history's last activity, which shows that the replay compares all of it, open or closed.
func TestAChangedWorkflowFailsTheReplay(t *testing.T) {
	type runner = func(string) workflow.Future
	for name, history := range recorded(t) {
		for what, alter := range map[string]func(workflow.Context, runner, string) workflow.Future{
			"another step": func(_ workflow.Context, run runner, _ string) workflow.Future { return run("another") },
			"a step more": func(_ workflow.Context, run runner, name string) workflow.Future {
				run("another")
				return run(name)
			},
			"a wait": func(ctx workflow.Context, run runner, name string) workflow.Future {
				_ = workflow.Sleep(ctx, time.Second)
				return run(name)
			},
		} {
			err := replay(t, history, &change{nth: len(activitiesOf(history)), alter: alter})
			// This is the SDK's code for a workflow that is not deterministic.
			assert.ErrorContains(t, err, "TMPRL1100", "%s replays with %s", name, what)
		}
	}
}

func activitiesOf(history *historypb.History) (names []string) {
	for _, event := range history.GetEvents() {
		if scheduled := event.GetActivityTaskScheduledEventAttributes(); scheduled != nil {
			names = append(names, scheduled.GetActivityType().GetName())
		}
	}
	return names
}

// pathsOf says what a run went through, by its events and not by its file's name.
func pathsOf(t *testing.T, history *historypb.History) []string {
	events, activities := history.GetEvents(), activitiesOf(history)
	start := events[0].GetWorkflowExecutionStartedEventAttributes()
	kind := start.GetWorkflowType().GetName()
	var paths []string
	switch last := events[len(events)-1]; last.GetEventType() {
	case enums.EVENT_TYPE_WORKFLOW_EXECUTION_CANCELED:
		paths = append(paths, kind+" cancelled")
	case enums.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW:
		paths = append(paths, kind+" continued")
	case enums.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED:
		paths = append(paths, kind+" completed")
		if kind == workflows.DecommissionName || kind == workflows.MaintainMachineName {
			var report teardown.Report
			require.NoError(t, json.Unmarshal(last.GetWorkflowExecutionCompletedEventAttributes().GetResult().GetPayloads()[0].GetData(), &report))
			paths = append(paths, pathsIn(report, activities)...)
		}
	default:
		for _, step := range pendingIn(events) {
			paths = append(paths, "open at "+step)
		}
	}
	for _, event := range events {
		if signal := event.GetWorkflowExecutionSignaledEventAttributes(); signal != nil {
			paths = append(paths, "signal "+signal.GetSignalName())
		}
		switch child := event.GetChildWorkflowExecutionStartedEventAttributes().GetWorkflowType().GetName(); {
		case event.GetEventType() == enums.EVENT_TYPE_REQUEST_CANCEL_EXTERNAL_WORKFLOW_EXECUTION_INITIATED:
			paths = append(paths, "child cancelled")
		case child != "" && kind == workflows.DecommissionName:
			paths = append(paths, "child of a custom step")
		case child != "":
			paths = append(paths, "child "+child)
		}
	}
	return paths
}

func pendingIn(events []*historypb.HistoryEvent) map[int64]string {
	pending := map[int64]string{}
	for _, event := range events {
		if scheduled := event.GetActivityTaskScheduledEventAttributes(); scheduled != nil {
			pending[event.GetEventId()] = scheduled.GetActivityType().GetName()
		}
		// Temporal writes an activity's start only together with its end.
		delete(pending, event.GetActivityTaskStartedEventAttributes().GetScheduledEventId())
	}
	return pending
}

func pathsIn(report teardown.Report, activities []string) []string {
	if report.Stopped != "" {
		return []string{"stopped"}
	}
	paths := []string{string(report.Trigger), "on " + string(report.Machine.API)}
	if report.Trigger == teardown.Remediation {
		paths = append(paths, "remediation until "+activities[len(activities)-2])
		if takeover := slices.Index(activities, string(teardown.MarkDeleting)); takeover > 0 {
			paths = append(paths, "taken over at "+activities[takeover-1])
		}
	}
	for _, outcome := range report.Steps {
		paths = append(paths, string(outcome.State))
	}
	for _, i := range report.Interventions {
		if i.Refused != "" {
			paths = append(paths, "refused")
		} else {
			paths = append(paths, string(i.Action))
		}
	}
	return paths
}

func TestEveryPathHasAHistory(t *testing.T) {
	var have []string
	for _, history := range recorded(t) {
		have = append(have, pathsOf(t, history)...)
	}
	want := []string{
		"Decommission completed", "Decommission cancelled", "Observe completed", "SweepClusters completed", "SweepMembers completed", "SweepMembers continued",
		"deletion", "infra-deletion", "remediation until await-withdrawal", "taken over at reboot", "taken over at hand-over", "stopped", "left-over",
		"Maintain completed", "Maintain continued", "planned-reboot", "replacement", "signal " + workflows.MaintenanceChangedSignal,
		"Aftermath completed", "Notify completed", "child Aftermath", "child of a custom step", "child cancelled",
		"on " + string(teardown.ClusterAPI), "on " + string(teardown.OpenShift), "on " + string(teardown.Gardener),
		"approve", "retry", "skip", "pause", "resume", "refused", "signal " + teardown.BlockerSignal, "signal " + workflows.NodeGoneSignal,
	}
	for _, step := range []teardown.Step{
		teardown.MarkDeleting, teardown.DetachLB, teardown.Drain, teardown.LeaveEtcd, teardown.DestroyVM, teardown.DeleteNICs,
		teardown.Assess, teardown.Reboot, teardown.HandOver, teardown.Restore, teardown.AwaitWithdrawal, teardown.Replace, teardown.Custom,
	} {
		want = append(want, "open at "+string(step))
	}
	for _, path := range want {
		assert.True(t, slices.Contains(have, path), "no history has %q", path)
	}
}

// The lab's audit searches each history for the lab's own credentials before it can be recorded here.
func TestNoHistoryTellsOfWhereItWasRecorded(t *testing.T) {
	private := regexp.MustCompile(`/(tmp|home|root|Users|var/folders)/[\w./-]*|-----BEGIN|eyJ[\w-]{10,}\.|\b\d+@[\w.-]+@?|\bos:[\w.-]+`)
	for name, history := range recorded(t) {
		// In the wire form, payloads are plain text.
		wire, err := proto.Marshal(history)
		require.NoError(t, err)
		assert.Subset(t, []string{"os:operator"}, private.FindAllString(string(wire), -1), name)
	}
}
