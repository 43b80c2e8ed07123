//go:build e2e

package e2e

import (
	"context"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	temporalclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab/server"
	"github.com/decom/decom/workflows"
)

var maintenanceDays = flag.Int("maintenance-days", 2, "for how many days the long Maintenance lasts; 30 days are 1,020 machines")

// Temporal warns at these sizes of a history, and ends the run at five times as much.
const (
	warnedEvents = 10_240
	warnedBytes  = 10 << 20
)

// The workflow and the server are real. The activity is a stand-in that answers as the real one would, without its waits:
// each day it rests 96 times, and then begins 34 machines one by one. The machines' runs do nothing.
func TestALongMaintenanceKeepsItsHistoriesShort(t *testing.T) {
	parallel(t)
	const restsPerDay, machinesPerDay = 96, 34
	// By default a timer lasts for at least a second, and each task waits for up to 50 ms. Neither changes a history.
	own, err := shared.NewTemporal(t.Context(), server.DevelopmentServer,
		`history.timerProcessorMaxTimeShift="1ms"`, "history.timerProcessorMaxPollRPS=1000", "history.transferProcessorMaxPollRPS=1000")
	require.NoError(t, err)
	t.Cleanup(own.Close)
	require.NoError(t, own.Start(t.Context()))
	client, err := own.Dial(t.Context())
	require.NoError(t, err)
	defer client.Close()

	total := *maintenanceDays * machinesPerDay
	script := make(chan teardown.CoordinateResult, total*2+*maintenanceDays*restsPerDay+1)
	progress := teardown.MaintenanceProgress{Phase: "Running", Message: strings.Repeat("a blocker's text ", 20), Total: total}
	for range *maintenanceDays {
		for range restsPerDay {
			script <- teardown.CoordinateResult{Progress: progress, Rest: time.Nanosecond}
		}
		for range machinesPerDay {
			m := teardown.Machine{Target: teardown.Target{Namespace: "prod", Cluster: "prod", Name: fmt.Sprint("prod-md-0-x7k2p-", progress.Done), UID: strings.Repeat("f", 36)}}
			script <- teardown.CoordinateResult{Progress: progress, Start: []teardown.Opening{teardown.Open(m, teardown.Request{Machine: m.Target, Trigger: teardown.Replacement}, 1)}}
			progress.Done++
			script <- teardown.CoordinateResult{Progress: progress}
		}
	}
	script <- teardown.CoordinateResult{Progress: progress, Ended: true}
	w := worker.New(client, "long", worker.Options{})
	workflows.Register(withoutMachineRuns{w})
	w.RegisterActivityWithOptions(func(context.Context, teardown.CoordinateInput) (teardown.CoordinateResult, error) {
		return <-script, nil
	},
		activity.RegisterOptions{Name: teardown.Coordinate})
	require.NoError(t, w.Start())
	defer w.Stop()

	run, err := client.ExecuteWorkflow(t.Context(), temporalclient.StartWorkflowOptions{ID: "long", TaskQueue: "long"}, workflows.MaintainName, teardown.MaintenanceRef{})
	require.NoError(t, err)
	runID, end := run.GetRunID(), teardown.MaintenanceProgress{}
	require.NoError(t, run.Get(t.Context(), &end))
	require.Equal(t, total, end.Done)
	recordHistoryOf(t, client, "maintenance-continued", runs.Run{WorkflowID: "long", RunID: runID})

	var chain, children int
	var events, bytes int64
	for ; runID != ""; chain++ {
		description, err := client.DescribeWorkflow(t.Context(), "long", runID)
		require.NoError(t, err)
		info := description.RawResponse.GetWorkflowExecutionInfo()
		events, bytes = max(events, info.GetHistoryLength()), max(bytes, info.GetHistorySizeBytes())
		history, err := readHistory(t.Context(), client, "long", runID)
		require.NoError(t, err)
		for _, event := range history.GetEvents() {
			if event.GetChildWorkflowExecutionStartedEventAttributes() != nil {
				children++
			}
			runID = event.GetWorkflowExecutionContinuedAsNewEventAttributes().GetNewExecutionRunId()
		}
	}
	t.Logf("%d machines in %d days took %d runs, of at most %d events and %d KiB", total, *maintenanceDays, chain, events, bytes>>10)
	require.Equal(t, total, children)
	require.Greater(t, chain, 1)
	require.Less(t, events, int64(warnedEvents/4))
	require.Less(t, bytes, int64(warnedBytes/4))
}

// withoutMachineRuns registers a workflow that does nothing in the place of a machine's run.
type withoutMachineRuns struct{ worker.WorkflowRegistry }

func (r withoutMachineRuns) RegisterWorkflowWithOptions(definition any, options workflow.RegisterOptions) {
	if options.Name == workflows.MaintainMachineName {
		definition = func(workflow.Context, teardown.Request) error { return nil }
	}
	r.WorkflowRegistry.RegisterWorkflowWithOptions(definition, options)
}
