package starter

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/decom/decom/internal/teardown"
)

func TestARunIsCheckedAgainAtOnceWhenItsInputsChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c checks
		m := teardown.Machine{Target: teardown.Target{UID: "a"}}
		m.Record.Open, m.Health.Request = teardown.Remediation, "first"
		c.note(m, teardown.Remediation, openRunCheck)
		time.Sleep(time.Second)
		assert.Equal(t, openRunCheck-time.Second, c.untilDue(m, teardown.Remediation))
		assert.Zero(t, c.untilDue(m, teardown.Deletion))
		for _, change := range []func(*teardown.Machine){
			func(m *teardown.Machine) { m.Target.UID = "b" },
			func(m *teardown.Machine) { m.Record.Open = "" },
			func(m *teardown.Machine) { m.Health.Request = "second" },
		} {
			changed := m
			change(&changed)
			assert.Zero(t, c.untilDue(changed, teardown.Remediation))
		}
		time.Sleep(2 * openRunCheck)
		assert.Zero(t, c.untilDue(m, teardown.Remediation))
		c.prune()
		assert.Empty(t, c.next)
	})
}

func TestARunThatHasYetToBeginIsLookedAtLessOften(t *testing.T) {
	var c checks
	for _, want := range []time.Duration{soon, 2 * soon, 4 * soon, openRunCheck, openRunCheck} {
		assert.Equal(t, want, c.note(teardown.Machine{}, teardown.Deletion, soon))
	}
}

func TestHundredsOfWorkerMachinesShareTheChecks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c checks
		for n := range 400 {
			c.note(teardown.Machine{Target: teardown.Target{UID: strconv.Itoa(n)}}, teardown.Deletion, soon)
		}
		worker, controlPlane := teardown.Machine{}, teardown.Machine{Target: teardown.Target{UID: "a"}, ControlPlane: true}
		assert.Equal(t, openRunCheck, c.note(worker, teardown.Deletion, openRunCheck))
		c.note(controlPlane, teardown.Deletion, openRunCheck)
		time.Sleep(400*checkSpacing - time.Second)
		assert.Equal(t, time.Second, c.untilDue(worker, teardown.Deletion))
		assert.Zero(t, c.untilDue(controlPlane, teardown.Deletion))
	})
}
