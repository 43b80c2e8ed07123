package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/workflows"
)

// metricsLag is longer than Temporal takes to publish what it has counted.
const metricsLag = 2 * time.Second

// Cost is what the starter and the worker together spend on one run, as a mean.
type Cost struct {
	Of            string  `json:"of"`
	HistoryEvents float64 `json:"historyEvents"`
	HistoryBytes  float64 `json:"historyBytes"`
	// StateTransitions are Temporal's writes of the run's state, heartbeats included.
	StateTransitions float64 `json:"stateTransitions"`
	// Actions are what Temporal Cloud bills, as the server counts them.
	Actions          float64 `json:"actions"`
	ManagementCalls  float64 `json:"managementCalls"`
	ManagementWrites float64 `json:"managementWrites"`
	WorkloadCalls    float64 `json:"workloadCalls"`
	CloudCalls       float64 `json:"cloudCalls"`
}

// costMeter collects decom's runs of one kind, and the spans of time in which decom did nothing else.
type costMeter struct {
	*trial
	// idPrefix, if set, leaves out the runs of other clusters.
	idPrefix string
	before   counts
	// leftOut are the actions since then that are another meter's.
	leftOut   float64
	units     int
	spans     []span
	histories []*workflowpb.WorkflowExecutionInfo
}

// newMeter returns a meter for the removals in the environment's cluster.
func (env *environment) newMeter(ctx context.Context) (*costMeter, error) {
	before, err := env.count(ctx)
	return &costMeter{trial: env.trial, idPrefix: teardown.WorkflowIDPrefix(env.cluster.Namespace), before: before}, err
}

// leaveOut does some work whose actions are not this meter's. Temporal counts them only for the whole namespace.
func (m *costMeter) leaveOut(ctx context.Context, work func() error) error {
	before, err := m.count(ctx)
	if err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	if err := sleep(ctx, metricsLag); err != nil {
		return err
	}
	after, err := m.count(ctx)
	m.leftOut += after.since(before).actions
	return err
}

// addRemovals waits until count removals have begun since a time and all are complete, and adds them to the meter.
func (m *costMeter) addRemovals(ctx context.Context, since time.Time, count int) error {
	return m.add(ctx, since, count, workflows.DecommissionName)
}

// add waits until count workflows of the first type have begun, and the workflows of all types have ended. The mean is taken
// over the workflows of the first type.
func (m *costMeter) add(ctx context.Context, since time.Time, count int, types ...string) error {
	var found []*workflowpb.WorkflowExecutionInfo
	units := 0
	if err := until(ctx, "decom's runs to end", func() (err error) {
		if found, err = m.workflowsSince(ctx, since, types); err != nil {
			return err
		}
		found = slices.DeleteFunc(found, func(run *workflowpb.WorkflowExecutionInfo) bool {
			return !strings.HasPrefix(run.GetExecution().GetWorkflowId(), m.idPrefix)
		})
		units = 0
		for _, run := range found {
			if run.GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
				return fmt.Errorf("%s is open", run.GetExecution().GetWorkflowId())
			}
			if run.GetType().GetName() == types[0] {
				units++
			}
		}
		if units < count {
			return fmt.Errorf("%d of %d have begun", units, count)
		}
		return nil
	}); err != nil {
		return err
	}
	m.units += units
	m.spans = append(m.spans, span{since, time.Now()})
	for _, run := range found {
		id := run.GetExecution()
		if run.GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_COMPLETED {
			return fmt.Errorf("run %s ended as %s", id.GetWorkflowId(), run.GetStatus())
		}
		description, err := m.temporal.DescribeWorkflow(ctx, id.GetWorkflowId(), id.GetRunId())
		if err != nil {
			return err
		}
		m.histories = append(m.histories, description.RawResponse.GetWorkflowExecutionInfo())
	}
	return nil
}

func (t *trial) workflowsSince(ctx context.Context, since time.Time, types []string) ([]*workflowpb.WorkflowExecutionInfo, error) {
	query := fmt.Sprintf("WorkflowType IN ('%s') AND StartTime >= '%s'", strings.Join(types, "', '"), since.UTC().Format(time.RFC3339Nano))
	// A count is cheap, and a list of hundreds would slow down the runs that are waited for.
	open, err := t.temporal.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: query + " AND ExecutionStatus = 'Running'"})
	if err != nil {
		return nil, err
	}
	if open.GetCount() > 0 {
		return nil, fmt.Errorf("%d are open", open.GetCount())
	}
	var found []*workflowpb.WorkflowExecutionInfo
	for request := (&workflowservice.ListWorkflowExecutionsRequest{Query: query}); ; {
		page, err := t.temporal.ListWorkflow(ctx, request)
		if err != nil {
			return nil, err
		}
		found = append(found, page.GetExecutions()...)
		request.NextPageToken = page.GetNextPageToken()
		if len(request.NextPageToken) == 0 {
			return found, nil
		}
	}
}

// addMeanToRow adds the mean cost of one run to the row.
func (m *costMeter) addMeanToRow(ctx context.Context, of string) error {
	cost, err := m.callsIn(m.spans...)
	if err != nil {
		return err
	}
	if err := sleep(ctx, metricsLag); err != nil {
		return err
	}
	after, err := m.count(ctx)
	if err != nil {
		return err
	}
	cost.Actions = after.since(m.before).actions - m.leftOut
	for _, history := range m.histories {
		cost.HistoryEvents += float64(history.GetHistoryLength())
		cost.HistoryBytes += float64(history.GetHistorySizeBytes())
		cost.StateTransitions += float64(history.GetStateTransitionCount())
	}
	for _, sum := range []*float64{
		&cost.HistoryEvents, &cost.HistoryBytes, &cost.StateTransitions, &cost.Actions, &cost.ManagementCalls, &cost.ManagementWrites, &cost.WorkloadCalls, &cost.CloudCalls,
	} {
		*sum /= float64(m.units)
	}
	cost.Of = of
	m.Costs = append(m.Costs, cost)
	return nil
}

// callsIn counts decom's calls, from the API servers' audit logs and the cloud's call log.
func (t *trial) callsIn(spans ...span) (Cost, error) {
	within := func(moment time.Time) bool {
		return slices.ContainsFunc(spans, func(s span) bool { return s.has(moment) })
	}
	var sum Cost
	for _, call := range t.lab.Cloud.WireCalls() {
		if within(call.Time) {
			sum.CloudCalls++
		}
	}
	err := readAudit(t.lab.LogDir, spans[0].from, func(call apiCall) {
		switch {
		case !within(call.Received):
		case call.User.Name == workloadUser:
			sum.WorkloadCalls++
		default:
			sum.ManagementCalls++
			if call.writes() {
				sum.ManagementWrites++
			}
		}
	})
	return sum, err
}
