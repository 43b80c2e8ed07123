package starter

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"

	"github.com/decom/decom/internal/teardown"
)

const runID = "machine:prod:md-1:uid-1"

func TestEachRequestInKubernetesStartsARun(t *testing.T) {
	named := func(m *teardown.Machine) { m.NodeName, m.ProviderID = "node-1", "aws:///i-1" }
	for trigger, request := range map[teardown.Trigger]change{
		teardown.Deletion:      deleting,
		teardown.Remediation:   unhealthy,
		teardown.InfraDeletion: func(m *teardown.Machine) { m.Infra.DeletedAt = longAgo },
	} {
		t.Run(string(trigger), func(t *testing.T) {
			m := machine(held, named, request)
			withStarter(t, m, func(t *testing.T, f *fixture) {
				assert.Equal(t, soon, f.see(m))
				require.Len(t, f.temporal.started, 1)
				run, want := f.temporal.started[0], teardown.Request{Machine: m.Target, Trigger: trigger, Installation: ownID}
				assert.Equal(t, "Decommission", run.workflow)
				assert.Equal(t, want, run.input)
				assert.Equal(t, runID, run.options.ID)
				assert.Equal(t, "queue", run.options.TaskQueue)
				assert.Equal(t, enums.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING, run.options.WorkflowIDConflictPolicy, "two starters may race")
				assert.Equal(t, teardown.NewReport(want), run.options.Memo["report"], "decom status needs no worker")
				assert.Contains(t, run.options.StaticDetails, "Cluster `demo`, Node `node-1`, instance `aws:///i-1`")
			})
		})
	}
}

func TestControlPlanesAndRemediationsGoFirstAndACrowdLast(t *testing.T) {
	controlPlane := func(m *teardown.Machine) { m.ControlPlane = true }
	for name, c := range map[string]struct {
		m       teardown.Machine
		crowded string
		want    int
	}{
		"a control plane":          {machine(held, deleting, controlPlane), "demo", teardown.UrgentPriority},
		"a remediation":            {machine(held, unhealthy), "demo", teardown.UrgentPriority},
		"one of many":              {machine(held, deleting), "demo", teardown.CrowdPriority},
		"one beside another crowd": {machine(held, deleting), "other", teardown.WorkerPriority},
	} {
		t.Run(name, func(t *testing.T) {
			withStarter(t, c.m, func(t *testing.T, f *fixture) {
				for n := range 100 {
					f.checks.note(teardown.Machine{Target: teardown.Target{Namespace: "prod", Cluster: c.crowded, UID: strconv.Itoa(n)}}, teardown.Deletion, soon)
				}
				f.see(c.m)
				require.Len(t, f.temporal.started, 1)
				priority := f.temporal.started[0].options.Priority
				assert.Equal(t, c.want, priority.PriorityKey)
				assert.Equal(t, teardown.Target{Namespace: "prod", Cluster: "demo"}.FairnessKey(), priority.FairnessKey)
			})
		})
	}
}

func TestTheLiveMachineDecidesWhichRunStarts(t *testing.T) {
	for name, test := range map[string]struct {
		cached, live teardown.Machine
		want         []teardown.Trigger
	}{
		"a run has just served the deletion": {machine(held, deleting, begun), machine(deleting, served), nil},
		"the request was withdrawn":          {machine(held, unhealthy), machine(held), nil},
		"an operator has released it":        {machine(held, deleting), machine(deleting, released), nil},
		"it is being moved":                  {machine(held, deleting), machine(held, deleting, moving), nil},
		"it is gone":                         {machine(held, deleting), teardown.Machine{}, nil},
		"it was deleted meanwhile":           {machine(held, unhealthy), machine(held, unhealthy, deleting), []teardown.Trigger{teardown.Deletion}},
	} {
		t.Run(name, func(t *testing.T) {
			withStarter(t, test.live, func(t *testing.T, f *fixture) {
				f.see(test.cached)
				var started []teardown.Trigger
				for _, run := range f.temporal.started {
					started = append(started, run.input.(teardown.Request).Trigger)
				}
				assert.Equal(t, test.want, started)
			})
		})
	}
}

