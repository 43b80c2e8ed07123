package activities

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/throttle"
)

// throttleCase is the first step of a held worker machine's deletion.
type throttleCase struct {
	machines.API
	machine teardown.Machine
	step    teardown.Step
	input   teardown.StepInput
}

func (c *throttleCase) Find(context.Context, string, string) (teardown.Machine, error) {
	return c.machine, nil
}

func TestOnlyTheFirstStepOfAHeldWorkerMachineIsPutOff(t *testing.T) {
	for name, change := range map[string]func(*throttleCase){
		"":                  func(*throttleCase) {},
		"a control plane":   func(c *throttleCase) { c.machine.ControlPlane = true },
		"one with no hold":  func(c *throttleCase) { c.machine.Holds.Drain = false },
		"one that is begun": func(c *throttleCase) { c.machine.Record.Open = teardown.Deletion },
		"one that is gone":  func(c *throttleCase) { c.machine = teardown.Machine{Gone: true} },
		"another cluster's": func(c *throttleCase) { c.input.Machine.Cluster = "other" },
		"a remediation":     func(c *throttleCase) { c.input.Trigger = teardown.Remediation },
		"a later step":      func(c *throttleCase) { c.step = teardown.Drain },
		"an intervention":   func(c *throttleCase) { c.input.Intervention = &teardown.Intervention{} },
	} {
		target := teardown.Target{Cluster: "prod", UID: "uid"}
		c := &throttleCase{
			machine: teardown.Machine{Target: target, DeletedAt: time.Now(), Holds: teardown.Holds{Drain: true}},
			step:    teardown.MarkDeleting,
			input:   teardown.StepInput{Request: teardown.Request{Machine: target, Trigger: teardown.Deletion}},
		}
		a := &Activities{Machines: c}
		for n := range throttle.MostRuns {
			a.runLimit.Progress(clusterKey(target), strconv.Itoa(n))
		}
		change(c)

		err := a.limitRuns(t.Context(), c.step, c.input)
		if name != "" {
			assert.NoError(t, err, name)
			continue
		}
		var queued *temporal.ApplicationError
		require.ErrorAs(t, err, &queued)
		assert.Equal(t, teardown.Queued, queued.Type())
		assert.False(t, queued.NonRetryable())
		assert.Positive(t, queued.NextRetryDelay())
	}
}
