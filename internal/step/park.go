package step

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/decom/decom/internal/teardown"
)

const (
	// A parked step makes its next pass between these times after the last. The shorter keeps a day's passes below 5,000,
	// each of which Temporal Cloud bills. The longer leaves time to go on within 20 s of what it waited for.
	shortestParking = 17400 * time.Millisecond
	longestParking  = 18400 * time.Millisecond
	longestBackOff  = 15 * time.Minute
	// A step is parked for at most as long as it has waited. On a busy worker, one that is blocked may be parked for
	// blockedBackOff times that, since its passes would otherwise cost more than the rest of its run.
	blockedBackOff = 8
	// parkedRound is the most that one parking and its pass usually take.
	parkedRound = 20 * time.Second
	// briefestParking is worth its cost. A step that needs its next pass sooner stays in its activity.
	briefestParking = 2 * time.Second
)

func (e *Execution) parked() bool { return e.stirred.IsZero() }

// noteStir ends the parking of a step that has come further. One blocker that follows another does not count, and
// neither does a blocked drain's eviction of Pods that came while it ran.
func (e *Execution) noteStir(before teardown.Progress, err error) {
	_, waits := errors.AsType[*teardown.Waiting](err)
	p := &e.progress
	inVain := !waits && !slices.Equal(p.Arrivals.Owners, before.Arrivals.Owners)
	if p.Affected != before.Affected && !inVain || waits && (p.Awaited != before.Awaited || before.Blocker != nil) {
		e.stirred, p.Parked = time.Now(), teardown.Parking{}
	}
}

// ParkingTerms are what a worker says of itself when a step may be parked.
type ParkingTerms struct {
	// Patience is how long a step stays that comes no further.
	Patience time.Duration
	// Busy is how long the worker has had more work than it can do. A step backs off for as long, so that thousands of blocked ones
	// leave room for the runs that can go on.
	Busy time.Duration
	// Attempt is the number of the activity's attempt.
	Attempt int32
}

// Park returns how long the step can do without a worker, or 0 if it is to stay in its activity. The progress of a step
// that is parked says so.
func (e *Execution) Park(terms ParkingTerms) time.Duration {
	// The next attempt could not learn the VM's last state again.
	if e.next.raced || e.finalVM != "" || !e.parked() && time.Since(e.stirred) < terms.Patience {
		return 0
	}
	delay, atMost := shortestParking+rand.N(longestParking-shortestParking), time.Since(e.began)
	if terms.Busy > 0 && e.progress.Blocker != nil {
		atMost *= blockedBackOff
	}
	switch backOff := spread(min(atMost, terms.Busy, longestBackOff)); {
	case backOff > delay:
		delay = backOff
	case !e.parked() || atMost < delay:
		delay = spread(min(atMost, delay))
	}
	delay = max(delay, e.next.atLeast)
	if due := e.next.due; !due.IsZero() {
		delay = min(delay, time.Until(due))
	}
	if delay < briefestParking {
		return 0
	}
	if !e.parked() {
		e.progress.Parked = teardown.Parking{Began: e.began.UTC(), At: time.Now().UTC(), Attempt: terms.Attempt}
		e.publish()
	}
	return delay
}

// spread keeps the steps that began together from returning together. The delay is negative if the step began on a worker
// whose clock is ahead.
func spread(delay time.Duration) time.Duration {
	return max(delay-rand.N(max(delay, 0)/2+1), briefestParking)
}

// Resume returns the progress with which an attempt goes on. A parked step's time counts only as far as its attempts
// account for it, so that no timeout passes while Temporal or the workers are away.
func Resume(last teardown.Progress, attempt int32) teardown.Progress {
	parked := &last.Parked
	if parked.Began.IsZero() {
		return last
	}
	away := time.Since(parked.At) - time.Duration(attempt-parked.Attempt)*parkedRound
	if away > PassTimeout {
		parked.Began, parked.At = parked.Began.Add(away), parked.At.Add(away)
	}
	return last
}
