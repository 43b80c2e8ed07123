package throttle

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func fullRunLimit(t *testing.T) *RunLimit {
	limit := &RunLimit{}
	for n := range MostRuns {
		require.True(t, limit.Admit("a", strconv.Itoa(n)))
	}
	require.False(t, limit.Admit("a", "newcomer"))
	return limit
}

func TestANewDeletionWaitsUntilAnotherOfItsClusterIsDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit := fullRunLimit(t)
		assert.True(t, limit.Admit("b", "newcomer"))
		assert.True(t, limit.Admit("a", "0"), "it was admitted before")
		limit.Done("a", "0")
		assert.True(t, limit.Admit("a", "newcomer"))
		assert.False(t, limit.Admit("a", "another"))
	})
}

func TestOnlyDeletionsThatMakeProgressCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit := fullRunLimit(t)
		time.Sleep(StallTimeout / 2)
		for n := 1; n < MostRuns; n++ {
			limit.Progress("a", strconv.Itoa(n))
		}
		time.Sleep(StallTimeout / 2)
		assert.True(t, limit.Admit("a", "newcomer"))
		assert.False(t, limit.Admit("a", "another"))

		time.Sleep(StallTimeout)
		limit.Admit("b", "newcomer")
		assert.NotContains(t, limit.byKey, "a")
	})
}

func TestPostponedDeletionsAreRetriedOneAfterAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limit := fullRunLimit(t)
		for n := range 3 {
			assert.Equal(t, shortestWait+time.Duration(n)*spacing, limit.Postpone("a"))
		}
		time.Sleep(StallTimeout / 2)
		assert.Equal(t, shortestWait, limit.Postpone("a"))
	})
}
