package workflows

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"

	"github.com/decom/decom/internal/teardown"
)

var aDeletion = teardown.Request{Machine: teardown.Target{Namespace: "prod", Name: "cp-1", UID: "uid", Cluster: "demo"}, Trigger: teardown.Deletion}

// fakeSteps are activities that note what they were given. Each adds its name to the inventory's NICs.
type fakeSteps struct {
	env *testsuite.TestWorkflowEnvironment
	// during, if set, runs inside each step and may change its result.
	during func(teardown.Step, *teardown.StepResult) error

	mu     sync.Mutex
	order  []teardown.Step
	inputs map[teardown.Step]teardown.StepInput
}

func newFakeSteps() *fakeSteps { return newFakeStepsOf(Workflows{}) }

func newFakeStepsOf(flows Workflows) *fakeSteps {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	f := &fakeSteps{env: suite.NewTestWorkflowEnvironment(), inputs: map[teardown.Step]teardown.StepInput{}}
	f.env.SetTestTimeout(time.Minute)
	flows.Register(f.env)
	for _, step := range append(teardown.Steps(), teardown.Assess, teardown.HandOver, teardown.Restore, teardown.AwaitWithdrawal, teardown.Finish) {
		f.env.RegisterActivityWithOptions(func(_ context.Context, in teardown.StepInput) (teardown.StepResult, error) {
			f.mu.Lock()
			f.order, f.inputs[step] = append(f.order, step), in
			f.mu.Unlock()
			result := teardown.StepResult{Outcome: teardown.Did(teardown.Decom, "did "+string(step)), Inventory: in.Inventory}
			result.Inventory.Instance.Observed.NICs = append(slices.Clone(in.Inventory.Instance.Observed.NICs), string(step))
			var err error
			if f.during != nil {
				err = f.during(step, &result)
			}
			return result, err
		}, activity.RegisterOptions{Name: string(step)})
	}
	return f
}

// started returns the steps so far. Unlike order, it may be read while activities run.
func (f *fakeSteps) started() []teardown.Step {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.order)
}

func (f *fakeSteps) report(t *testing.T) teardown.Report { return f.reportOf(t, aDeletion) }

func (f *fakeSteps) reportOf(t *testing.T, request teardown.Request) (report teardown.Report) {
	f.env.ExecuteWorkflow(DecommissionName, request)
	require.NoError(t, f.env.GetWorkflowResult(&report))
	return report
}

var beforeTheVMIsGone = []teardown.Step{"mark-deleting", "detach-lb", "reboot", "drain", "leave-etcd", "destroy-vm"}

func TestStepsRunInOrderAndFinishComesLast(t *testing.T) {
	f := newFakeSteps()
	report := f.report(t)

	require.Len(t, f.order, 9)
	assert.Equal(t, beforeTheVMIsGone, f.order[:6])
	assert.ElementsMatch(t, []teardown.Step{"delete-nics", "prune-etcd"}, f.order[6:8])
	assert.Equal(t, teardown.Finish, f.order[8])
	assert.True(t, f.inputs[teardown.Finish].Completed)
	require.Len(t, report.Steps, 8)
	for _, outcome := range report.Steps {
		assert.Equal(t, "did "+string(outcome.Step), outcome.Summary)
		assert.Equal(t, aDeletion, f.inputs[outcome.Step].Request)
		assert.False(t, outcome.Started.IsZero() || outcome.Finished.Before(outcome.Started))
	}
}

func TestTheLastTwoStepsRunSideBySide(t *testing.T) {
	f := newFakeSteps()
	meeting := make(chan struct{})
	f.during = func(step teardown.Step, _ *teardown.StepResult) error {
		if step != teardown.DeleteNICs && step != teardown.PruneEtcd {
			return nil
		}
		select {
		case meeting <- struct{}{}:
		case <-meeting:
		case <-time.After(30 * time.Second):
			return temporal.NewNonRetryableApplicationError(string(step)+" ran alone", "Alone", nil)
		}
		return nil
	}
	assert.Empty(t, f.report(t).Stopped)
}

