package teardown

import (
	"cmp"
	"fmt"
	"time"
)

// ReasonStalled means that a wait makes no progress, as when a native controller is stuck.
const ReasonStalled Reason = "Stalled"

// stallTimeout is longer than anything that a cloud or a controller takes while it works.
const stallTimeout = 10 * time.Minute

// Waiting is a delay that should end without anybody's help. A change in For counts as progress, and a step that
// makes none for too long is blocked.
type Waiting struct {
	For string
	// Cause, if set, is what the awaited party says of its own work.
	Cause string
	// AtMost, if set, bounds the time until the step checks again.
	AtMost time.Duration
	// StallsAfter, if set, replaces the usual time without progress after which the wait needs a person.
	StallsAfter time.Duration
	// Reason and Fix, if set, are those of the blocker that the wait then becomes.
	Reason Reason
	Fix    string
}

// Wait returns a Waiting as an error. The text is shown after the words "waiting for".
func Wait(format string, args ...any) error { return &Waiting{For: fmt.Sprintf(format, args...)} }

func (w *Waiting) Error() string {
	if w.Cause == "" {
		return "waiting for " + w.For
	}
	return "waiting for " + w.For + ": " + w.Cause
}

// StallsAt returns when a wait that began at the given time needs a person.
func (w *Waiting) StallsAt(began time.Time) time.Time {
	return began.Add(cmp.Or(w.StallsAfter, stallTimeout))
}

// Stalled returns the blocker that the wait becomes.
func (w *Waiting) Stalled() error {
	return Block(cmp.Or(w.Reason, ReasonStalled), "still "+w.Error(),
		cmp.Or(w.Fix, "find out from that system's own status or log what holds it up; the step goes on by itself"))
}
