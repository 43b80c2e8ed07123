// Package runs reads the state of runs from Temporal. None of it needs a worker.
package runs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/decom/decom/internal/teardown"
)

// State sums up a run.
type State string

// A run that is Stopped ended early, without fault. One that is Aborted was cancelled or terminated in Temporal.
const (
	Running  State = "running"
	Blocked  State = "blocked"
	Done     State = "done"
	LeftOver State = "left-over"
	Stopped  State = "stopped"
	Aborted  State = "aborted"
	Paused   State = "paused"
	Observed State = "observed"
)

// Run is what `decom status` shows. Its JSON form must stay compatible.
type Run struct {
	teardown.Report
	teardown.About
	State      State     `json:"state"`
	WorkflowID string    `json:"workflowID"`
	RunID      string    `json:"runID"`
	Started    time.Time `json:"started"`
	Finished   time.Time `json:"finished,omitzero"`
	// Link leads to the run in the Temporal UI, if a command knows its address.
	Link string `json:"link,omitempty"`
	// Aftermath is set for an observed deletion once what it has left has been read back.
	Aftermath *teardown.Aftermath `json:"aftermath,omitempty"`
}

// Open reports whether the run has yet to end.
func (r Run) Open() bool { return r.Finished.IsZero() }

// Current returns the step that the run is at, a blocked one first, or nil.
func (r Run) Current() *teardown.Outcome {
	for _, state := range []teardown.State{teardown.Blocked, teardown.Running} {
		if i := slices.IndexFunc(r.Steps, func(o teardown.Outcome) bool { return o.State == state }); i >= 0 {
			return &r.Steps[i]
		}
	}
	return nil
}

// Forced returns the drain that a timeout or an operator ended before it was complete, or nil.
func (r Run) Forced() *teardown.Outcome {
	if i := slices.IndexFunc(r.Steps, func(o teardown.Outcome) bool { return o.Forced }); i >= 0 {
		return &r.Steps[i]
	}
	return nil
}

// NeedsPerson reports whether the run is blocked or paused.
func (r Run) NeedsPerson() bool { return r.State == Blocked || r.State == Paused }

// ErrNone means that Temporal has no such run.
var ErrNone = errors.New("no such run")

// IsOpen reports whether the workflow has an open run.
func IsOpen(ctx context.Context, c client.Client, workflowID string) (bool, error) {
	description, err := c.DescribeWorkflow(ctx, workflowID, "")
	if isNotFound(err) {
		return false, nil
	}
	return err == nil && description.Status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING, err
}

func isNotFound(err error) bool {
	var notFound *serviceerror.NotFound
	return errors.As(err, &notFound)
}

// Get returns a run with its live progress: the latest, unless runID is set.
func Get(ctx context.Context, c client.Client, workflowID, runID string) (Run, error) {
	description, err := c.DescribeWorkflow(ctx, workflowID, runID)
	if isNotFound(err) {
		return Run{}, ErrNone
	}
	if err != nil {
		return Run{}, err
	}
	run, err := assemble(description.RawResponse.GetWorkflowExecutionInfo(), description.RawResponse)
	if err == nil && run.Observed && run.Trigger == teardown.Deletion {
		run.Aftermath, err = aftermathOf(ctx, c, workflowID)
	}
	return run, err
}

// aftermathOf returns nil while the deletion goes on, and for the run of an older decom.
func aftermathOf(ctx context.Context, c client.Client, observedID string) (after *teardown.Aftermath, _ error) {
	description, err := c.DescribeWorkflow(ctx, teardown.AftermathID(observedID), "")
	if isNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if memo := description.RawResponse.GetWorkflowExecutionInfo().GetMemo().GetFields()[teardown.AftermathMemo]; memo != nil {
		err = converter.GetDefaultDataConverter().FromPayload(memo, &after)
	}
	return after, err
}

// assemble shows no live progress if pending is nil.
func assemble(info *workflowpb.WorkflowExecutionInfo, pending *workflowservice.DescribeWorkflowExecutionResponse) (Run, error) {
	run := Run{WorkflowID: info.GetExecution().GetWorkflowId(), RunID: info.GetExecution().GetRunId(), Started: info.GetStartTime().AsTime()}
	memo := info.GetMemo().GetFields()[teardown.ReportMemo]
	if memo == nil {
		return run, ErrNone
	}
	if err := converter.GetDefaultDataConverter().FromPayload(memo, &run.Report); err != nil {
		return run, fmt.Errorf("reading the report of run %s: %w", run.WorkflowID, err)
	}
	if run.Observed {
		run.Report = run.Watched()
	}
	if about := info.GetMemo().GetFields()[teardown.AboutMemo]; about != nil {
		// The run can be shown without it.
		_ = converter.GetDefaultDataConverter().FromPayload(about, &run.About)
	}
	if info.GetCloseTime() != nil {
		run.Finished, pending = info.GetCloseTime().AsTime(), nil
	}
	for _, activity := range pending.GetPendingActivities() {
		run.showActivity(activity)
	}
	run.showWorkflowTask(pending.GetPendingWorkflowTask())
	run.State = summarise(run, info.GetStatus())
	return run, nil
}

func summarise(run Run, status enums.WorkflowExecutionStatus) State {
	has := func(state teardown.State) bool {
		return slices.ContainsFunc(run.Steps, func(o teardown.Outcome) bool { return o.State == state })
	}
	switch {
	case status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING && run.Paused:
		return Paused
	case status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING && has(teardown.Blocked):
		return Blocked
	case status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING:
		return Running
	case status != enums.WORKFLOW_EXECUTION_STATUS_COMPLETED:
		return Aborted
	case run.Observed:
		return Observed
	case run.Stopped != "":
		return Stopped
	case has(teardown.LeftOver):
		return LeftOver
	}
	return Done
}
