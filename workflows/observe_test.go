package workflows

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"

	"github.com/decom/decom/internal/teardown"
)

// observeWith runs the workflow beside every real step, none of which it may call.
func observeWith(t *testing.T, look func(context.Context, teardown.Observation) (teardown.Plan, error)) (plan teardown.Plan) {
	steps := newFakeSteps()
	steps.env.RegisterActivityWithOptions(look, activity.RegisterOptions{Name: teardown.Look})
	var memo teardown.Report
	steps.env.OnUpsertMemo(mock.Anything).Run(func(arguments mock.Arguments) {
		memo = arguments.Get(0).(map[string]any)[teardown.ReportMemo].(teardown.Report)
	}).Return(nil)
	steps.env.ExecuteWorkflow(ObserveName, teardown.Observation{Request: aDeletion})
	require.NoError(t, steps.env.GetWorkflowResult(&plan))
	assert.Empty(t, steps.order)
	assert.True(t, plan.Observed)
	assert.Equal(t, plan.Report, memo)
	return plan
}

func TestAnObservedRunEndsAlthoughAStepWouldBeBlocked(t *testing.T) {
	plan := observeWith(t, func(_ context.Context, in teardown.Observation) (teardown.Plan, error) {
		plan := teardown.NewPlan(in.Request)
		plan.BlockAtStart(teardown.Block(teardown.ReasonQuorum, "too few voters", "add one"))
		return plan, nil
	})
	assert.Equal(t, teardown.ReasonQuorum, plan.FirstBlocked().Blocker.Reason)
}

func TestAnObservedRunThatCannotLookSaysWhyAndEnds(t *testing.T) {
	plan := observeWith(t, func(context.Context, teardown.Observation) (teardown.Plan, error) {
		return teardown.Plan{}, errors.New("the management cluster is away")
	})
	assert.Equal(t, "decom could not look: the management cluster is away", plan.Stopped)
}
