package throttle

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests run on synctest's clock, so their durations are exact.

func enter(t *testing.T, turnstiles *PassLimit, key string) (release func(), waited time.Duration) {
	t.Helper()
	began := time.Now()
	release, err := turnstiles.Acquire(t.Context(), key)
	require.NoError(t, err)
	return release, time.Since(began)
}

func fill(t *testing.T, turnstiles *PassLimit, key string) (leaves []func()) {
	for range MostPasses {
		require.False(t, turnstiles.Full(key))
		release, waited := enter(t, turnstiles, key)
		require.Zero(t, waited)
		leaves = append(leaves, release)
	}
	require.True(t, turnstiles.Full(key))
	return leaves
}

func TestACrowdWaitsOnlyForItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var turnstiles PassLimit
		leaves := fill(t, &turnstiles, "a")
		_, waited := enter(t, &turnstiles, "b")
		assert.Zero(t, waited)

		time.AfterFunc(PassTimeout/4, leaves[0])
		_, waited = enter(t, &turnstiles, "a")
		assert.Equal(t, PassTimeout/4, waited)
	})
}

func TestThoseWhoAreStuckStopCounting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var turnstiles PassLimit
		stuck := fill(t, &turnstiles, "a")
		release, waited := enter(t, &turnstiles, "a")
		assert.Equal(t, PassTimeout, waited)
		for _, late := range stuck {
			late()
		}
		assert.Len(t, turnstiles.byKey["a"].places, 1, "a place is freed only once")
		release()
		assert.Empty(t, turnstiles.byKey)
	})
}

func TestAWaitEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var turnstiles PassLimit
		leaves := fill(t, &turnstiles, "a")
		ctx, cancel := context.WithTimeout(t.Context(), PassTimeout/2)
		defer cancel()
		_, err := turnstiles.Acquire(ctx, "a")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		for _, release := range leaves {
			release()
		}
		assert.Empty(t, turnstiles.byKey)
	})
}
