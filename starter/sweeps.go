package starter

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
	"github.com/decom/decom/workflows"
)

// watchLife is short because a watch can end at the very machine that is dying, and then falls silent
// without failing.
const watchLife = 15 * time.Second

// sweeps starts the dead-member sweep: on a Schedule, and at once when a control-plane Node disappears.
type sweeps struct {
	Options
	machines machines.API
	clusters machines.Clusters
	// watched has a key for each teardown.ClusterRef whose Nodes are followed.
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

// watch follows the control-plane Nodes of a Machine's cluster, unless that is done already.
func (s *sweeps) watch(ctx context.Context, m teardown.Machine) {
	if !m.ControlPlane || m.Mode != teardown.ModeEnforce || m.NodeName == "" {
		return
	}
	cluster := teardown.ClusterRef{Namespace: m.Target.Namespace, Name: m.Target.Cluster, UID: m.Cluster.UID, API: m.Target.API}
	if _, already := s.watched.LoadOrStore(cluster, true); already {
		return
	}
	go func() {
		defer s.watched.Delete(cluster)
		w := &nodeWatch{sweeps: s, cluster: cluster}
		_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) { return w.follow(ctx), nil })
	}()
}

type nodeWatch struct {
	*sweeps
	cluster teardown.ClusterRef
	// nodes are the UIDs last seen. owed is set from the loss of one until a sweep has been told.
	nodes []string
	owed  bool
}

// follow watches for one watchLife, and reports whether the cluster needs watching no more.
func (w *nodeWatch) follow(ctx context.Context) (done bool) {
	life, cancel := context.WithTimeout(ctx, watchLife)
	defer cancel()
	controlPlane, err := w.clusters.ReadControlPlane(life, w.cluster)
	if err == nil && (controlPlane.Cluster.Gone || controlPlane.Mode != teardown.ModeEnforce) {
		return true
	}
	if err != nil || controlPlane.NoSweep() != "" {
		<-life.Done()
		return false
	}
	if err := w.followNodes(ctx, life); err != nil && life.Err() == nil {
		// The Schedule's next sweep reports a lasting fault.
		w.Logger.Debug("Cannot watch the control-plane Nodes", "cluster", w.cluster.String())
		select {
		case <-life.Done():
		case <-time.After(soon):
		}
	}
	return false
}

func (w *nodeWatch) followNodes(ctx, life context.Context) error {
	config, err := w.machines.Workload(life, w.cluster.Target())
	if err != nil {
		return err
	}
	cluster, err := workload.Connect(config)
	if err != nil {
		return err
	}
	defer cluster.Close()
	return cluster.FollowControlPlanes(life, func(now []string) {
		w.owed = w.owed || slices.ContainsFunc(w.nodes, func(uid string) bool { return !slices.Contains(now, uid) })
		if w.nodes = now; w.owed {
			w.owed = !w.startSweep(ctx)
		}
	})
}

func (w *nodeWatch) startSweep(ctx context.Context) (started bool) {
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	_, err := w.Temporal.SignalWithStartWorkflow(ctx, w.cluster.SweepID(), workflows.NodeGoneSignal, nil,
		client.StartWorkflowOptions{TaskQueue: w.TaskQueue}, workflows.SweepMembersName, w.cluster)
	if err != nil {
		w.Logger.Warn("A control-plane Node is gone, but Temporal cannot start a sweep yet", "cluster", w.cluster.String(), "error", err.Error())
	}
	return err == nil
}
