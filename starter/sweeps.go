package starter

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/workflows"
)

// sweeps starts the dead-member sweep: on a Schedule, and at once when a control-plane Node disappears.
type sweeps struct {
	Options
	machines machines.API
	clusters machines.Clusters
	// watched has the *nodeWatch of each teardown.ClusterRef whose Nodes are followed.
	watched sync.Map
}

// keepSchedule returns once Temporal has the Schedule as it is configured now.
func (s *sweeps) keepSchedule(ctx context.Context) {
	id := "decom-sweep:" + s.TaskQueue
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
			// An operator's pause stays.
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
