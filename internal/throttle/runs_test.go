package throttle

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func busyIntake(t *testing.T) *RunLimit {
	in := &RunLimit{}
	for n := range MostRuns {
		require.True(t, in.Admit("a", strconv.Itoa(n)))
	}
	require.False(t, in.Admit("a", "newcomer"))
	return in
}

func TestANewcomerWaitsUntilOneOfItsOwnIsDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := busyIntake(t)
		assert.True(t, in.Admit("b", "newcomer"))
		assert.True(t, in.Admit("a", "0"), "it was admitted before")
		in.Done("a", "0")
		assert.True(t, in.Admit("a", "newcomer"))
		assert.False(t, in.Admit("a", "another"))
	})
}

func TestOnlyThoseWhoMakeProgressCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := busyIntake(t)
		time.Sleep(StallTimeout / 2)
		for n := 1; n < MostRuns; n++ {
			in.Progress("a", strconv.Itoa(n))
		}
		time.Sleep(StallTimeout / 2)
		assert.True(t, in.Admit("a", "newcomer"))
		assert.False(t, in.Admit("a", "another"))

		time.Sleep(StallTimeout)
		in.Admit("b", "newcomer")
		assert.NotContains(t, in.byKey, "a")
	})
}

func TestThoseWhoWaitComeBackOneAfterAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := busyIntake(t)
		for n := range 3 {
			assert.Equal(t, shortestWait+time.Duration(n)*spacing, in.Postpone("a"))
		}
		time.Sleep(StallTimeout / 2)
		assert.Equal(t, shortestWait, in.Postpone("a"))
	})
}
