//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/operatorservice/v1"
	sdkpb "go.temporal.io/api/sdk/v1"
	"go.temporal.io/api/workflowservice/v1"
	temporalclient "go.temporal.io/sdk/client"
	"google.golang.org/protobuf/types/known/durationpb"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
)

func awaitAttributes(t *testing.T, server temporalclient.Client) {
	t.Helper()
	eventually(t, "the starter has registered its search attributes", func() error {
		_, err := server.CountWorkflow(t.Context(), &workflowservice.CountWorkflowExecutionsRequest{Query: "DecomBlocked = true"})
		return err
	})
}

// awaitFound waits until a search finds the machine's run.
func (m machine) awaitFound(t *testing.T, query string) {
	t.Helper()
	eventually(t, "Temporal finds "+query, func() error {
		found, err := temporal.CountWorkflow(t.Context(), &workflowservice.CountWorkflowExecutionsRequest{
			Query: fmt.Sprintf("WorkflowId = '%s' AND %s", m.target.WorkflowID(), query),
		})
		return expect(found.GetCount() == 1, "it finds %d runs (error: %v)", found.GetCount(), err)
	})
}

// details asks as the Temporal UI does.
func (m machine) details(t *testing.T) string {
	t.Helper()
	answer, err := temporal.QueryWorkflow(t.Context(), m.target.WorkflowID(), "", "__temporal_workflow_metadata")
	require.NoError(t, err)
	var metadata sdkpb.WorkflowMetadata
	require.NoError(t, answer.Get(&metadata))
	return metadata.GetCurrentDetails()
}

func (m machine) awaitEventOnMachine(t *testing.T, phrase string) {
	t.Helper()
	eventually(t, "the Machine has an event", func() error {
		var events corev1.EventList
		err := management.List(t.Context(), &events, client.InNamespace(m.target.Namespace),
			client.MatchingFields{"involvedObject.uid": m.target.UID, "involvedObject.kind": "Machine", "reason": "Blocked"})
		return expect(slices.ContainsFunc(events.Items, func(event corev1.Event) bool { return strings.Contains(event.Message, phrase) }),
			"it has %v (error: %v)", events.Items, err)
	})
}

// requireReadableHistory checks what the UI has to go by when no worker is alive.
func requireReadableHistory(t *testing.T, run runs.Run, headline string) {
	t.Helper()
	history, err := readHistory(t.Context(), temporal, run.WorkflowID, run.RunID)
	require.NoError(t, err)
	var summary string
	require.NoError(t, json.Unmarshal(history.GetEvents()[0].GetUserMetadata().GetSummary().GetData(), &summary))
	require.Equal(t, headline, summary)
	for _, event := range history.GetEvents() {
		if scheduled := event.GetActivityTaskScheduledEventAttributes(); scheduled != nil {
			require.NotEmpty(t, event.GetUserMetadata().GetSummary().GetData(), "%s has no summary", scheduled.GetActivityType().GetName())
		}
	}
}

// summariesOf returns the labels of a run's activities in the UI.
func summariesOf(t *testing.T, run runs.Run) (summaries []string) {
	t.Helper()
	history, err := readHistory(t.Context(), temporal, run.WorkflowID, run.RunID)
	require.NoError(t, err)
	for _, event := range history.GetEvents() {
		if event.GetActivityTaskScheduledEventAttributes() != nil {
			var summary string
			require.NoError(t, json.Unmarshal(event.GetUserMetadata().GetSummary().GetData(), &summary))
			summaries = append(summaries, summary)
		}
	}
	return summaries
}

func activitiesOf(t *testing.T, run runs.Run, step teardown.Step) (n int) {
	t.Helper()
	history, err := readHistory(t.Context(), temporal, run.WorkflowID, run.RunID)
	require.NoError(t, err)
	for _, event := range history.GetEvents() {
		if event.GetActivityTaskScheduledEventAttributes().GetActivityType().GetName() == string(step) {
			n++
		}
	}
	return n
}

