package starter

import (
	"maps"
	"sync"
	"time"

	"github.com/decom/decom/internal/teardown"
)

// checkSpacing bounds the rate of checks over all open runs. With hundreds of runs open, the run of a worker machine is
// therefore checked less often than openRunCheck.
const checkSpacing = 250 * time.Millisecond

// checks remembers when the starter must next ask Temporal whether each run is open. A deletion changes its Machine a
// dozen times, and few of those changes say anything about its run.
type checks struct {
	mu   sync.Mutex
	next map[teardown.Target]check
}

type check struct {
	inputs   runInputs
	interval time.Duration
	due      time.Time
}

// runInputs are the facts of a Machine that decide whether it needs a run. When they change, a check is due at once.
type runInputs struct {
	wanted, open teardown.Trigger
	request      string
}

func runInputsOf(m teardown.Machine, wanted teardown.Trigger) runInputs {
	return runInputs{wanted: wanted, open: m.Record.Open, request: m.Health.Request}
}

// untilDue returns the time until the next check, or 0 if one is due. It is at most openRunCheck, after which
// recountHolds would ask the API server whether the Machine still exists.
func (c *checks) untilDue(m teardown.Machine, wanted teardown.Trigger) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last := c.next[m.Target]; last.inputs == runInputsOf(m, wanted) {
		return min(max(time.Until(last.due), 0), openRunCheck)
	}
	return 0
}

// noted reports whether the last check was made for the same runInputs.
func (c *checks) noted(m teardown.Machine, wanted teardown.Trigger) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.next[m.Target].inputs == runInputsOf(m, wanted)
}

// note records a check that found a run open, and returns the time until the next one. A run that has yet to begin is
// checked ever less often, since it waits for a worker or a cloud, and so may hundreds of others.
func (c *checks) note(m teardown.Machine, wanted teardown.Trigger, interval time.Duration) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	inputs := runInputsOf(m, wanted)
	if last := c.next[m.Target]; last.inputs == inputs && inputs.open == "" {
		interval = min(max(interval, 2*last.interval), openRunCheck)
	}
	if spread := time.Duration(len(c.next)) * checkSpacing; spread > openRunCheck && !m.ControlPlane {
		interval = spread
	}
	if c.next == nil {
		c.next = map[teardown.Target]check{}
	}
	c.next[m.Target] = check{inputs: inputs, interval: interval, due: time.Now().Add(interval)}
	return min(interval, openRunCheck)
}

// prune forgets the Machines whose check is long overdue, since they are gone or need no run any more.
func (c *checks) prune() {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.next, func(_ teardown.Target, last check) bool { return time.Since(last.due) > openRunCheck })
}
