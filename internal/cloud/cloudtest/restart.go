package cloudtest

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// restartTrials hold Restart to its own promise. It is not idempotent, so it must reboot no more often than
// Confirm allowed, and claim a refusal only when nothing happened.
func restartTrials(refusals []Fault) map[string]func(*testing.T, trial, teardown.Restart) {
	trials := map[string]func(*testing.T, trial, teardown.Restart){
		"resumed":       restartsOnce,
		"paged":         func(t *testing.T, tr trial, way teardown.Restart) { tr.Disturb(Paged); restartsOnce(t, tr, way) },
		"twice at once": restartsOnceForOneConfirmation,
		"reply lost":    restartIsNotRepeated,
	}
	for _, fault := range append(refusals, WrongAccount) {
		trials[string(fault)] = func(t *testing.T, tr trial, way teardown.Restart) {
			mend := tr.Disturb(fault)
			tr.blocked(t, tr.restart(t.Context(), Allowed(), way))
			assert.Zero(t, tr.Truth().Reboots)
			mend()
		}
	}
	return trials
}

func (tr trial) gentlestRestart(t *testing.T) teardown.Restart {
	t.Helper()
	offered, err := Connect(t, tr, tr.instance).Restarts(t.Context())
	require.NoError(t, err)
	require.NotEmpty(t, offered.Ways, offered.Obstacle)
	return offered.Ways[0]
}

func (tr trial) restart(ctx context.Context, op *cloud.Operation, way teardown.Restart) error {
	return tr.carryOut(ctx, operation{pass: func(ctx context.Context, _ trial, s cloud.Session, op *cloud.Operation) error {
		return s.Restart(ctx, op, way)
	}}, op)
}

func (tr trial) rebootedOnce(t *testing.T) {
	t.Helper()
	require.NoError(t, Settle(t.Context(), func() error {
		if tr.Truth().Reboots == 0 {
			return teardown.Wait("the reboot")
		}
		return nil
	}))
	assert.Equal(t, 1, tr.Truth().Reboots)
	assert.Equal(t, 1, tr.Changes())
}

func restartsOnce(t *testing.T, tr trial, way teardown.Restart) {
	op := Allowed()
	require.NoError(t, tr.restart(t.Context(), op, way))
	assert.False(t, op.Refused)
	tr.rebootedOnce(t)
}

// restartsOnceForOneConfirmation is how two attempts at once, or a repeat, reach an adapter: only one of them
// can write its request to the Machine.
func restartsOnceForOneConfirmation(t *testing.T, tr trial, way teardown.Restart) {
	var winner sync.Mutex
	lost := errors.New("another attempt was first")
	confirm := func(context.Context) error {
		if !winner.TryLock() {
			return lost
		}
		return nil
	}
	failures := make([]error, 2)
	var both sync.WaitGroup
	for i := range failures {
		both.Go(func() { failures[i] = tr.restart(t.Context(), &cloud.Operation{Confirm: confirm}, way) })
	}
	both.Wait()
	assert.Contains(t, failures, error(nil))
	assert.ErrorIs(t, errors.Join(failures...), lost)
	tr.rebootedOnce(t)
}

func restartIsNotRepeated(t *testing.T, tr trial, way teardown.Restart) {
	tr.Disturb(LostReply)
	op := Allowed()
	tr.blocked(t, tr.restart(t.Context(), op, way))
	assert.False(t, op.Refused, "the cloud did act")
	tr.rebootedOnce(t)
}
