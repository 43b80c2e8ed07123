package step_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// parker takes a step through the attempts that Temporal would give it.
type parker struct {
	t         *testing.T
	why       error
	look      func(*step.View)
	terms     step.ParkingTerms
	execution *step.Execution
	// waited is what the last pass saw of the time since the step began.
	waited time.Duration
}

func newParker(t *testing.T, why error) *parker {
	p := &parker{t: t, why: why, look: func(*step.View) {}, terms: step.ParkingTerms{Patience: time.Minute}}
	p.attempt(teardown.Progress{})
	return p
}

func (p *parker) attempt(last teardown.Progress) {
	p.terms.Attempt++
	p.execution, _ = resume(p.t, teardown.Drain, step.Resume(last, p.terms.Attempt), func(_ context.Context, v *step.View) step.Decision {
		p.waited = time.Since(v.Began)
		p.look(v)
		return step.Wait(p.why)
	})
}

// pass makes one, and then waits as the activity or Temporal would. It returns how long the step was parked.
func (p *parker) pass() time.Duration {
	_, err := p.execution.Pass(p.t.Context())
	require.Error(p.t, err)
	delay := p.execution.Park(p.terms)
	if delay == 0 {
		_, atMost := p.execution.Delay()
		time.Sleep(atMost)
		return 0
	}
	time.Sleep(delay)
	p.attempt(*p.execution.Unfinished().Unfinished)
	return delay
}

// untilParked returns how long the step stayed in its activity.
func (p *parker) untilParked() time.Duration {
	for began := time.Now(); ; {
		if stayed := time.Since(began); p.pass() > 0 {
			return stayed
		}
	}
}

var blockedByQuorum = teardown.Block(teardown.ReasonQuorum, "it", "wait")

func TestABlockedStepMakesUnder5000PassesADayAndNoneMoreThan19SecondsApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newParker(t, blockedByQuorum)
		assert.InDelta(t, 65, p.untilParked().Seconds(), 5)
		began, delays := time.Now(), map[time.Duration]bool{}
		const passes = 200
		for range passes {
			delay := p.pass()
			require.Positive(t, delay)
			require.Less(t, delay, 19*time.Second)
			delays[delay] = true
		}
		assert.Less(t, 24*time.Hour/(time.Since(began)/passes), time.Duration(4900))
		assert.Greater(t, len(delays), passes/2, "the delays have jitter")
		assert.Greater(t, p.waited, time.Since(began), "its timeouts keep running")
	})
}

func TestAParkedStepThatComesFurtherStaysAgain(t *testing.T) {
	for name, c := range map[string]struct {
		first, then error
		stays       bool
	}{
		"another wait":           {teardown.Wait("3 Pods"), teardown.Wait("2 Pods"), true},
		"a wait after a blocker": {blockedByQuorum, teardown.Wait("2 Pods"), true},
		"the same wait":          {teardown.Wait("3 Pods"), teardown.Wait("3 Pods"), false},
		"another blocker":        {blockedByQuorum, teardown.Block(teardown.ReasonEviction, "it", "wait"), false},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := newParker(t, c.first)
			p.untilParked()
			p.why = c.then
			assert.Equal(t, c.stays, p.untilParked() >= time.Minute, name)
		})
	}
}

func TestParkingKeepsAStepsOwnTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newParker(t, blockedByQuorum)
		p.untilParked()
		p.look = func(v *step.View) { v.LookAgainBy(time.Now().Add(5 * time.Second)) }
		assert.Equal(t, 5*time.Second, p.pass())
		p.look = func(v *step.View) { v.BackOff(time.Minute) }
		assert.Equal(t, time.Minute, p.pass())
		p.look = func(*step.View) {}
		for _, p.why = range []error{teardown.ErrChanged, &teardown.Waiting{AtMost: time.Second}} {
			for range 100 {
				require.Zero(t, p.pass(), "a step that needs its next pass at once is not parked")
			}
		}
	})
}

func TestOnABusyWorkerABlockedStepBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newParker(t, blockedByQuorum)
		p.terms.Patience, p.terms.Busy = 3*time.Second, time.Hour
		assert.Less(t, p.untilParked(), 5*time.Second)
		passes := 0
		for began := time.Now(); time.Since(began) < 5*time.Minute; passes++ {
			p.pass()
		}
		assert.LessOrEqual(t, passes, 3, "thousands of blocked steps must leave room for new runs")
		for range 50 {
			require.LessOrEqual(t, p.pass(), 15*time.Minute)
		}
		assert.Greater(t, p.pass(), 7*time.Minute)
		for _, p.terms.Busy = range []time.Duration{0, 10 * time.Second} {
			assert.InDelta(t, 18, p.pass().Seconds(), 1, "a busy moment does not delay a step that has waited for long")
		}
	})
}

func TestOnABusyWorkerAStepThatOnlyWaitsIsParkedNoLongerThanItHasWaited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newParker(t, &teardown.Waiting{For: "the Pods to stop"})
		p.terms.Patience, p.terms.Busy = 3*time.Second, time.Hour
		began := time.Now()
		for range 7 {
			waited := time.Since(began)
			require.LessOrEqual(t, p.pass(), waited)
		}
	})
}

func TestAStepThatChecksOnSomethingIsParkedAllTheSame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newParker(t, blockedByQuorum)
		p.look = func(v *step.View) { v.KeepLooking(time.Second) }
		passes := 0
		for ; passes < 100 && p.pass() == 0; passes++ {
			_, atMost := p.execution.Delay()
			require.LessOrEqual(t, atMost, time.Second)
		}
		assert.InDelta(t, 70, passes, 15)
	})
}

func TestAStepThatKnowsItsVMsLastStateIsNotParked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newParker(t, blockedByQuorum)
		p.look = func(v *step.View) { v.Conclude(teardown.PowerGone) }
		for range 100 {
			require.Zero(t, p.pass())
		}
	})
}

func TestAStepThatWasParkedByAWorkerWhoseClockIsAheadIsParkedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, ahead := newParker(t, blockedByQuorum), time.Now().Add(time.Minute)
		p.attempt(teardown.Progress{Parked: teardown.Parking{Began: ahead, At: ahead, Attempt: 1}})
		assert.Positive(t, p.pass())
	})
}

func TestNoTimeoutPassesWhileAParkedStepHasNoWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newParker(t, blockedByQuorum)
		p.untilParked()
		progress := *p.execution.Unfinished().Unfinished
		time.Sleep(24 * time.Hour)
		p.attempt(progress)
		p.pass()
		assert.InDelta(t, 90, p.waited.Seconds(), 30)
	})
}
