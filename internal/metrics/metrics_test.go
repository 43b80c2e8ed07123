package metrics

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// gather returns each series by its name and label values. A histogram gives its count.
func gather(t *testing.T, registry prometheus.Gatherer) map[string]float64 {
	families, err := registry.Gather()
	assert.NoError(t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			key := []string{family.GetName()}
			for _, label := range series.GetLabel() {
				key = append(key, label.GetValue())
			}
			values[strings.Join(key, " ")] = series.GetGauge().GetValue() + series.GetCounter().GetValue() + float64(series.GetHistogram().GetSampleCount())
		}
	}
	return values
}

func TestAStepIsMeasuredByItsProgressAndItsResult(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	environment := new(testsuite.WorkflowTestSuite).NewTestActivityEnvironment()
	environment.SetWorkerOptions(worker.Options{Interceptors: []interceptor.WorkerInterceptor{Steps(registry)}})
	idle := map[string]float64{"decom_steps_running": 0, "decom_steps_blocked Storm": 0, "decom_oldest_blocked_seconds Storm": 0, "decom_breaker_open": 0}
	assert.Subset(t, gather(t, registry), idle)
	assert.Subset(t, gather(t, registry), map[string]float64{"decom_leftovers_total delete-nics": 0})

	var blocked, foreign map[string]float64
	environment.RegisterActivityWithOptions(func(ctx context.Context) (teardown.StepResult, error) {
		Show(ctx, teardown.Progress{Blocker: &teardown.Blocker{Reason: teardown.ReasonStorm, Since: time.Now().Add(-time.Hour)}})
		blocked = gather(t, registry)
		Show(ctx, teardown.Progress{Blocker: &teardown.Blocker{Reason: "FromAnotherVersion"}})
		foreign = gather(t, registry)
		return teardown.StepResult{Outcome: teardown.Leave("in use", "nic-1", "nic-2")}, nil
	}, activity.RegisterOptions{Name: string(teardown.DeleteNICs)})
	_, err := environment.ExecuteActivity(string(teardown.DeleteNICs))
	require.NoError(t, err)

	assert.Subset(t, blocked, map[string]float64{"decom_steps_running": 1, "decom_steps_blocked Storm": 1, "decom_breaker_open": 1})
	assert.GreaterOrEqual(t, blocked["decom_oldest_blocked_seconds Storm"], 3600.0)
	assert.Subset(t, foreign, map[string]float64{"decom_steps_blocked Unexpected": 1, "decom_breaker_open": 0})
	assert.Subset(t, gather(t, registry), idle)
	assert.Subset(t, gather(t, registry), map[string]float64{"decom_leftovers_total delete-nics": 2, "decom_step_duration_seconds left-over delete-nics": 1})
}

func TestAParkedStepCountsUntilItsNextPassIsOverdue(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	measure := Steps(registry)
	environment := new(testsuite.WorkflowTestSuite).NewTestActivityEnvironment()
	environment.SetWorkerOptions(worker.Options{Interceptors: []interceptor.WorkerInterceptor{measure}})
	parks := true
	environment.RegisterActivityWithOptions(func(ctx context.Context) (teardown.StepResult, error) {
		Show(ctx, teardown.Progress{Blocker: &teardown.Blocker{Reason: teardown.ReasonEviction, Since: time.Now().Add(-time.Hour)}})
		if parks {
			return teardown.StepResult{}, temporal.NewApplicationErrorWithOptions("", teardown.Parked, temporal.ApplicationErrorOptions{NextRetryDelay: time.Hour})
		}
		return teardown.StepResult{Outcome: teardown.Did(teardown.Decom, ""), Ahead: []teardown.Outcome{{Step: teardown.LeaveEtcd, State: teardown.Skipped}}}, nil
	}, activity.RegisterOptions{Name: string(teardown.Drain)})
	pass := func() map[string]float64 {
		_, _ = environment.ExecuteActivity(string(teardown.Drain))
		return gather(t, registry)
	}
	one := map[string]float64{"decom_steps_running": 1, "decom_steps_parked": 1, "decom_steps_blocked Eviction": 1}
	none := map[string]float64{"decom_steps_running": 0, "decom_steps_parked": 0, "decom_steps_blocked Eviction": 0}
	assert.Subset(t, pass(), one)
	assert.Subset(t, pass(), one, "its next pass does not count twice")
	assert.GreaterOrEqual(t, gather(t, registry)["decom_oldest_blocked_seconds Eviction"], 3600.0)

	for key, parked := range measure.(*steps).parked {
		parked.due = time.Now().Add(-usualLateness)
		measure.(*steps).parked[key] = parked
	}
	assert.Subset(t, gather(t, registry), none, "another worker has it by now")

	assert.Subset(t, pass(), one)
	parks = false
	assert.Subset(t, pass(), none)
	assert.Subset(t, gather(t, registry), map[string]float64{"decom_step_duration_seconds skipped leave-etcd": 1})
}

