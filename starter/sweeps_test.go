package starter

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
)

const releasedScheduleID = "decom-sweep:queue"

var (
	ownQueue   = ownID.Queue("queue")
	scheduleID = "decom-sweep:" + ownQueue
)

func (f *fixture) keepSchedule() {
	s := &sweeps{starter: f.starter}
	go s.keepSchedule(f.t.Context())
	advance(0)
}

// schedule returns the sweep's Schedule, which must be the only one.
func (f *fixture) schedule() client.Schedule {
	f.t.Helper()
	f.temporal.mu.Lock()
	defer f.temporal.mu.Unlock()
	require.Len(f.t, f.temporal.schedules, 1)
	require.Contains(f.t, f.temporal.schedules, scheduleID)
	return f.temporal.schedules[scheduleID]
}

func TestTheScheduleSweepsAtTheIntervalOnTheTaskQueue(t *testing.T) {
	withStarter(t, machine(), func(t *testing.T, f *fixture) {
		f.keepSchedule()
		schedule := f.schedule()
		assert.Equal(t, []client.ScheduleIntervalSpec{{Every: time.Minute}}, schedule.Spec.Intervals)
		assert.Equal(t, enums.SCHEDULE_OVERLAP_POLICY_SKIP, schedule.Policy.Overlap)
		assert.Equal(t, &client.ScheduleWorkflowAction{
			ID: "sweep-clusters:" + ownQueue, Workflow: "SweepClusters", TaskQueue: "queue", WorkflowExecutionTimeout: 10 * time.Minute,
		}, schedule.Action)
		assert.False(t, schedule.State.Paused)
	})
}

func TestAnExistingScheduleTakesTheIntervalAndStaysPaused(t *testing.T) {
	withStarter(t, machine(), func(t *testing.T, f *fixture) {
		f.temporal.schedules[scheduleID] = client.Schedule{
			Spec: &client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: time.Hour}}}, State: &client.ScheduleState{Paused: true},
		}
		f.keepSchedule()
		schedule := f.schedule()
		assert.Equal(t, []client.ScheduleIntervalSpec{{Every: time.Minute}}, schedule.Spec.Intervals)
		assert.NotNil(t, schedule.Action)
		assert.True(t, schedule.State.Paused)
	})
}

func TestTheScheduleIsSetUpWhenTemporalReturns(t *testing.T) {
	withStarter(t, machine(), func(t *testing.T, f *fixture) {
		f.temporal.setErr(errAway)
		f.keepSchedule()
		advance(time.Minute)
		assert.Contains(t, f.log.String(), errAway.Error())

		f.temporal.setErr(nil)
		advance(openRunCheck)
		assert.NotNil(t, f.schedule().Action)
	})
}

func TestALostScheduleIsSetUpAgainWithTheSearchAttributes(t *testing.T) {
	withStarter(t, machine(), func(t *testing.T, f *fixture) {
		f.keepSchedule()
		f.temporal.setErr(errAway)
		advance(time.Minute)
		f.temporal.setErr(nil)
		advance(time.Minute)
		assert.Empty(t, f.log.String(), "an outage is no loss")

		f.temporal.locked(func() { clear(f.temporal.schedules) })
		advance(openRunCheck)
		assert.NotNil(t, f.schedule().Action)
		assert.Equal(t, 1, strings.Count(f.log.String(), "Schedule is gone"))
		f.temporal.locked(func() { assert.Equal(t, 1, f.temporal.attributeChecks) })
	})
}

func TestTheReleasesScheduleIsReplacedAndItsPauseStays(t *testing.T) {
	for _, paused := range []bool{false, true} {
		withStarter(t, machine(), func(t *testing.T, f *fixture) {
			f.temporal.schedules[releasedScheduleID] = client.Schedule{State: &client.ScheduleState{Paused: paused}}
			f.keepSchedule()
			assert.Equal(t, paused, f.schedule().State.Paused)
		})
	}
}

func TestTheScheduleMovesToTheInstallationsQueueOnceThatIsPolled(t *testing.T) {
	withStarter(t, machine(), func(t *testing.T, f *fixture) {
		f.keepSchedule()
		f.temporal.locked(func() { f.temporal.polled = []string{ownQueue} })
		advance(openRunCheck)
		assert.Equal(t, ownQueue, f.schedule().Action.(*client.ScheduleWorkflowAction).TaskQueue)
	})
}

func TestAScheduleThatAnUninstallDeletesStaysAwayUntilDecomIsStartedAgain(t *testing.T) {
	withStarter(t, machine(), func(t *testing.T, f *fixture) {
		f.keepSchedule()
		require.NoError(t, f.stopSwitch.SetUninstalled(t.Context(), "ann", ""))
		f.temporal.locked(func() { clear(f.temporal.schedules) })
		advance(time.Minute)
		f.temporal.locked(func() { assert.Empty(t, f.temporal.schedules) })

		_, err := f.stopSwitch.Lift(t.Context())
		require.NoError(t, err)
		advance(openRunCheck)
		assert.NotNil(t, f.schedule().Action)
	})
}