func TestARunStartsThoughTheObjectsAroundTheMachineAreBroken(t *testing.T) {
	m := machine(held, deleting)
	withStarter(t, m, func(t *testing.T, f *fixture) {
		f.api.readErr = errAway
		f.see(m)
		assert.Len(t, f.temporal.started, 1)
	})
}

func TestATerminatedRunIsStartedAgainAtTheNextLook(t *testing.T) {
	m := machine(held, deleting, begun)
	withStarter(t, m, func(t *testing.T, f *fixture) {
		f.temporal.open[runID] = true
		assert.Equal(t, openRunCheck, f.see(m))

		f.temporal.open[runID] = false
		advance(time.Second)
		rest := f.see(m)
		assert.Equal(t, openRunCheck-time.Second, rest)
		assert.Equal(t, 1, f.temporal.describes, "a change to the Machine that says nothing of its run costs no request")
		assert.Empty(t, f.temporal.started)

		advance(rest)
		f.see(m)
		assert.Len(t, f.temporal.started, 1)
	})
}

func TestARunThatNoWorkerTakesIsStartedOnce(t *testing.T) {
	m := machine(held, deleting)
	withStarter(t, m, func(t *testing.T, f *fixture) {
		for _, want := range []time.Duration{soon, 2 * soon, 4 * soon, openRunCheck} {
			assert.Equal(t, want, f.see(m))
			advance(want)
		}
		assert.Len(t, f.temporal.started, 1)
		assert.Equal(t, 1, f.api.reads)
	})
}

func TestADeletionGetsItsRunSoonAfterAnotherRunHasClosed(t *testing.T) {
	m := machine(held, deleting, func(m *teardown.Machine) { m.Record.Open = teardown.Remediation })
	withStarter(t, m, func(t *testing.T, f *fixture) {
		f.temporal.open[runID] = true
		for range 3 {
			assert.Equal(t, soon, f.see(m))
			advance(soon)
		}
		assert.Empty(t, f.temporal.started)

		f.temporal.open[runID] = false
		f.see(m)
		assert.Len(t, f.temporal.started, 1)
	})
}

func TestAFaultOfTemporalKeepsTheHoldsAndNamesTheWayOut(t *testing.T) {
	m := machine(held, deleting)
	for name, fail := range map[string]func(*fakeTemporal){
		"describe": func(f *fakeTemporal) { f.err = errAway },
		"start":    func(f *fakeTemporal) { f.startErr = errAway },
	} {
		t.Run(name, func(t *testing.T) {
			withStarter(t, m, func(t *testing.T, f *fixture) {
				fail(f.temporal)
				_, err := f.handle(t.Context(), m)
				assert.ErrorIs(t, err, errAway)
				assert.ErrorContains(t, err, "decom release -n prod md-1")
				assert.Equal(t, m, f.api.live)

				f.temporal.err, f.temporal.startErr = nil, nil
				f.see(m)
				assert.Len(t, f.temporal.started, 1)
			})
		})
	}
}

func TestRunsGoToTheInstallationsQueueOnceAWorkerHasPolledIt(t *testing.T) {
	withStarter(t, machine(), func(t *testing.T, f *fixture) {
		f.temporal.polled = []string{"queue"}
		assert.Equal(t, "queue", f.queue(t.Context()), "a program's own worker polls only the configured queue")
		f.temporal.polled = []string{"queue", ownQueue}
		assert.Equal(t, ownQueue, f.queue(t.Context()))
		f.temporal.polled = []string{"queue"}
		assert.Equal(t, ownQueue, f.queue(t.Context()), "another installation's workers must not stand in for those that are down")
	})
}
