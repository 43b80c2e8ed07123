package crowd

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests run on synctest's clock, so their durations are exact.

func enter(t *testing.T, turnstiles *Turnstiles, key string) (leave func(), waited time.Duration) {
	t.Helper()
	began := time.Now()
	leave, err := turnstiles.Enter(t.Context(), key)
	require.NoError(t, err)
	return leave, time.Since(began)
}

func fill(t *testing.T, turnstiles *Turnstiles, key string) (leaves []func()) {
	for range Width {
		require.False(t, turnstiles.Full(key))
		leave, waited := enter(t, turnstiles, key)
		require.Zero(t, waited)
		leaves = append(leaves, leave)
	}
	require.True(t, turnstiles.Full(key))
	return leaves
}

func TestACrowdWaitsOnlyForItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var turnstiles Turnstiles
		leaves := fill(t, &turnstiles, "a")
		_, waited := enter(t, &turnstiles, "b")
		assert.Zero(t, waited)

		time.AfterFunc(Tenure/4, leaves[0])
		_, waited = enter(t, &turnstiles, "a")
		assert.Equal(t, Tenure/4, waited)
	})
}

func TestThoseWhoAreStuckStopCounting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var turnstiles Turnstiles
		stuck := fill(t, &turnstiles, "a")
		leave, waited := enter(t, &turnstiles, "a")
		assert.Equal(t, Tenure, waited)
		for _, late := range stuck {
			late()
		}
		assert.Len(t, turnstiles.byKey["a"].places, 1, "a place is freed only once")
		leave()
		assert.Empty(t, turnstiles.byKey)
	})
}

func TestAWaitEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var turnstiles Turnstiles
		leaves := fill(t, &turnstiles, "a")
		ctx, cancel := context.WithTimeout(t.Context(), Tenure/2)
		defer cancel()
		_, err := turnstiles.Enter(ctx, "a")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		for _, leave := range leaves {
			leave()
		}
		assert.Empty(t, turnstiles.byKey)
	})
}
