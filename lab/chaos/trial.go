package chaos

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/chaos/check"
)

// point is a side effect of a clean run.
type point struct {
	name string
	// offset is how long after the request it came.
	offset time.Duration
}

// atRequest is the one point that is no call of decom's: just before the machine is deleted, or found unhealthy.
const atRequest = "request"

// aim is one fault, aimed at one point of one scenario.
type aim struct {
	scenario *scenario
	fault    *fault
	point    point
	// tries counts the earlier runs that did not reach the point.
	tries int
}

func (a aim) name() string {
	if a.point.name == "" {
		return a.scenario.name + "/" + a.fault.name
	}
	return a.scenario.name + "/" + a.fault.name + "/" + a.point.name
}

// dice depend on nothing but the seed and a name, so a run that is repeated alone gets the same ones.
func dice(seed uint64, name string) *rand.Rand {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name)) // A hash takes anything.
	return rand.New(rand.NewPCG(seed, hash.Sum64()))
}

// trial is one run of an aim, on a machine of its own.
type trial struct {
	aim
	lane    *lane
	machine *lab.Machine
	run     check.Run

	mu   sync.Mutex
	dice *rand.Rand
	// names are what a call about this machine mentions.
	names []string
	// asked is zero until the request is made.
	asked       time.Time
	annotations map[string]string
	counts      map[string]int
	effects     []point
	notes       []string
	// armed lasts until the fault has struck at the point. touched is set when a call of this run was disturbed.
	armed, struck, touched bool
	held                   *hold
}

// hold is a call that waits at its trial's point.
type hold struct {
	since time.Time
	// caller ends when nobody waits for the reply any more.
	caller context.Context
	// verdict says whether the call goes on.
	verdict chan bool
}

func newTrial(a aim, l *lane, seed uint64) *trial {
	return &trial{
		aim: a, lane: l, dice: dice(seed, a.name()), armed: a.fault.strike != nil,
		annotations: map[string]string{}, counts: map[string]int{},
	}
}

func (t *trial) roll() float64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.dice.Float64()
}

func (t *trial) between(least, most time.Duration) time.Duration {
	return least + time.Duration(t.roll()*float64(most-least))
}

// touch accepts a nil trial, for a call that belongs to none.
func (t *trial) touch() {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.touched = true
	}
}

// note adds a line to the journal of a run that breaks a rule.
func (t *trial) note(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.notes = append(t.notes, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (t *trial) isNamedIn(c call) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.names, c.mentions)
}

// nameOf needs mu. Only the calls that took effect are counted, so a conflict shifts no name.
func (t *trial) nameOf(c call) string {
	kind := c.kind(t.annotations)
	if earlier := t.counts[kind]; earlier > 0 {
		return fmt.Sprintf("%s#%d", kind, earlier+1)
	}
	return kind
}

// approach reports whether a side effect is to be sent. At the trial's point it waits for the fault.
func (t *trial) approach(caller context.Context, c call) bool {
	t.mu.Lock()
	name := t.nameOf(c)
	t.mu.Unlock()
	return t.fault.after || t.pass(caller, name)
}

var uuids = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// tookEffect notes a side effect, and reports whether its reply is to be sent.
func (t *trial) tookEffect(caller context.Context, c call, reply []byte) bool {
	t.mu.Lock()
	name := t.nameOf(c)
	t.counts[c.kind(t.annotations)]++
	t.effects = append(t.effects, point{name, time.Since(t.asked)})
	for key, value := range c.patch().Metadata.Annotations {
		if value != nil {
			t.annotations[key] = *value
		}
	}
	if c.method == http.MethodPost && c.api != etcdAPI {
		// Later calls name a Lease or a cloud job only by the ID that it was given here.
		t.names = append(t.names, uuids.FindAllString(string(reply), -1)...)
	}
	t.mu.Unlock()
	t.note("took effect: %s", name)
	return !t.fault.after || t.pass(caller, name)
}

// pass returns true at once, unless this is the point at which the fault is to strike.
func (t *trial) pass(caller context.Context, name string) bool {
	t.mu.Lock()
	if !t.armed || t.held != nil || name != t.point.name {
		t.mu.Unlock()
		return true
	}
	h := &hold{since: time.Now(), caller: caller, verdict: make(chan bool, 1)}
	t.held = h
	t.mu.Unlock()
	select {
	case goOn := <-h.verdict:
		return goOn
	case <-caller.Done():
	}
	t.mu.Lock()
	unclaimed := t.held == h
	if unclaimed {
		t.held = nil
	}
	t.mu.Unlock()
	return !unclaimed && <-h.verdict
}

// waiting returns since when a call has been held, or a zero time, and whether the fault has yet to strike.
func (t *trial) waiting() (since time.Time, armed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held != nil && t.held.caller.Err() == nil {
		since = t.held.since
	}
	return since, t.armed
}

// claim takes the held call for a strike. It returns nil unless the caller still waits.
func (t *trial) claim() *hold {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.held
	if h == nil || h.caller.Err() != nil {
		return nil
	}
	t.held, t.armed, t.struck = nil, false, true
	return h
}

// disarm lets the run go on with no fault of its own.
func (t *trial) disarm() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held != nil {
		t.held.verdict <- true
	}
	t.held, t.armed = nil, false
}

// faulted reports whether the fault that was aimed at this run has hit it.
func (t *trial) faulted() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.fault.flaky || t.fault.cuts != "" {
		return t.touched && (t.struck || t.fault.flaky)
	}
	return t.struck
}
