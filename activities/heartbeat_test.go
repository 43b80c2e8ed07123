package activities

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// heartbeatServer answers every heartbeat with err.
type heartbeatServer struct {
	client.Client
	err error

	mu       sync.Mutex
	received []teardown.Progress
}

func (s *heartbeatServer) RecordActivityHeartbeatWithOptions(_ context.Context, options client.RecordActivityHeartbeatOptions) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.received = append(s.received, options.Details[0].(teardown.Progress))
	return s.err
}

func (s *heartbeatServer) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.received)
}

// stuckMachine cannot be read for as long as fault returns an error.
type stuckMachine struct {
	machines.API
	fault func() error
}

func (s stuckMachine) Read(ctx context.Context, target teardown.Target) (teardown.Machine, error) {
	if err := s.fault(); err != nil {
		return teardown.Machine{}, err
	}
	return new(lateMachine).Read(ctx, target)
}

func (stuckMachine) Edit(context.Context, *teardown.Machine, machines.Edit) error { return nil }

// attemptAt makes one attempt at a step that ends as soon as it can read.
func attemptAt(a *Activities, in teardown.StepInput, last teardown.Progress) error {
	a.Logger = slog.New(slog.DiscardHandler)
	env := new(testsuite.WorkflowTestSuite).NewTestActivityEnvironment()
	env.RegisterActivityWithOptions(func(ctx context.Context) (teardown.StepResult, error) {
		return a.runStep(ctx, teardown.Reboot, in)
	}, activity.RegisterOptions{Name: "admitted"})
	env.SetHeartbeatDetails(last)
	_, err := env.ExecuteActivity("admitted")
	return err
}

var apiIsDown = teardown.Block(teardown.ReasonManagementAPI, "it is down", "wait")

// signalledAlready keeps a step from signalling, for which the SDK's test environment has no client.
func signalledAlready() teardown.LastSignal {
	return teardown.LastSignal{Count: 100, At: time.Now().UTC()}
}

func TestAThrottledHeartbeatDoesNotEndTheAttempt(t *testing.T) {
	server := &heartbeatServer{err: serviceerror.NewResourceExhausted(0, "slow down")}
	a := &Activities{Temporal: server, Machines: stuckMachine{fault: func() error {
		if server.count() < 2 {
			return apiIsDown
		}
		return nil
	}}}
	require.NoError(t, attemptAt(a, teardown.StepInput{Request: request}, teardown.Progress{Signalled: signalledAlready()}))
	assert.True(t, a.gate().Strained())
}

func TestAnAttemptThatTemporalNoLongerKnowsEnds(t *testing.T) {
	a := &Activities{Temporal: &heartbeatServer{err: serviceerror.NewNotFound("")}, Machines: stuckMachine{fault: func() error { return apiIsDown }}}
	var failure *temporal.ApplicationError
	require.ErrorAs(t, attemptAt(a, teardown.StepInput{Request: request}, teardown.Progress{Signalled: signalledAlready()}), &failure)
	assert.Equal(t, teardown.Interrupted, failure.Type())
}

func TestAParkedAttemptSendsAHeartbeatOnlyForALastingChange(t *testing.T) {
	long := time.Now().UTC().Add(-time.Hour).Truncate(time.Second)
	for reason, want := range map[teardown.Reason]int{teardown.ReasonManagementAPI: 0, teardown.ReasonEviction: 1} {
		server := &heartbeatServer{}
		a := &Activities{Temporal: server, Machines: stuckMachine{fault: func() error { return apiIsDown }}}
		var failure *temporal.ApplicationError
		require.ErrorAs(t, attemptAt(a, teardown.StepInput{Request: request, MayPark: true}, teardown.Progress{
			Blocker: &teardown.Blocker{Reason: reason, What: "in other words", Since: long}, Signalled: signalledAlready(),
			Parked: teardown.Parking{Began: long, At: time.Now().UTC()},
		}), &failure)
		assert.Equal(t, teardown.Parked, failure.Type())
		assert.Equal(t, temporal.ApplicationErrorCategoryBenign, failure.Category())
		assert.InDelta(t, 18, failure.NextRetryDelay().Seconds(), 1)
		var latest teardown.Progress
		require.NoError(t, failure.Details(&latest))
		assert.Equal(t, "it is down", latest.Blocker.What)
		assert.Equal(t, want, server.count(), reason)
	}
}
