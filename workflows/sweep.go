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
	// SweepClustersName is the workflow type that a Schedule runs. It starts SweepMembers for every opted-in Cluster.
	SweepClustersName = "SweepClusters"
	// NodeGoneSignal tells SweepMembers to sweep once more before it ends.
	NodeGoneSignal = "node-gone"
)

// sweepOptions limit the attempts, unlike stepOptions, because the next sweep soon tries again.
func sweepOptions(ctx workflow.Context, heartbeat time.Duration) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: 5 * time.Minute,
		HeartbeatTimeout:    heartbeat,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 5, MaximumInterval: 2 * time.Second},
	})
}

// sweepMembers returns what it found of each member that has no Node.
func sweepMembers(ctx workflow.Context, cluster teardown.ClusterRef) (teardown.SweepReport, error) {
	signals := workflow.GetSignalChannel(ctx, NodeGoneSignal)
	takeSignals := func() (signalled bool) {
		for signals.ReceiveAsync(nil) {
			signalled = true
		}
		return signalled
	}
	takeSignals()
	var report teardown.SweepReport
	err := workflow.ExecuteActivity(sweepOptions(ctx, heartbeatTimeout), teardown.SweepMembers, cluster).Get(ctx, &report)
	signalled := takeSignals()
	if signalled && ctx.Err() == nil {
		return report, workflow.NewContinueAsNewError(ctx, SweepMembersName, cluster)
	}
	return report, err
}

// sweepClusters does not wait for its sweeps, so that one stuck cluster delays no other. It returns how many it started.
func sweepClusters(ctx workflow.Context) (int, error) {
	var clusters []teardown.ClusterRef
	if err := workflow.ExecuteActivity(sweepOptions(ctx, 0), teardown.ListClusters).Get(ctx, &clusters); err != nil {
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