func TestAttemptsOnOtherWorkersAreNotTakenForLateness(t *testing.T) {
	for attempt, late := range map[int32]bool{2: true, 6: false} {
		s := Steps(nil).(*steps)
		s.parked[stepKey{}] = parkedStep{due: time.Now().Add(-time.Minute), attempt: 1}
		s.began(&stepActivity{attempt: attempt})
		assert.Equal(t, late, s.lateness >= time.Minute, attempt)
		assert.Empty(t, s.parked)
	}
}

func TestTheMetricsOfTemporalsSDKHaveTheNamesThatTheAlertsUse(t *testing.T) {
	registry := prometheus.NewRegistry()
	handler, err := Temporal(registry, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	handler = handler.WithTags(map[string]string{"workflow_type": "Decommission"})
	handler.Counter("temporal_workflow_task_execution_failed").Inc(2)
	handler.Timer("temporal_activity_schedule_to_start_latency").Record(time.Second)
	assert.Equal(t, map[string]float64{
		"temporal_workflow_task_execution_failed_total Decommission": 2, "temporal_activity_schedule_to_start_latency_seconds Decommission": 1,
	}, gather(t, registry))
}

// seekingCloud has every optional interface that a step looks for. Its calls end with err.
type seekingCloud struct {
	cloud.GardenerProvider
	cloud.Session
	err error
}

func (*seekingCloud) Traits() cloud.Traits                             { return cloud.Traits{Kind: "TestMachine"} }
func (c *seekingCloud) Pools(context.Context) ([]teardown.Pool, error) { return nil, c.err }
func (c *seekingCloud) Seek(context.Context) (string, error)           { return "vm-1", c.err }

func (c *seekingCloud) Connect(context.Context, teardown.Instance) (cloud.Session, error) {
	return c, nil
}

func TestCloudCallsAreCountedByResultAndKeepTheirInterfaces(t *testing.T) {
	registry, inner := prometheus.NewPedanticRegistry(), &seekingCloud{}
	provider := Clouds(registry, []cloud.Provider{inner})[0]
	assert.Implements(t, (*cloud.GardenerProvider)(nil), provider)
	session, err := provider.Connect(t.Context(), teardown.Instance{})
	require.NoError(t, err)
	seeker, ok := session.(cloud.Seeker)
	require.True(t, ok)
	id, err := seeker.Seek(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "vm-1", id)

	for result, fault := range map[string]error{
		"ok": nil, "waiting": teardown.Wait("a job"), "error": errors.New("odd"), "denied": teardown.Block(teardown.ReasonCloudDenied, "", ""),
		"unavailable": teardown.Block(teardown.ReasonCloudUnavailable, "", ""), "refused": teardown.Block(teardown.ReasonCloudRefused, "", ""),
	} {
		series := "decom_cloud_calls_total pools TestMachine " + result
		assert.Subset(t, gather(t, registry), map[string]float64{series: 0})
		inner.err = fault
		_, err := session.Pools(t.Context())
		assert.Equal(t, fault, err)
		assert.Subset(t, gather(t, registry), map[string]float64{series: 1})
	}
	assert.Subset(t, gather(t, registry), map[string]float64{"decom_cloud_call_duration_seconds TestMachine": 8})
}

func TestOnlyHeldDeletionsCountAsHolds(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	starter := NewStarter(registry)
	held := teardown.Holds{Terminate: true}
	old := teardown.Machine{Target: teardown.Target{UID: "old"}, Holds: held, DeletedAt: time.Now().Add(-time.Hour)}
	starter.Saw(old)
	starter.Saw(teardown.Machine{Target: teardown.Target{UID: "new"}, Holds: held, DeletedAt: time.Now()})
	starter.Saw(teardown.Machine{Target: teardown.Target{UID: "live"}, Holds: held})
	assert.EqualValues(t, 2, gather(t, registry)["decom_held_deletions"])
	assert.GreaterOrEqual(t, gather(t, registry)["decom_oldest_hold_seconds"], 3600.0)

	starter.Saw(teardown.Machine{Target: old.Target, Gone: true})
	assert.Less(t, gather(t, registry)["decom_oldest_hold_seconds"], 3600.0)
	assert.Equal(t, []teardown.Target{{UID: "new"}}, starter.Unseen(0))
	assert.Empty(t, starter.Unseen(time.Hour))
	starter.Lead(false)
	assert.Subset(t, gather(t, registry), map[string]float64{"decom_held_deletions": 0, "decom_oldest_hold_seconds": 0})
}
