package outage

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAnUnbrokenSeriesOfFailuresCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock Clock
		var up atomic.Bool
		go clock.Watch(t.Context(), func(context.Context) error {
			if up.Load() {
				return nil
			}
			return errors.New("away")
		})
		after := func(d time.Duration) time.Duration {
			time.Sleep(d)
			synctest.Wait()
			return clock.Lasted()
		}
		assert.Equal(t, time.Minute, after(time.Minute))
		assert.False(t, clock.Up())
		up.Store(true)
		assert.Zero(t, after(whileDown))
		assert.True(t, clock.Up())
		up.Store(false)
		assert.Equal(t, 3*time.Second, after(whileUp+3*time.Second))
	})
}
