package quota_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/cloud/quota"
	"github.com/decom/decom/internal/teardown"
)

// These tests run on synctest's clock, so their durations are exact.

func waited(t *testing.T, account *quota.Account) time.Duration {
	t.Helper()
	began := time.Now()
	require.NoError(t, account.Wait(t.Context()))
	return time.Since(began)
}

func TestRunsOnOneAccountShareItsBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		accounts := quota.New(quota.Budget{PerSecond: 1, Burst: 2})
		assert.Zero(t, waited(t, accounts.For("a")))
		assert.Zero(t, waited(t, accounts.For("a")))
		assert.Zero(t, waited(t, accounts.For("b")))
		assert.Equal(t, time.Second, waited(t, accounts.For("a")))
	})
}

func TestAThrottleSlowsTheWholeAccountAndNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		accounts := quota.New(quota.Budget{PerSecond: 100, Burst: 100, FirstBackoff: time.Second, LongestBackoff: 3 * time.Second})
		for _, want := range []time.Duration{time.Second, 2 * time.Second, 3 * time.Second} {
			accounts.For("a").Answered(true)
			accounts.For("a").Answered(false)
			assert.Zero(t, waited(t, accounts.For("b")))
			assert.Equal(t, want, waited(t, accounts.For("a")))
		}
		accounts.For("a").Answered(false)
		accounts.For("a").Answered(true)
		assert.Equal(t, time.Second, waited(t, accounts.For("a")), "a good reply ends the series")
	})
}

func TestALongQueueIsABlockerAndCostsNoTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		account := quota.New(quota.Budget{PerSecond: 1.0 / 64, Burst: 1}).For("a")
		assert.Zero(t, waited(t, account))
		var blocker *teardown.Blocker
		require.ErrorAs(t, account.Wait(t.Context()), &blocker)
		assert.Equal(t, teardown.ReasonCloudUnavailable, blocker.Reason)
		time.Sleep(64 * time.Second)
		assert.Zero(t, waited(t, account))
	})
}

func TestAPrepaidRequestIsNotDelayedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		account := quota.New(quota.Budget{PerSecond: 1, Burst: 1}).For("a")
		ctx, err := account.Prepay(t.Context())
		require.NoError(t, err)
		began := time.Now()
		require.NoError(t, account.Wait(ctx))
		assert.Zero(t, time.Since(began))
		require.NoError(t, account.Wait(ctx))
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestHundredsOfLowPrioritySeriesWasteNoRequestAndDelayNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const series, requests = 500, 6
		account := quota.New(quota.Budget{PerSecond: 10, Burst: 100}).For("a")
		var sent atomic.Int64
		attempt := func() (done bool) {
			ctx, cancel := context.WithTimeout(quota.LowPriority(t.Context()), 45*time.Second)
			defer cancel()
			for range requests {
				if account.Wait(ctx) != nil {
					return false
				}
				sent.Add(1)
			}
			return true
		}
		var all sync.WaitGroup
		for range series {
			all.Go(func() {
				for tries := 0; tries < 100 && !attempt(); tries++ {
					time.Sleep(time.Second)
				}
			})
		}
		time.Sleep(time.Minute)
		assert.Less(t, waited(t, account), time.Second)
		all.Wait()
		assert.EqualValues(t, series*requests, sent.Load())
	})
}

func TestAnUnmeteredAccountGoesFasterUntilItIsThrottled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		account := quota.New(quota.Budget{PerSecond: 1, UnmeteredPerSecond: 4, Burst: 1}).For("a")
		require.Zero(t, waited(t, account))
		account.SetUnmetered(true)
		assert.Equal(t, time.Second/4, waited(t, account))
		account.SetUnmetered(false)
		assert.Equal(t, time.Second, waited(t, account))

		account.SetUnmetered(true)
		account.Answered(true)
		assert.Equal(t, time.Second, waited(t, account))
		account.SetUnmetered(true)
		assert.Equal(t, time.Second, waited(t, account), "the throttle counts for more than the cloud's word")
	})
}
