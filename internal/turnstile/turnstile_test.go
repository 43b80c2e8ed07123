package turnstile

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests run on synctest's clock, so their durations are exact.

func enter(t *testing.T, row *Row, key string) (leave func(), waited time.Duration) {
	t.Helper()
	began := time.Now()
	leave, err := row.Enter(t.Context(), key)
	require.NoError(t, err)
	return leave, time.Since(began)
}

func fill(t *testing.T, row *Row, key string) (leaves []func()) {
	for range Width {
		require.False(t, row.Full(key))
		leave, waited := enter(t, row, key)
		require.Zero(t, waited)
		leaves = append(leaves, leave)
	}
	require.True(t, row.Full(key))
	return leaves
}

func TestACrowdWaitsOnlyForItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var row Row
		leaves := fill(t, &row, "a")
		_, waited := enter(t, &row, "b")
		assert.Zero(t, waited)

		time.AfterFunc(Tenure/4, leaves[0])
		_, waited = enter(t, &row, "a")
		assert.Equal(t, Tenure/4, waited)
	})
}

func TestThoseWhoAreStuckStopCounting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var row Row
		stuck := fill(t, &row, "a")
		leave, waited := enter(t, &row, "a")
		assert.Equal(t, Tenure, waited)
		for _, late := range stuck {
			late()
		}
		assert.Len(t, row.byKey["a"].places, 1, "a place is freed only once")
		leave()
		assert.Empty(t, row.byKey)
	})
}

func TestAWaitEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var row Row
		leaves := fill(t, &row, "a")
		ctx, cancel := context.WithTimeout(t.Context(), Tenure/2)
		defer cancel()
		_, err := row.Enter(ctx, "a")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		for _, leave := range leaves {
			leave()
		}
		assert.Empty(t, row.byKey)
	})
}
