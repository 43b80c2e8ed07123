package clusterapi

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

func TestAHeartbeatsDrainClockCountsOnlyBetweenTheDeletionAndNow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		now := time.Now().UTC()
		for offset, want := range map[time.Duration]time.Time{-2 * time.Hour: now, -time.Minute: now.Add(-time.Minute), time.Minute: now} {
			v := &step.View{Machine: teardown.Machine{DeletedAt: now.Add(-time.Hour)}, Clocks: &teardown.Clocks{Drain: now.Add(offset)}}
			assert.Equal(t, want, newDrainPass(v).podsStarted, offset)
		}
	})
}
