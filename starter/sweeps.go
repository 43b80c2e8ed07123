package starter

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/workflows"
)

// sweeps starts the dead-member sweep: on a Schedule, and at once when a control-plane Node disappears.
type sweeps struct {
	Options
	machines machines.API
	clusters machines.Clusters
	// watched has the *nodeWatch of each teardown.ClusterRef whose Nodes are watched.
	watched sync.Map
}

// keepSchedule sets the Schedule up, and does so again whenever it has vanished. A missing Schedule suggests that
// Temporal has lost its database, so the search attributes are registered again too.
func (s *sweeps) keepSchedule(ctx context.Context) {
	id := "decom-sweep:" + s.TaskQueue
	s.setUpSchedule(ctx, id)
	for s.awaitLoss(ctx, id) == nil {
		s.Logger.Warn("The sweep's Schedule is gone, and is set up again. To stop sweeps, pause it", "schedule", id)
		go runs.RegisterAttributes(ctx, s.Temporal, cmp.Or(s.TemporalNamespace, client.DefaultNamespace), s.Logger)
		s.setUpSchedule(ctx, id)
	}
}

// awaitLoss returns nil when Temporal says that it has no such Schedule, and an error when ctx ends.
func (s *sweeps) awaitLoss(ctx context.Context, id string) error {
	return wait.PollUntilContextCancel(ctx, openRunCheck, false, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
		defer cancel()
		_, err := s.Temporal.ScheduleClient().GetHandle(ctx, id).Describe(ctx)
		_, lost := errors.AsType[*serviceerror.NotFound](err)
		return lost, nil
	})
}

// setUpSchedule returns once Temporal has the Schedule as it is configured now.
func (s *sweeps) setUpSchedule(ctx context.Context, id string) {
	spec := client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: s.SweepInterval}}}
	action := &client.ScheduleWorkflowAction{
		ID: "sweep-clusters:" + s.TaskQueue, Workflow: workflows.SweepClustersName, TaskQueue: s.TaskQueue,
		// One stuck run would otherwise make the Schedule skip all later ones.
		WorkflowExecutionTimeout: 10 * time.Minute,
	}
	_ = wait.PollUntilContextCancel(ctx, openRunCheck, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
		defer cancel()
		_, err := s.Temporal.ScheduleClient().Create(ctx, client.ScheduleOptions{
			ID: id, Spec: spec, Action: action, Overlap: enums.SCHEDULE_OVERLAP_POLICY_SKIP, CatchupWindow: time.Minute,
		})
		if errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
			// The update leaves the Schedule paused if an operator has paused it.
			err = s.Temporal.ScheduleClient().GetHandle(ctx, id).Update(ctx, client.ScheduleUpdateOptions{
				DoUpdate: func(in client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
					in.Description.Schedule.Spec, in.Description.Schedule.Action = &spec, action
					return &client.ScheduleUpdate{Schedule: &in.Description.Schedule}, nil
				},
			})
		}
		if err != nil {
			s.Logger.Warn("Cannot set up the sweep's Schedule yet", "schedule", id, "error", err.Error())
		}
		return err == nil, nil
	})
}
