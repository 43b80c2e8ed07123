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

func TestARunThatHasBegunNeedsNoQuestion(t *testing.T) {
	var c checks
	m := teardown.Machine{Target: teardown.Target{UID: "a"}}
	c.note(m, teardown.Deletion, soon)
	m.Record.Open = teardown.Deletion
	assert.Greater(t, c.untilDue(m, teardown.Deletion), soon)
}

func TestOneListReplacesTheChecksOfManyWorkerMachines(t *testing.T) {
	withStarter(t, machine(), func(t *testing.T, f *fixture) {
		var all []teardown.Machine
		for n := range 2 * mostSingleChecks {
			m := teardown.Machine{Target: teardown.Target{UID: strconv.Itoa(n)}, ControlPlane: n == 0}
			m.Record.Open = teardown.Deletion
			f.checks.note(m, teardown.Deletion, openRunCheck)
			all, f.temporal.open[m.Target.WorkflowID()] = append(all, m), n != 1
		}
		due := func() (uids []string) {
			f.listOpenRuns(t.Context())
			advance(openRunCheck)
			for _, m := range all {
				if f.checks.untilDue(m, teardown.Deletion) == 0 {
					uids = append(uids, m.Target.UID)
				}
			}
			return uids
		}
		assert.Equal(t, []string{"0", "1"}, due(), "a control plane, and a run that is not listed")
		f.temporal.setErr(errAway)
		assert.Equal(t, []string{"0"}, due(), "a Temporal that cannot list its runs")
		f.temporal.setErr(nil)
		for range longestUnasked/openRunCheck - 2 {
			assert.Less(t, len(due()), 3)
		}
		assert.Len(t, due(), len(all), "the list is not trusted for ever")
	})
}