// testFlappingHistory sends at once, to a drain that only waits, all the signals that a step would send in 30 days
// of a blocker that never stops flapping.
func (c *cluster) testFlappingHistory(t *testing.T) {
	m := c.add(t, lab.MachineSpec{Name: "flapping"})
	letStop := m.addSlowPod(t)
	m.delete(t)
	m.awaitStep(t, teardown.Drain, "to end")

	var told teardown.LastSignal
	for now, end := time.Now(), time.Now().AddDate(0, 0, 30); now.Before(end); now = now.Add(5 * time.Second) {
		news := teardown.BlockerUpdate{Step: teardown.Drain}
		if told.Digest == "" {
			news.Blocker = &teardown.Blocker{Reason: teardown.ReasonEviction, What: "a budget flaps", Fix: "wait"}
		}
		if told.Due(news.Blocker, now) {
			told = told.After(news.Blocker, now)
			require.NoError(t, temporal.SignalWorkflow(t.Context(), m.target.WorkflowID(), "", "blocker", news))
			// The query also keeps two signals from sharing a workflow task.
			require.Equal(t, news.Blocker != nil, strings.Contains(m.details(t), "a budget flaps"))
		}
	}
	letStop()
	run := m.awaitRemoved(t)
	history, err := readHistory(t.Context(), temporal, run.WorkflowID, run.RunID)
	require.NoError(t, err)
	t.Logf("%d signals made a history of %d events", told.Count, len(history.GetEvents()))
	require.Less(t, len(history.GetEvents()), 2000)
}

// This test has a Temporal namespace to itself, since it takes a search attribute away.
func TestRunsOutliveTheirWorkersAndSearchAttributes(t *testing.T) {
	parallel(t)
	c := newCluster(t, lab.ClusterSpec{Name: "unindexed", NeverUp: true, Mode: lab.Enforce})
	_, err := temporal.WorkflowService().RegisterNamespace(t.Context(), &workflowservice.RegisterNamespaceRequest{
		Namespace: c.Namespace, WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour),
	})
	require.NoError(t, err)
	server, err := temporalclient.NewClientFromExistingWithContext(t.Context(), temporal, temporalclient.Options{Namespace: c.Namespace, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer server.Close()
	there := "--temporal-namespace=" + c.Namespace
	c.start(t, "starter", there)
	worker := c.start(t, "worker", there)
	awaitAttributes(t, server)
	await := func(m machine, query string) {
		eventually(t, "the run of "+m.Name+" has "+query, func() error {
			found, err := server.CountWorkflow(t.Context(), &workflowservice.CountWorkflowExecutionsRequest{
				Query: fmt.Sprintf("WorkflowId = '%s' AND %s", m.target.WorkflowID(), query),
			})
			return expect(found.GetCount() == 1, "Temporal finds %d (error: %v)", found.GetCount(), err)
		})
	}

	open := c.add(t, lab.MachineSpec{Name: "open", Stage: lab.NoNode})
	allowDestroy := open.annotate(t, foreignTerminateHook)
	open.delete(t)
	await(open, "DecomStep = 'destroy-vm' AND DecomBlocked = true")

	worker.Kill()
	_, err = server.OperatorService().RemoveSearchAttributes(t.Context(), &operatorservice.RemoveSearchAttributesRequest{
		Namespace: c.Namespace, SearchAttributes: []string{"DecomStep"},
	})
	require.NoError(t, err)
	open.requireRefused(t, "no worker answers for its run", "pause", there)
	later := c.add(t, lab.MachineSpec{Name: "later", Stage: lab.NoNode})
	later.delete(t)
	c.start(t, "worker", there)
	allowDestroy()

	// A pause that took effect late would keep its run open.
	for _, m := range []machine{open, later} {
		await(m, "ExecutionStatus = 'Completed'")
		m.requireGone(t)
	}
	description, err := server.DescribeWorkflow(t.Context(), later.target.WorkflowID(), "")
	require.NoError(t, err)
	require.NotContains(t, description.RawResponse.GetWorkflowExecutionInfo().GetSearchAttributes().GetIndexedFields(), "DecomMachine")
}
