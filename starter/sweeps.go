package starter

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/workflows"
)

// sweeps starts the dead-member sweep: on a Schedule, and at once when a control-plane Node disappears.
type sweeps struct {
	*starter
	// watched has the *nodeWatch of each teardown.ClusterRef whose Nodes are watched.
	watched sync.Map
	// scheduledOn is the task queue with which the Schedule was last set up, or "".
	scheduledOn string
}

// keepSchedule sets the installation's Schedule up, and does so again whenever it has vanished or its queue has changed.
func (s *sweeps) keepSchedule(ctx context.Context) {
	id := runs.ScheduleID(s.id.Queue(s.TaskQueue))
	wait.UntilWithContext(ctx, func(call context.Context) {
		call, cancel := context.WithTimeout(call, temporalTimeout)
		defer cancel()
		queue, lost := s.queue(call), false
		if queue == s.scheduledOn {
			_, err := s.Temporal.ScheduleClient().GetHandle(call, id).Describe(call)
			if lost = isNotFound(err); !lost {
				return
			}
		}
		// An uninstall deletes the Schedule.
		if s.uninstalled(call, s.Namespace) {
			s.scheduledOn = ""
			return
		}
		if lost {
			s.Logger.Warn("The sweep's Schedule is gone, and is set up again. To stop sweeps, pause it", "schedule", id)
			// Temporal may have lost its database, and the search attributes with it.
			go runs.RegisterAttributes(ctx, s.Temporal, s.TemporalNamespace, s.Logger)
		}
		s.scheduledOn = ""
		if err := s.setUpSchedule(call, id, queue); err != nil {
			s.Logger.Warn("Cannot set up the sweep's Schedule yet", "schedule", id, "error", err.Error())
			return
		}
		s.scheduledOn = queue
	}, openRunCheck)
}

func isNotFound(err error) bool { return errors.As(err, new(*serviceerror.NotFound)) }

// setUpSchedule gives Temporal the Schedule as it is configured now. It takes the place of the one that earlier
// versions named after the configured queue, and an operator's pause of either stays.
func (s *sweeps) setUpSchedule(ctx context.Context, id, queue string) error {
	schedules := s.Temporal.ScheduleClient()
	spec := client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: s.SweepInterval}}}
	action := &client.ScheduleWorkflowAction{
		ID: "sweep-clusters:" + s.id.Queue(s.TaskQueue), Workflow: workflows.SweepClustersName, TaskQueue: queue,
		// One stuck run would otherwise make the Schedule skip all later ones.
		WorkflowExecutionTimeout: 10 * time.Minute,
	}
	options := client.ScheduleOptions{ID: id, Spec: spec, Action: action, Overlap: enums.SCHEDULE_OVERLAP_POLICY_SKIP, CatchupWindow: time.Minute}
	earlierID := runs.ScheduleID(s.TaskQueue)
	earlier, err := schedules.GetHandle(ctx, earlierID).Describe(ctx)
	switch {
	case err == nil:
		options.Paused, options.Note = earlier.Schedule.State.Paused, earlier.Schedule.State.Note
	case !isNotFound(err):
		return err
	}
	if _, err = schedules.Create(ctx, options); errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
		err = schedules.GetHandle(ctx, id).Update(ctx, client.ScheduleUpdateOptions{
			DoUpdate: func(in client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
				schedule := &in.Description.Schedule
				if schedule.Spec, schedule.Action = &spec, action; options.Paused {
					schedule.State.Paused, schedule.State.Note = true, options.Note
				}
				return &client.ScheduleUpdate{Schedule: schedule}, nil
			},
		})
	}
	if err == nil && earlier != nil {
		_, err = runs.DeleteSchedule(ctx, s.Temporal, earlierID)
	}
	return err
}
