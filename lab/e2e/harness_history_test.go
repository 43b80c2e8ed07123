//go:build e2e

package e2e

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/temporalproto"
	temporalclient "go.temporal.io/sdk/client"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/decom/decom/internal/runs"
)

// recordVariable names a directory for the histories that workflows/replay_test.go replays.
const recordVariable = "DECOM_RECORD_HISTORIES"

func readHistory(ctx context.Context, server temporalclient.Client, workflowID, runID string) (*historypb.History, error) {
	history := &historypb.History{}
	for events := server.GetWorkflowHistory(ctx, workflowID, runID, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		if err != nil {
			return nil, err
		}
		history.Events = append(history.Events, event)
	}
	return history, nil
}

// recordHistory writes a run's history as NAME.json, if recordVariable is set.
func recordHistory(t *testing.T, name string, run runs.Run) {
	t.Helper()
	recordHistoryOf(t, temporal, name, run)
}

func recordHistoryOf(t *testing.T, server temporalclient.Client, name string, run runs.Run) {
	t.Helper()
	dir := os.Getenv(recordVariable)
	if dir == "" {
		return
	}
	history, err := readHistory(t.Context(), server, run.WorkflowID, run.RunID)
	require.NoError(t, err)
	require.NoError(t, protorange.Range(history.ProtoReflect(), hideHost))
	text, err := temporalproto.CustomJSONMarshalOptions{Indent: " "}.Marshal(history)
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(dir, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, name+".json"), append(text, '\n'), 0o644))
}

// recordOpen records the machine's run as far as it has come.
func (m machine) recordOpen(t *testing.T, name string) {
	t.Helper()
	recordHistory(t, "open-"+name, runs.Run{WorkflowID: m.target.WorkflowID()})
}

var localUser = regexp.MustCompile(`\bos:[\w.-]+`)

// hideHost replaces the fields in which Temporal's SDK names the machine that it runs on, and decom its user.
func hideHost(path protopath.Values) error {
	message, ok := path.Index(-1).Value.Interface().(protoreflect.Message)
	if !ok {
		return nil
	}
	if identity := message.Descriptor().Fields().ByName("identity"); identity != nil && message.Has(identity) {
		message.Set(identity, protoreflect.ValueOfString("decom"))
	}
	if queue, ok := message.Interface().(*taskqueuepb.TaskQueue); ok && queue.GetKind() == enums.TASK_QUEUE_KIND_STICKY {
		queue.Name = "sticky"
	}
	if payload, ok := message.Interface().(*commonpb.Payload); ok {
		payload.Data = localUser.ReplaceAll(payload.Data, []byte("os:operator"))
	}
	return nil
}
