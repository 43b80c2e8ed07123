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

func acquire(t *testing.T, limit *PassLimit, key string) (release func(), waited time.Duration) {
	t.Helper()
	began := time.Now()
	release, err := limit.Acquire(t.Context(), key)
	require.NoError(t, err)
	return release, time.Since(began)
}

func fill(t *testing.T, limit *PassLimit, key string) (releases []func()) {
	for range MostPasses {
		require.False(t, limit.Full(key))
		release, waited := acquire(t, limit, key)
		require.Zero(t, waited)
		releases = append(releases, release)
	}
	require.True(t, limit.Full(key))
	return releases
}

func TestAPassWaitsOnlyForPassesOfItsOwnCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limit PassLimit
		releases := fill(t, &limit, "a")
		_, waited := acquire(t, &limit, "b")
		assert.Zero(t, waited)

		time.AfterFunc(PassTimeout/4, releases[0])
		_, waited = acquire(t, &limit, "a")
		assert.Equal(t, PassTimeout/4, waited)
	})
}

func TestAPassThatHangsStopsCounting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limit PassLimit
		stuck := fill(t, &limit, "a")
		release, waited := acquire(t, &limit, "a")
		assert.Equal(t, PassTimeout, waited)
		for _, late := range stuck {
			late()
		}
		assert.Len(t, limit.byKey["a"].places, 1, "a place is freed only once")
		release()
		assert.Empty(t, limit.byKey)
	})
}

func TestAWaitEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limit PassLimit
		releases := fill(t, &limit, "a")
		ctx, cancel := context.WithTimeout(t.Context(), PassTimeout/2)
		defer cancel()
		_, err := limit.Acquire(ctx, "a")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		for _, release := range releases {
			release()
		}
		assert.Empty(t, limit.byKey)
	})
}
