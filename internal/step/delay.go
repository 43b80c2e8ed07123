package step

import (
	"context"
	"errors"
	"time"

	"github.com/decom/decom/internal/teardown"
)

const (
	// Between passes a step waits a quarter of the time that it has waited so far, within these bounds.
	shortestDelay = 200 * time.Millisecond
	longestDelay  = 10 * time.Second
	// watchedDelay is the shortest for a wait whose end a watch will report.
	watchedDelay = time.Second
	// infraDelay is the shortest for a wait that nothing but the InfraMachine's deletion ends.
	infraDelay = 5 * time.Second
	// longestPrelude is how long a step puts its first pass off for that deletion. The pass then reports what is in the way.
	longestPrelude = 2 * time.Second
	// EventDelay merges a burst of events into one pass.
	EventDelay = 25 * time.Millisecond
)

// nextPass is what the last pass says about the next one.
type nextPass struct {
	atLeast, atMost time.Duration
	// due, if set, is when the step needs its next pass, even if it is parked.
	due time.Time
	// raced means that the pass met a change, and has not found out what the step waits for.
	raced bool
	// machine is the latest reading, and wishes say what of it to watch.
	machine                                      teardown.Machine
	wishes                                       wishes
	watchingMachine, watchingInfra, watchingNode bool
}

// wishes are what a step asks of the next pass.
type wishes struct {
	notBefore, within         time.Duration
	by                        time.Time
	watchNode, watchOnlyInfra bool
}

// LookAgainBy brings the next pass forward to a time that no event marks, such as the end of a timeout.
func (v *View) LookAgainBy(deadline time.Time) {
	if v.wishes.by.IsZero() || deadline.Before(v.wishes.by) {
		v.wishes.by = deadline
	}
}

// KeepLooking brings the next pass forward to check on something that no event reports. It does not keep a step from
// being parked.
func (v *View) KeepLooking(interval time.Duration) { v.wishes.within = interval }

// BackOff keeps even an event from starting the next pass sooner than this.
func (v *View) BackOff(delay time.Duration) { v.wishes.notBefore = delay }

// WatchNode starts the next pass as soon as the Machine's Node or one of its Pods changes.
func (v *View) WatchNode() { v.wishes.watchNode = true }

// WatchOnlyInfraDeletion spares the passes that Cluster API's own writes to the Machine would start.
func (v *View) WatchOnlyInfraDeletion() { v.wishes.watchOnlyInfra = true }

// WaitsFirst reports whether even the first pass has a Delay, since it would only find that the step must wait.
func (e *Execution) WaitsFirst() bool {
	in, fresh := e.input, e.progress.Awaited == "" && e.progress.Blocker == nil && !e.progress.Acted
	if !e.step.FollowsInfraDeletion || !fresh || in.Urgent() || !in.Inventory.DrainReleased || in.Inventory.Infra.UID == "" {
		return false
	}
	e.next = nextPass{atMost: longestPrelude, wishes: wishes{watchOnlyInfra: true}}
	e.next.machine.Target, e.next.machine.Infra.Ref = in.Machine, in.Inventory.Infra
	return true
}

func (n *nextPass) follow(v *View, err error) {
	waited := time.Since(v.Began)
	n.machine, n.wishes = v.Machine, v.wishes
	n.atLeast, n.raced = v.wishes.notBefore, errors.Is(err, teardown.ErrChanged)
	// A drain is driven by its Pods, and asks the cloud only now and then.
	if v.cloud.session != nil && v.Step != teardown.Drain && !n.raced {
		n.atLeast = max(n.atLeast, cloudDelay(v.Traits().PollInterval, waited))
	}
	watched := v.cloud.session == nil && v.etcd.client == nil && (v.workload.cluster == nil || v.wishes.watchNode)
	n.atMost = delayAfter(err, waited, watched)
	waiting, waits := errors.AsType[*teardown.Waiting](err)
	switch {
	case waits && waiting.AtMost > 0:
		v.LookAgainBy(time.Now().Add(n.atMost))
	case v.wishes.watchOnlyInfra && waits:
		n.atMost = max(n.atMost, infraDelay)
	}
	if v.wishes.within > 0 {
		n.atMost = min(n.atMost, v.wishes.within)
	}
	if n.due = v.wishes.by; !n.due.IsZero() {
		n.atMost = min(n.atMost, max(time.Until(n.due), EventDelay))
	}
}

// cloudDelay keeps a step that is stuck for hours from using up the cloud account's API limit.
func cloudDelay(pollInterval, waited time.Duration) time.Duration {
	if waited < pollInterval {
		// Most changes take a cloud only seconds.
		pollInterval /= 3
	}
	return min(max(waited/16, pollInterval), 8*pollInterval)
}

// delayAfter takes watched to mean that the pass looked only at things whose changes a watch reports.
func delayAfter(err error, waited time.Duration, watched bool) time.Duration {
	delay := min(max(waited/4, shortestDelay), longestDelay)
	waiting, waits := errors.AsType[*teardown.Waiting](err)
	switch {
	case waits && waiting.AtMost > 0:
		return min(delay, waiting.AtMost)
	case errors.Is(err, teardown.ErrChanged):
		return min(max(waited/16, EventDelay), longestDelay)
	case waits && watched:
		return max(delay, watchedDelay)
	}
	return delay
}

// Delay returns the time until the next pass. An event may shorten it from atMost to atLeast.
func (e *Execution) Delay() (atLeast, atMost time.Duration) {
	return e.next.atLeast, max(e.next.atLeast, e.next.atMost)
}

// Watch starts the watches that the passes so far have needed. They call changed until ctx ends.
func (e *Execution) Watch(ctx context.Context, changed func()) {
	n := &e.next
	switch {
	case n.machine.Target.UID == "" || n.watchingMachine:
	case !n.wishes.watchOnlyInfra:
		n.watchingMachine = true
		e.runner.Machines.Watch(ctx, n.machine, changed)
	case !n.watchingInfra:
		n.watchingInfra = true
		e.runner.Machines.WatchInfraDeletion(ctx, n.machine, changed)
	}
	if !n.wishes.watchNode || n.watchingNode {
		return
	}
	dialling, cancel := context.WithTimeout(ctx, workloadTimeout)
	defer cancel()
	// The watch outlives the pass, so it needs a connection of its own. Without one, the step still polls.
	if cluster, err := e.runner.Dial(dialling, n.machine.Target); err == nil {
		n.watchingNode = true
		context.AfterFunc(ctx, cluster.Close)
		cluster.Watch(ctx, n.machine.NodeName, changed)
	}
}
