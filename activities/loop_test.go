package activities

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/decom/decom/internal/installation"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// lateMachine is a deleting Machine whose first readings fail.
type lateMachine struct {
	machines.API
	failures int
}

func (l *lateMachine) Read(_ context.Context, target teardown.Target) (teardown.Machine, error) {
	if l.failures > 0 {
		l.failures--
		return teardown.Machine{}, teardown.Wait("the management cluster")
	}
	return teardown.Machine{Target: target, Mode: teardown.ModeEnforce, DeletedAt: time.Now(), Holds: teardown.Holds{Drain: true, Terminate: true}}, nil
}

func (*lateMachine) Edit(context.Context, *teardown.Machine, machines.Edit) error { return nil }

var request = teardown.Request{Machine: teardown.Target{Namespace: "prod", Name: "m", UID: "uid", Cluster: "demo"}, Trigger: teardown.Deletion}

// execute runs one activity, as a workflow with this ID would.
func execute(a *Activities, workflowID string, name teardown.Step, in teardown.StepInput) (result teardown.StepResult, _ error) {
	a.Logger = slog.New(slog.DiscardHandler)
	env := new(testsuite.WorkflowTestSuite).NewTestWorkflowEnvironment()
	a.Register(env)
	env.SetStartWorkflowOptions(client.StartWorkflowOptions{ID: workflowID})
	env.ExecuteWorkflow(func(ctx workflow.Context) (result teardown.StepResult, err error) {
		ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: time.Minute, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1}})
		err = workflow.ExecuteActivity(ctx, string(name), in).Get(ctx, &result)
		return result, err
	})
	err := env.GetWorkflowResult(&result)
	return result, err
}

func TestAnActivityRepeatsPassesFromItsLastHeartbeat(t *testing.T) {
	api := &lateMachine{failures: 2}
	a := &Activities{Machines: api, Logger: slog.New(slog.DiscardHandler)}
	env := new(testsuite.WorkflowTestSuite).NewTestActivityEnvironment()
	env.RegisterActivityWithOptions(func(ctx context.Context, in teardown.StepInput) (teardown.StepResult, error) {
		return a.runStep(ctx, teardown.Reboot, in)
	}, activity.RegisterOptions{Name: "admitted"})
	env.SetHeartbeatDetails(teardown.Progress{WasBlockedBy: []string{"from the heartbeat"}})

	value, err := env.ExecuteActivity("admitted", teardown.StepInput{Request: request, Progress: teardown.Progress{WasBlockedBy: []string{"from the input"}}})
	require.NoError(t, err)
	var result teardown.StepResult
	require.NoError(t, value.Get(&result))
	assert.Zero(t, api.failures)
	assert.Equal(t, teardown.Outcome{
		Step: teardown.Reboot, State: teardown.Skipped, Summary: "the Machine is already deleting", WasBlockedBy: []string{"from the heartbeat"},
	}, result.Outcome)
}

// These Activities have no machine API, so any request to one would panic.
func TestARunThatWasStartedByHandIsRefusedBeforeAnythingIsRead(t *testing.T) {
	unknown := request
	unknown.Trigger = "delete"
	for workflowID, request := range map[string]teardown.Request{"by-hand": request, request.Machine.WorkflowID(): unknown, "empty": {}} {
		for _, name := range []teardown.Step{teardown.MarkDeleting, teardown.Finish} {
			result, err := execute(&Activities{}, workflowID, name, teardown.StepInput{Request: request})
			require.NoError(t, err)
			assert.True(t, result.Stop)
			assert.Contains(t, result.Outcome.Summary, "refused: ")
		}
	}
}

func TestAWorkerHandsBackTheActivityOfAnotherInstallation(t *testing.T) {
	management := fake.NewClientBuilder().WithObjects(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "kube-system", UID: "here"}}).Build()
	for _, other := range []teardown.Installation{{Cluster: "there", Namespace: "system"}, {Cluster: "here", Namespace: "other"}} {
		foreign := request
		foreign.Installation = other
		_, err := execute(&Activities{Installation: installation.New(management, "system")}, request.Machine.WorkflowID(), teardown.MarkDeleting, teardown.StepInput{Request: foreign})
		var failure *temporal.ApplicationError
		require.ErrorAs(t, err, &failure)
		assert.Equal(t, teardown.OtherInstallation, failure.Type())
		assert.False(t, failure.NonRetryable())
	}
}
