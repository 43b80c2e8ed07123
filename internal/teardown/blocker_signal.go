package teardown

import (
	"fmt"
	"hash/fnv"
	"time"
)

// BlockerSignal is the signal by which a step tells its workflow what blocks it. It changes only what the run displays.
const BlockerSignal = "blocker"

// BlockerUpdate is that signal's payload. Blocker is nil when the step goes on again.
type BlockerUpdate struct {
	Step    Step     `json:"step"`
	Blocker *Blocker `json:"blocker,omitempty"`
}

// A signal costs five history events. The gap between signals doubles up to longestGap, so that a blocker that never
// stops changing costs 40 events a day.
const (
	firstGap   = 250 * time.Millisecond
	doublings  = 16
	longestGap = 3 * time.Hour
)

// LastSignal records the last blocker signal that a step sent. It is part of the heartbeat, so that a worker which
// takes the step over keeps the same gap between signals.
type LastSignal struct {
	// Digest is a hash of the blocker that was sent, and is empty for none.
	Digest string    `json:"digest,omitempty"`
	Count  int       `json:"count,omitempty"`
	At     time.Time `json:"at,omitzero"`
}

// SignalOf returns the LastSignal of a step whose workflow already knows this blocker.
func SignalOf(blocker *Blocker) LastSignal {
	if blocker == nil {
		return LastSignal{}
	}
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(string(blocker.Reason) + blocker.Error()))
	return LastSignal{Digest: fmt.Sprintf("%x", sum.Sum64())}
}

// Due reports whether the blocker differs from the last one sent, and the gap since that signal has passed.
func (s LastSignal) Due(blocker *Blocker, now time.Time) bool {
	return now.Sub(s.At) >= min(firstGap<<min(max(s.Count, 0), doublings), longestGap) && s.Digest != SignalOf(blocker).Digest
}

// After returns the LastSignal once this blocker has been sent.
func (s LastSignal) After(blocker *Blocker, now time.Time) LastSignal {
	return LastSignal{Digest: SignalOf(blocker).Digest, Count: s.Count + 1, At: now}
}
