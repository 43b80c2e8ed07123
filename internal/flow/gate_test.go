package flow

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/worker"
)

// fill takes every place, and returns what gives each up.
func fill(t *testing.T, g *Gate) (leaves []func()) {
	for range g.Limit() {
		leave, err := g.Enter(t.Context(), "filler")
		require.NoError(t, err)
		leaves = append(leaves, leave)
	}
	return leaves
}

func TestClustersTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Gate
		leaves, order := fill(t, &g), make(chan string, 6)
		for _, cluster := range []string{"big", "big", "big", "big", "small", "small"} {
			go func() {
				if _, err := g.Enter(t.Context(), cluster); err == nil {
					order <- cluster
				}
			}()
			synctest.Wait()
		}
		require.Empty(t, order)
		for i, want := range []string{"big", "small", "big", "small", "big", "big"} {
			leaves[i]()
			assert.Equal(t, want, <-order)
		}
	})
}

func TestPassesThatHangOrLeaveTheQueueKeepNoPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Gate
		fill(t, &g)
		began := time.Now()
		impatient, cancel := context.WithTimeout(t.Context(), placeLife/2)
		defer cancel()
		_, err := g.Enter(impatient, "gone")
		require.ErrorIs(t, err, context.DeadlineExceeded)
		fill(t, &g)
		assert.Equal(t, placeLife, time.Since(began))
	})
}

// load keeps many passes coming at a server whose replies take longer once more than capacity are under way.
func load(t *testing.T, g *Gate, capacity int, lasting time.Duration) {
	ctx, cancel := context.WithTimeout(t.Context(), lasting)
	defer cancel()
	var passes sync.WaitGroup
	var mu sync.Mutex
	underWay := 0
	count := func(change int) int {
		mu.Lock()
		defer mu.Unlock()
		underWay += change
		return underWay
	}
	for range 2 * mostLimit {
		passes.Go(func() {
			for ctx.Err() == nil {
				if leave, err := g.Enter(ctx, "cluster"); err == nil {
					took := 50 * time.Millisecond * time.Duration(max(count(1), capacity)) / time.Duration(capacity)
					time.Sleep(took)
					count(-1)
					g.Answered(Management, took)
					leave()
				}
			}
		})
	}
	passes.Wait()
}

func TestTheLimitFollowsWhatTheServerBears(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Gate
		load(t, &g, 1000, 20*time.Second)
		assert.Equal(t, mostLimit, g.Limit())
		assert.False(t, g.Strained())

		load(t, &g, 4, time.Minute)
		assert.Less(t, g.Limit(), 4*4)
		assert.Greater(t, g.Limit(), leastLimit, "it does not give up more than it must")
		assert.True(t, g.Strained())

		load(t, &g, 1000, 20*time.Second)
		assert.Equal(t, mostLimit, g.Limit())
	})
}

func TestAFarServerIsNotPushingBack(t *testing.T) {
	var g Gate
	for range 100 {
		g.Answered(Management, 300*time.Millisecond)
		g.Answered(Temporal, time.Millisecond)
	}
	assert.False(t, g.Strained())
}

func TestOneReplyThatHangsIsNoStrain(t *testing.T) {
	var g Gate
	for range 100 {
		g.Answered(Management, 4*time.Millisecond)
	}
	g.Answered(Management, time.Minute)
	assert.False(t, g.Strained())
}

func TestTheGateIsBusyWhileItIsStrainedOrFull(t *testing.T) {
	for cause, load := range map[string]func(*testing.T, *Gate){
		"strained": func(_ *testing.T, g *Gate) {
			g.PushBack()
			time.Sleep(time.Second)
		},
		"full": func(t *testing.T, g *Gate) {
			leaves := fill(t, g)
			time.Sleep(time.Second)
			for _, leave := range leaves {
				leave()
			}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			var g Gate
			for range 60 {
				load(t, &g)
			}
			assert.InDelta(t, 60, g.Busy().Seconds(), calmAfter.Seconds(), cause)
			assert.Equal(t, cause == "strained", g.Strained())

			time.Sleep(calmAfter)
			_, err := g.Enter(t.Context(), "cluster")
			require.NoError(t, err)
			assert.Zero(t, g.Busy(), cause)
			g.PushBack()
			assert.Equal(t, calmAfter, g.Busy(), cause)
		})
	}
}

func TestOnlyARefusalForLoadOrASlowSmallReadPushesBack(t *testing.T) {
	const one, all = "/apis/g/v1/namespaces/prod/machines/m", "/apis/g/v1/namespaces/prod/machines"
	for name, c := range map[string]struct {
		method, path string
		status       int
		slow, want   bool
	}{
		"a 429":        {http.MethodPatch, one, http.StatusTooManyRequests, false, true},
		"a slow read":  {http.MethodGet, one, http.StatusOK, true, true},
		"a quick read": {http.MethodGet, one, http.StatusNotFound, false, false},
		"a slow list":  {http.MethodGet, all, http.StatusOK, true, false},
		"a slow write": {http.MethodPatch, one, http.StatusOK, true, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			var g Gate
			g.Answered(Management, time.Millisecond)
			transport := g.Watch(replying(func() int {
				if c.slow {
					time.Sleep(time.Second)
				}
				return c.status
			}))
			for range 4 {
				reply, err := transport.RoundTrip(httptest.NewRequestWithContext(t.Context(), c.method, c.path, nil))
				require.NoError(t, err)
				require.NoError(t, reply.Body.Close())
			}
			assert.Equal(t, c.want, g.Limit() < firstLimit, name)
		})
	}
}

type replying func() (status int)

func (r replying) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: r(), Body: http.NoBody}, nil
}

func TestOthersGiveWayToAnUrgentPassOnlyUnderStrain(t *testing.T) {
	for strained, want := range map[bool]time.Duration{false: 0, true: placeLife} {
		synctest.Test(t, func(t *testing.T) {
			var g Gate
			if strained {
				g.PushBack()
			}
			g.GiveWay()
			began := time.Now()
			for range 2 {
				_, err := g.Enter(t.Context(), "cluster")
				require.NoError(t, err)
			}
			assert.Equal(t, want, time.Since(began))
		})
	}
}

func TestAWorkerWhoseGateHasAQueueSeldomPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Gate
		fixed, err := worker.NewFixedSizeTuner(worker.FixedSizeTunerOptions{})
		require.NoError(t, err)
		slots := g.Tuner(fixed).GetActivityTaskSlotSupplier()
		poll := func() time.Duration {
			began := time.Now()
			_, err := slots.ReserveSlot(t.Context(), nil)
			require.NoError(t, err)
			return time.Since(began)
		}
		assert.Zero(t, poll()+poll())
		fill(t, &g)
		go func() { _, _ = g.Enter(t.Context(), "cluster") }()
		synctest.Wait()
		assert.Equal(t, longestPollGap, poll())
	})
}
