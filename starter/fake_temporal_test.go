package starter

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/taskqueue/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
)

// fakeTemporal keeps runs and Schedules by Temporal's rules for IDs. A call of any method that it does not define panics.
type fakeTemporal struct {
	client.Client

	mu sync.Mutex
	// err fails every call, and startErr only those that start a run.
	err, startErr error
	started       []startedRun
	signals       []string
	// open has an entry for each workflow ID that has had a run.
	open      map[string]bool
	schedules map[string]client.Schedule
	// polled are the task queues that have a worker.
	polled []string
	// describes and attributeChecks count the questions about runs and about search attributes.
	describes, attributeChecks int
}

type startedRun struct {
	client.WorkflowRun
	options  client.StartWorkflowOptions
	workflow any
	input    any
}

func (r startedRun) GetID() string  { return r.options.ID }
func (startedRun) GetRunID() string { return "run" }

func newFakeTemporal() *fakeTemporal {
	return &fakeTemporal{open: map[string]bool{}, schedules: map[string]client.Schedule{}}
}

// locked lets a test read or change the fake while the starter's goroutines use it.
func (f *fakeTemporal) locked(access func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	access()
}

func (f *fakeTemporal) setErr(err error) { f.locked(func() { f.err = err }) }

func (f *fakeTemporal) DescribeWorkflow(_ context.Context, id, _ string) (*client.WorkflowExecutionDescription, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.describes++
	open, known := f.open[id]
	description := &client.WorkflowExecutionDescription{}
	switch {
	case f.err != nil:
		return nil, f.err
	case !known:
		return nil, serviceerror.NewNotFound("no such workflow")
	case open:
		description.Status = enums.WORKFLOW_EXECUTION_STATUS_RUNNING
	default:
		description.Status = enums.WORKFLOW_EXECUTION_STATUS_TERMINATED
	}
	return description, nil
}

// ListWorkflow answers any query with the open runs.
func (f *fakeTemporal) ListWorkflow(context.Context, *workflowservice.ListWorkflowExecutionsRequest) (*workflowservice.ListWorkflowExecutionsResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	page := &workflowservice.ListWorkflowExecutionsResponse{}
	for id, open := range f.open {
		if open {
			page.Executions = append(page.Executions, &workflowpb.WorkflowExecutionInfo{Execution: &common.WorkflowExecution{WorkflowId: id}})
		}
	}
	return page, f.err
}

func (f *fakeTemporal) ExecuteWorkflow(_ context.Context, options client.StartWorkflowOptions, workflow any, input ...any) (client.WorkflowRun, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	run := startedRun{options: options, workflow: workflow, input: input[0]}
	open, known := f.open[options.ID]
	refused := open || known && options.WorkflowIDReusePolicy == enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE
	switch {
	case f.err != nil:
		return nil, f.err
	case f.startErr != nil:
		return nil, f.startErr
	case refused && options.WorkflowExecutionErrorWhenAlreadyStarted:
		return nil, serviceerror.NewWorkflowExecutionAlreadyStarted("already started", "", "run")
	case !refused:
		f.open[options.ID] = true
		f.started = append(f.started, run)
	}
	return run, nil
}

func (f *fakeTemporal) SignalWithStartWorkflow(_ context.Context, id, signal string, _ any, options client.StartWorkflowOptions, workflow any, _ ...any) (client.WorkflowRun, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err != nil {
		return nil, f.err
	}
	f.signals = append(f.signals, fmt.Sprintf("%s to %s %s on %s", signal, workflow, id, options.TaskQueue))
	return startedRun{options: options}, nil
}

func (f *fakeTemporal) DescribeTaskQueue(_ context.Context, queue string, _ enums.TaskQueueType) (*workflowservice.DescribeTaskQueueResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err != nil || !slices.Contains(f.polled, queue) {
		return nil, f.err
	}
	return &workflowservice.DescribeTaskQueueResponse{Pollers: []*taskqueue.PollerInfo{{Identity: "a worker"}}}, nil
}

// CountWorkflow accepts any query, as a namespace that has all search attributes does.
func (f *fakeTemporal) CountWorkflow(context.Context, *workflowservice.CountWorkflowExecutionsRequest) (*workflowservice.CountWorkflowExecutionsResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.attributeChecks++
	return &workflowservice.CountWorkflowExecutionsResponse{}, f.err
}

func (f *fakeTemporal) ScheduleClient() client.ScheduleClient { return fakeSchedules{server: f} }

type fakeSchedules struct {
	client.ScheduleClient
	server *fakeTemporal
}

func (s fakeSchedules) Create(ctx context.Context, options client.ScheduleOptions) (client.ScheduleHandle, error) {
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	if s.server.err != nil {
		return nil, s.server.err
	}
	if _, exists := s.server.schedules[options.ID]; exists {
		return nil, temporal.ErrScheduleAlreadyRunning
	}
	s.server.schedules[options.ID] = client.Schedule{
		Action: options.Action, Spec: &options.Spec, Policy: &client.SchedulePolicies{Overlap: options.Overlap}, State: &client.ScheduleState{Paused: options.Paused},
	}
	return s.GetHandle(ctx, options.ID), nil
}

func (s fakeSchedules) GetHandle(_ context.Context, id string) client.ScheduleHandle {
	return fakeSchedule{server: s.server, id: id}
}

type fakeSchedule struct {
	client.ScheduleHandle
	server *fakeTemporal
	id     string
}

func (s fakeSchedule) Describe(context.Context) (*client.ScheduleDescription, error) {
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	if s.server.err != nil {
		return nil, s.server.err
	}
	schedule, exists := s.server.schedules[s.id]
	if !exists {
		return nil, serviceerror.NewNotFound("no such schedule")
	}
	return &client.ScheduleDescription{Schedule: schedule}, nil
}

func (s fakeSchedule) Update(ctx context.Context, options client.ScheduleUpdateOptions) error {
	description, err := s.Describe(ctx)
	if err != nil {
		return err
	}
	update, err := options.DoUpdate(client.ScheduleUpdateInput{Description: *description})
	if err != nil {
		return err
	}
	s.server.locked(func() { s.server.schedules[s.id] = *update.Schedule })
	return nil
}

func (s fakeSchedule) Delete(context.Context) error {
	s.server.locked(func() { delete(s.server.schedules, s.id) })
	return nil
}
