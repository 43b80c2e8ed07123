package activities

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"

	"github.com/decom/decom/internal/crowd"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

type findsOne struct {
	machines.API
	machine *teardown.Machine
}

func (f findsOne) Find(context.Context, string, string) (teardown.Machine, error) {
	return *f.machine, nil
}

func TestOnlyAHeldWorkersFirstStepWaitsForACrowd(t *testing.T) {
	for name, change := range map[string]func(*execution, *teardown.Machine){
		"":                  func(*execution, *teardown.Machine) {},
		"a control plane":   func(_ *execution, m *teardown.Machine) { m.ControlPlane = true },
		"one with no hold":  func(_ *execution, m *teardown.Machine) { m.Holds.Drain = false },
		"one that is begun": func(_ *execution, m *teardown.Machine) { m.Record.Open = teardown.Deletion },
		"one that is gone":  func(_ *execution, m *teardown.Machine) { *m = teardown.Machine{Gone: true} },
		"another cluster's": func(e *execution, _ *teardown.Machine) { e.input.Machine.Cluster = "other" },
		"a remediation":     func(e *execution, _ *teardown.Machine) { e.input.Trigger = teardown.Remediation },
		"a later step":      func(e *execution, _ *teardown.Machine) { e.step = teardown.Drain },
		"an intervention":   func(e *execution, _ *teardown.Machine) { e.input.Intervention = &teardown.Intervention{} },
	} {
		m := teardown.Machine{Target: teardown.Target{Cluster: "prod", UID: "uid"}, DeletedAt: time.Now(), Holds: teardown.Holds{Drain: true}}
		e := &execution{Activities: &Activities{Machines: findsOne{machine: &m}}, step: teardown.MarkDeleting}
		e.input.Request = teardown.Request{Machine: m.Target, Trigger: teardown.Deletion}
		for n := range crowd.Busy {
			e.intake.Progress(e.cluster(), strconv.Itoa(n))
		}
		change(e, &m)

		err := e.joinCrowd(t.Context())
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
