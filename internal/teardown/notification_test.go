package teardown

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// told plays an hour second by second, and returns the seconds at which people hear of each reason.
func told(state func(second int) (blocked Reason, evicted int)) map[Reason]int {
	var notices Notices
	var progress Progress
	began, sent := time.Now(), map[Reason]int{}
	for second := range 3600 {
		now := began.Add(time.Duration(second) * time.Second)
		reason, evicted := state(second)
		if progress.Affected = evicted; reason != "" {
			progress.Blocker = &Blocker{Reason: reason}
		} else if progress.Blocker != nil {
			progress.Blocker, progress.Blockages = nil, []Blockage{{Until: now}}
		}
		if notices = notices.Following(progress, time.Minute, now); notices.Due(progress.Blocker, time.Minute, now) {
			if _, again := sent[reason]; again {
				return nil
			}
			sent[reason], notices.Sent = second, append(slices.Clip(notices.Sent), reason)
		}
	}
	return sent
}

func TestABlockerIsToldOnceWhenItLasts(t *testing.T) {
	every := func(period int, reasons ...Reason) func(int) (Reason, int) {
		return func(second int) (Reason, int) { return reasons[second/period%len(reasons)], 0 }
	}
	for name, c := range map[string]struct {
		state func(int) (Reason, int)
		want  map[Reason]int
	}{
		"one that stands":               {every(1, ReasonQuorum), map[Reason]int{ReasonQuorum: 60}},
		"one that flaps":                {every(2, ReasonWorkloadAPI, ""), map[Reason]int{ReasonWorkloadAPI: 60}},
		"two that take turns":           {every(1, ReasonEviction, ReasonVolumes), map[Reason]int{ReasonEviction: 60, ReasonVolumes: 61}},
		"short ones that are far apart": {every(30, ReasonCloudUnavailable, "", "", "", ""), map[Reason]int{}},
		"an approval":                   {every(1, ReasonApproval), map[Reason]int{ReasonApproval: 0}},
		"a pause":                       {every(1, ReasonPaused), map[Reason]int{}},
		"a drain that a budget lets on": {func(second int) (Reason, int) { return ReasonEviction, second / 40 }, map[Reason]int{}},
	} {
		assert.Equal(t, c.want, told(c.state), name)
	}
}

func TestANotificationsIDIsThatOfItsRunStepAndReason(t *testing.T) {
	id := func(runID string, step Step, blocker Blocker) string {
		return NotifyOfBlocker(Target{}, runID, Inventory{}, step, blocker, time.Now()).ID
	}
	first := id("run", Drain, Blocker{Reason: ReasonEviction, What: "Pod a"})
	assert.Equal(t, first, id("run", Drain, Blocker{Reason: ReasonEviction, What: "Pod b"}))
	assert.NotContains(t, []string{
		id("next", Drain, Blocker{Reason: ReasonEviction}), id("run", DestroyVM, Blocker{Reason: ReasonEviction}), id("run", Drain, Blocker{Reason: ReasonVolumes}),
		NotifyOfEnd(Receipt{RunID: "run"}).ID,
	}, first)
}