func TestEachStepIsGivenWhatEarlierOnesLearnt(t *testing.T) {
	f := newFakeSteps()
	f.during = func(step teardown.Step, result *teardown.StepResult) error {
		if step == teardown.DestroyVM {
			result.VM = teardown.PowerGone
		}
		return nil
	}
	f.report(t)

	assert.Equal(t, []string{"mark-deleting", "detach-lb", "reboot", "drain", "leave-etcd"}, f.inputs[teardown.DestroyVM].Inventory.Instance.Observed.NICs)
	assert.Empty(t, f.inputs[teardown.DestroyVM].VM)
	for _, step := range []teardown.Step{teardown.DeleteNICs, teardown.PruneEtcd, teardown.Finish} {
		assert.Equal(t, teardown.PowerGone, f.inputs[step].VM, step)
		assert.Contains(t, f.inputs[step].Inventory.Instance.Observed.NICs, "destroy-vm", step)
	}
}

func TestAStopSkipsTheRestButNotFinish(t *testing.T) {
	for i, last := range beforeTheVMIsGone {
		t.Run(string(last), func(t *testing.T) {
			f := newFakeSteps()
			f.during = func(step teardown.Step, result *teardown.StepResult) error {
				if step == last {
					result.Outcome, result.Stop = teardown.Skip("released"), true
				}
				return nil
			}
			report := f.report(t)

			assert.Equal(t, append(slices.Clone(beforeTheVMIsGone[:i+1]), teardown.Finish), f.order)
			assert.False(t, f.inputs[teardown.Finish].Completed)
			assert.Equal(t, "released", report.Stopped)
			for _, outcome := range report.Steps[i:] {
				assert.Equal(t, teardown.Skipped, outcome.State)
			}
		})
	}
}

func TestALeftoverStillServesTheTrigger(t *testing.T) {
	f := newFakeSteps()
	f.during = func(step teardown.Step, result *teardown.StepResult) error {
		if step == teardown.DestroyVM {
			result.Outcome = teardown.Leave("not expunged", "vm-1")
		}
		return nil
	}
	report := f.report(t)

	assert.Equal(t, []string{"vm-1"}, report.Outcome(teardown.DestroyVM).Leftovers)
	assert.Len(t, f.order, 9)
	assert.True(t, f.inputs[teardown.Finish].Completed)
}

func TestAFailedStepIsRepeatedAndNoEarlierOne(t *testing.T) {
	f := newFakeSteps()
	failures := 2
	f.during = func(step teardown.Step, _ *teardown.StepResult) error {
		if step == teardown.Drain && failures > 0 {
			failures--
			return errors.New("the worker died")
		}
		return nil
	}
	assert.Empty(t, f.report(t).Stopped)
	assert.Equal(t, []teardown.Step{"mark-deleting", "detach-lb", "reboot", "drain", "drain", "drain", "leave-etcd"}, f.order[:7])
}

func TestACancelledRunDestroysNothingAndStillFinishes(t *testing.T) {
	f := newFakeSteps()
	f.during = func(step teardown.Step, _ *teardown.StepResult) error {
		if step == teardown.Drain {
			return activity.ErrResultPending
		}
		return nil
	}
	f.env.RegisterDelayedCallback(f.env.CancelWorkflow, time.Second)
	f.env.ExecuteWorkflow(DecommissionName, aDeletion)

	assert.True(t, temporal.IsCanceledError(f.env.GetWorkflowError()), f.env.GetWorkflowError())
	assert.Equal(t, []teardown.Step{"mark-deleting", "detach-lb", "reboot", "drain", "finish"}, f.order)
	assert.False(t, f.inputs[teardown.Finish].Completed)
	assert.Contains(t, f.inputs[teardown.Finish].Inventory.Instance.Observed.NICs, "reboot")
}
