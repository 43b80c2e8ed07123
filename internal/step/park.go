package step

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/decom/decom/internal/teardown"
)

const (
	// A parked step makes its next pass between these times after the last. The shorter keeps a day's passes below 5,000,
	// each of which Temporal Cloud bills. The longer leaves time to go on within 20 s of what it waited for.
	shortestParking = 17400 * time.Millisecond
	longestParking  = 18400 * time.Millisecond
	// parkedRound is the most that one parking and its pass usually take.
	parkedRound = 20 * time.Second
	// briefestParking is worth its cost. A step that needs its next pass sooner stays in its activity.
	briefestParking = 2 * time.Second
)

func (e *Execution) parked() bool { return e.stirred.IsZero() }

// noteStir ends the parking of a step that has come further. One blocker that follows another does not count.
func (e *Execution) noteStir(before teardown.Progress, err error) {
	_, waits := errors.AsType[*teardown.Waiting](err)
	if p := &e.progress; p.Affected != before.Affected || waits && (p.Awaited != before.Awaited || before.Blocker != nil) {
		e.stirred, p.Parked = time.Now(), teardown.Parking{}
	}
}

// Park returns how long the step can do without a worker, or 0 if it is to stay in its activity. It is parked once it
// has come no further for the time of patience, and its progress then says so.
func (e *Execution) Park(patience time.Duration, attempt int32) time.Duration {
	if !e.parked() && time.Since(e.stirred) < patience {
		return 0
	}
	delay := shortestParking + rand.N(longestParking-shortestParking)
	if waited := time.Since(e.began); !e.parked() || waited < delay {
		// Steps that began together are spread out, and one that was parked early is not kept for longer than it has waited.
		delay = min(delay, waited)
		delay = max(delay-rand.N(delay/2+1), briefestParking)
	}
	delay = max(delay, e.next.atLeast)
	if due := e.next.due; !due.IsZero() {
		delay = min(delay, time.Until(due))
	}
	if delay < briefestParking {
		return 0
	}
	if !e.parked() {
		e.progress.Parked = teardown.Parking{Began: e.began.UTC(), At: time.Now().UTC(), Attempt: attempt}
		e.publish()
	}
	return delay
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
