package workflows

import (
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/decom/decom/internal/teardown"
)

const (
	// SweepMembersName is the workflow type that removes one cluster's dead etcd members.
	SweepMembersName = "SweepMembers"
	// SweepClustersName is the workflow type that a Schedule runs. It looks at every opted-in Cluster, and starts
	// SweepMembers for those in which there is something to look into.
	SweepClustersName = "SweepClusters"
	// NodeGoneSignal tells SweepMembers to sweep once more before it ends.
	NodeGoneSignal = "node-gone"
)

// sweepOptions limit the attempts, unlike stepOptions, because the next sweep soon tries again.
func (w Workflows) sweepOptions(ctx workflow.Context) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue:           w.UrgentQueue,
		StartToCloseTimeout: 5 * time.Minute,
		HeartbeatTimeout:    w.heartbeatTimeout(),
		Priority:            temporal.Priority{PriorityKey: teardown.SweepPriority},
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 5, MaximumInterval: 2 * time.Second},
	})
}

// sweepMembers returns what it found of each member that has no Node.
func (w Workflows) sweepMembers(ctx workflow.Context, cluster teardown.ClusterRef) (teardown.SweepReport, error) {
	signals := workflow.GetSignalChannel(ctx, NodeGoneSignal)
	takeSignals := func() (signalled bool) {
		for signals.ReceiveAsync(nil) {
			signalled = true
		}
		return signalled
	}
	takeSignals()
	var report teardown.SweepReport
	err := workflow.ExecuteActivity(w.sweepOptions(ctx), teardown.SweepMembers, cluster).Get(ctx, &report)
	signalled := takeSignals()
	if signalled && ctx.Err() == nil {
		return report, workflow.NewContinueAsNewError(ctx, SweepMembersName, cluster)
	}
	return report, err
}

// sweepClusters does not wait for its sweeps, so that one stuck cluster delays no other. It returns how many it started.
func (w Workflows) sweepClusters(ctx workflow.Context) (int, error) {
	var clusters []teardown.ClusterRef
	if err := workflow.ExecuteActivity(w.sweepOptions(ctx), teardown.ListClusters, teardown.ClusterSelection{Unsettled: true}).Get(ctx, &clusters); err != nil {
		return 0, err
	}
	started := 0
	for _, cluster := range clusters {
		child := workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
			WorkflowID:            cluster.SweepID(),
			WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
			ParentClosePolicy:     enums.PARENT_CLOSE_POLICY_ABANDON,
		}), SweepMembersName, cluster)
		// A start fails when the cluster's sweep is open already.
		if child.GetChildWorkflowExecution().Get(ctx, nil) == nil {
			started++
		}
	}
	return started, nil
}
