package workflows

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

	"github.com/decom/decom/internal/teardown"
)

var aCluster = teardown.ClusterRef{Namespace: "prod", Name: "demo", UID: "uid"}

// sweepWith runs SweepMembers, started by a signal as the starter does it.
func sweepWith(sweep func(*testsuite.TestWorkflowEnvironment, teardown.ClusterRef) (teardown.SweepReport, error)) *testsuite.TestWorkflowEnvironment {
	env := newFakeSteps().env
	env.RegisterActivityWithOptions(func(_ context.Context, cluster teardown.ClusterRef) (teardown.SweepReport, error) {
		return sweep(env, cluster)
	}, activity.RegisterOptions{Name: teardown.SweepMembers})
	env.RegisterDelayedCallback(func() { env.SignalWorkflowSkippingWorkflowTask(NodeGoneSignal, nil) }, 0)
	env.ExecuteWorkflow(SweepMembersName, aCluster)
	return env
}

func TestASweepLooksOnceForTheSignalThatStartedIt(t *testing.T) {
	want := teardown.SweepReport{Findings: []teardown.Finding{{Member: "1f", Verdict: teardown.Removed}}}
	env := sweepWith(func(_ *testsuite.TestWorkflowEnvironment, cluster teardown.ClusterRef) (teardown.SweepReport, error) {
		assert.Equal(t, aCluster, cluster)
		return want, nil
	})
	var report teardown.SweepReport
	require.NoError(t, env.GetWorkflowResult(&report))
	assert.Equal(t, want, report)
}

func TestANodeThatGoesDuringASweepBringsAnother(t *testing.T) {
	for name, fault := range map[string]error{"that succeeds": nil, "that fails": errors.New("the worker died")} {
		env := sweepWith(func(env *testsuite.TestWorkflowEnvironment, _ teardown.ClusterRef) (teardown.SweepReport, error) {
			env.SignalWorkflow(NodeGoneSignal, nil)
			return teardown.SweepReport{}, fault
		})
		var next *workflow.ContinueAsNewError
		require.ErrorAs(t, env.GetWorkflowError(), &next, name)
		assert.Equal(t, SweepMembersName, next.WorkflowType.Name)
	}
}

func TestASweepThatKeepsFailingGivesWayToTheNext(t *testing.T) {
	var attempts atomic.Int32
	env := sweepWith(func(*testsuite.TestWorkflowEnvironment, teardown.ClusterRef) (teardown.SweepReport, error) {
		attempts.Add(1)
		return teardown.SweepReport{}, errors.New("the worker died")
	})
	assert.ErrorContains(t, env.GetWorkflowError(), "the worker died")
	assert.EqualValues(t, 5, attempts.Load())
}

func TestEachClusterGetsOneSweepAndNoneIsWaitedFor(t *testing.T) {
	env := newFakeSteps().env
	other := teardown.ClusterRef{Namespace: "prod", Name: "other", UID: "uid-2"}
	env.RegisterActivityWithOptions(func(context.Context) ([]teardown.ClusterRef, error) {
		// The second entry finds its cluster's sweep open.
		return []teardown.ClusterRef{aCluster, aCluster, other}, nil
	}, activity.RegisterOptions{Name: teardown.ListClusters})
	// No sweep ends before the workflow does.
	env.SetDetachedChildWait(false)
	env.RegisterActivityWithOptions(func(context.Context, teardown.ClusterRef) (teardown.SweepReport, error) {
		return teardown.SweepReport{}, activity.ErrResultPending
	}, activity.RegisterOptions{Name: teardown.SweepMembers})
	var children []string
	env.SetOnChildWorkflowStartedListener(func(info *workflow.Info, _ workflow.Context, _ converter.EncodedValues) {
		children = append(children, info.WorkflowExecution.ID)
	})
	env.ExecuteWorkflow(SweepClustersName)

	var started int
	require.NoError(t, env.GetWorkflowResult(&started))
	assert.Equal(t, 2, started)
	assert.Equal(t, []string{aCluster.SweepID(), other.SweepID()}, children)
}
