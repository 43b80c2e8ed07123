package starter

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

const (
	// With more than mostSingleChecks open runs, one list of them is cheaper than a question about each.
	mostSingleChecks = 40
	// longestUnasked bounds the trust in that list, which lags behind and may have missed a run's end.
	longestUnasked = 5 * time.Minute
)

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
	// asked is when Temporal last described the run.
	asked time.Time
	// urgent marks a run that is always checked by itself.
	urgent bool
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
	last, now := c.next[m.Target], runInputsOf(m, wanted)
	if begun := (runInputs{wanted: wanted, request: now.request}); last.inputs == begun && now.open == wanted && wanted != "" {
		// The run that was waited for has just marked its Machine, so it is open.
		last.inputs, last.interval, last.due = now, openRunCheck, time.Now().Add(openRunCheck)
		c.next[m.Target] = last
	}
	if last.inputs != now {
		return 0
	}
	return min(max(time.Until(last.due), 0), openRunCheck)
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
	if c.next == nil {
		c.next = map[teardown.Target]check{}
	}
	c.next[m.Target] = check{inputs: inputs, interval: interval, due: time.Now().Add(interval), asked: time.Now(), urgent: m.ControlPlane}
	return interval
}

// openIn counts the runs of a Machine's cluster that were open at their last check.
func (c *checks) openIn(machine teardown.Target) (open int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for other := range c.next {
		if other.Namespace == machine.Namespace && other.Cluster == machine.Cluster {
			open++
		}
	}
	return open
}

func (c *checks) many() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.next) > mostSingleChecks
}

// putOff spares the next check of each worker machine's run that is taken to be open.
func (c *checks) putOff(open func(workflowID string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for machine, last := range c.next {
		if !last.urgent && time.Since(last.asked) < longestUnasked && open(machine.WorkflowID()) {
			last.due = time.Now().Add(2 * openRunCheck)
			c.next[machine] = last
		}
	}
}

// forget drops the check of a Machine that has gone, of which Follow knows only the name.
func (c *checks) forget(gone teardown.Target) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.next, func(t teardown.Target, _ check) bool {
		return t.API == gone.API && t.Namespace == gone.Namespace && t.Name == gone.Name
	})
}

// listOpenRuns takes the place of hundreds of checks. If Temporal cannot even list the runs, it is not asked about each.
func (s *starter) listOpenRuns(ctx context.Context) {
	if s.checks.prune(); !s.checks.many() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, openRunCheck/2)
	defer cancel()
	open, err := runs.OpenIDs(ctx, s.Temporal)
	s.checks.putOff(func(workflowID string) bool { return err != nil || open.Has(workflowID) })
}

// prune forgets the Machines whose check is long overdue, since they are gone or need no run any more.
func (c *checks) prune() {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.next, func(_ teardown.Target, last check) bool { return time.Since(last.due) > openRunCheck })
}
