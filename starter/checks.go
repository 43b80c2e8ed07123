package starter

import (
	"maps"
	"sync"
	"time"

	"github.com/decom/decom/internal/teardown"
)

// checkSpacing bounds the looks at all open runs together. With hundreds open, a worker's comes less often than openRunCheck.
const checkSpacing = 250 * time.Millisecond

// checks remembers when each run is next due a look in Temporal. A deletion changes its Machine a dozen times,
// and few of those changes say anything about its run.
type checks struct {
	mu   sync.Mutex
	next map[teardown.Target]check
}

type check struct {
	about occasion
	pause time.Duration
	due   time.Time
}

// occasion is all of a Machine on which the need for a run depends. When it changes, a look is due at once.
type occasion struct {
	wanted, open teardown.Trigger
	request      string
}

func occasionOf(m teardown.Machine, wanted teardown.Trigger) occasion {
	return occasion{wanted: wanted, open: m.Record.Open, request: m.Health.Request}
}

// rest returns how long the last look still holds, or 0. It is at most openRunCheck, after which recountHolds would ask
// the API server whether the Machine still exists.
func (c *checks) rest(m teardown.Machine, wanted teardown.Trigger) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last := c.next[m.Target]; last.about == occasionOf(m, wanted) {
		return min(max(time.Until(last.due), 0), openRunCheck)
	}
	return 0
}

// noted reports whether the last look had the same occasion.
func (c *checks) noted(m teardown.Machine, wanted teardown.Trigger) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.next[m.Target].about == occasionOf(m, wanted)
}

// note takes down a look that found a run open, and returns the rest until the next. A run that has yet to begin
// is looked at ever less often: it waits for a worker or a cloud, and so may hundreds of others.
func (c *checks) note(m teardown.Machine, wanted teardown.Trigger, pause time.Duration) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	about := occasionOf(m, wanted)
	if last := c.next[m.Target]; last.about == about && about.open == "" {
		pause = min(max(pause, 2*last.pause), openRunCheck)
	}
	if crowded := time.Duration(len(c.next)) * checkSpacing; crowded > openRunCheck && !m.ControlPlane {
		pause = crowded
	}
	if c.next == nil {
		c.next = map[teardown.Target]check{}
	}
	c.next[m.Target] = check{about: about, pause: pause, due: time.Now().Add(pause)}
	return min(pause, openRunCheck)
}

// prune forgets the Machines that no longer come back for their look.
func (c *checks) prune() {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.next, func(_ teardown.Target, last check) bool { return time.Since(last.due) > openRunCheck })
}
