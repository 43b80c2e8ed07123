package workflows

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/teardown"
)

var (
	aRemediation     = teardown.Request{Machine: aDeletion.Machine, Trigger: teardown.Remediation}
	remediationSteps = []teardown.Step{"assess", "detach-lb", "reboot", "hand-over", "restore", "await-withdrawal"}
)

func stepsOf(report teardown.Report) (steps []teardown.Step) {
	for _, outcome := range report.Steps {
		steps = append(steps, outcome.Step)
	}
	return steps
}

func TestARemediationThatKeepsItsMachineRunsNoStepOfARemoval(t *testing.T) {
	f := newFakeSteps()
	report := f.reportOf(t, aRemediation)

	assert.Equal(t, append(slices.Clone(remediationSteps), teardown.Finish), f.order)
	assert.Equal(t, remediationSteps, stepsOf(report))
	for step, input := range f.inputs {
		assert.Equal(t, aRemediation, input.Request, step)
	}
	assert.True(t, f.inputs[teardown.Finish].Completed)
}

func TestADeletionTakesOverAtAnyStepOfARemediation(t *testing.T) {
	for i, last := range remediationSteps {
		t.Run(string(last), func(t *testing.T) {
			f := newFakeSteps()
			f.during = func(_ teardown.Step, result *teardown.StepResult) error {
				if len(f.started()) == i+1 {
					result.Outcome, result.Takeover = teardown.Skip("taken over"), true
				}
				return nil
			}
			report := f.reportOf(t, aRemediation)

			remediated := remediationSteps[:i+1]
			require.Len(t, f.order, len(remediated)+9)
			assert.Equal(t, slices.Concat(remediated, beforeTheVMIsGone), f.order[:len(remediated)+6])
			assert.Equal(t, slices.Concat(remediated, teardown.Steps()), stepsOf(report))
			assert.Equal(t, "taken over", report.Steps[i].Summary, "a step that runs twice keeps both outcomes")
			for _, outcome := range report.Steps[i+1:] {
				assert.Equal(t, teardown.Done, outcome.State, outcome.Step)
				assert.Equal(t, aDeletion, f.inputs[outcome.Step].Request, outcome.Step)
			}
			assert.Equal(t, aDeletion, f.inputs[teardown.Finish].Request)
			assert.True(t, f.inputs[teardown.Finish].Completed)
		})
	}
}

func TestAStoppedRemediationNeverBecomesARemoval(t *testing.T) {
	for i, last := range remediationSteps {
		t.Run(string(last), func(t *testing.T) {
			f := newFakeSteps()
			f.during = func(step teardown.Step, result *teardown.StepResult) error {
				if step == last {
					result.Outcome, result.Stop = teardown.Skip("released"), true
				}
				return nil
			}
			report := f.reportOf(t, aRemediation)

			assert.Equal(t, append(slices.Clone(remediationSteps[:i+1]), teardown.Finish), f.order)
			assert.Equal(t, "released", report.Stopped)
			assert.False(t, f.inputs[teardown.Finish].Completed)
		})
	}
}
