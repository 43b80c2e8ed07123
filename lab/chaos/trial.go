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

// testCase is one fault at one point of one scenario.
type testCase struct {
	scenario *scenario
	fault    *fault
	point    point
	// tries counts the earlier runs that did not reach the point.
	tries int
}

func (tc testCase) name() string {
	if tc.point.name == "" {
		return tc.scenario.name + "/" + tc.fault.name
	}
	return tc.scenario.name + "/" + tc.fault.name + "/" + tc.point.name
}

// newRand returns a generator that depends only on the seed and a name, so a run that is repeated alone gets the same
// numbers.
func newRand(seed uint64, name string) *rand.Rand {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name)) // Writing to a hash never fails.
	return rand.New(rand.NewPCG(seed, hash.Sum64()))
}

// trial is one run of a test case, on a machine of its own.
type trial struct {
	testCase
	shard   *shard
	machine *lab.Machine
	run     check.Run

	mu  sync.Mutex
	rng *rand.Rand
	// names are the names and IDs by which a call can refer to this machine.
	names []string
	// requested is zero until the request is made.
	requested   time.Time
	annotations map[string]map[string]string // by resource, since a Machine and a Lease both have the record
	counts      map[string]int
	effects     []point
	notes       []string
	// armed lasts until the fault has been injected at the point. disturbed is set when a cut or a flaky cloud hit a call of
	// this run.
	armed, injected, disturbed bool
	held                       *hold
}

// hold is a call that waits at its trial's point.
type hold struct {
	since time.Time
	// caller ends when nobody waits for the reply any more.
	caller context.Context
	// proceed receives whether the call goes on.
	proceed chan bool
}

func newTrial(tc testCase, sh *shard, seed uint64) *trial {
	return &trial{
		testCase: tc, shard: sh, rng: newRand(seed, tc.name()), armed: tc.fault.inject != nil,
		annotations: map[string]map[string]string{}, counts: map[string]int{},
	}
}

func (t *trial) random() float64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.rng.Float64()
}

func (t *trial) between(least, most time.Duration) time.Duration {
	return least + time.Duration(t.random()*float64(most-least))
}

// markDisturbed notes that a fault hit a call of the trial. It accepts a nil trial, for a call that belongs to no trial.
func (t *trial) markDisturbed() {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.disturbed = true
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

// nameOf returns the name of the point that a call is. Only the calls that took effect are counted, so a write conflict
// changes no name. The caller holds mu.
func (t *trial) nameOf(c call) string {
	kind := c.kind(t.annotations[resourceOf(c.path)])
	if earlier := t.counts[kind]; earlier > 0 {
		return fmt.Sprintf("%s#%d", kind, earlier+1)
	}
	return kind
}

// beforeEffect reports whether a side effect is to be sent. At the trial's point it waits for the fault.
func (t *trial) beforeEffect(caller context.Context, c call) bool {
	t.mu.Lock()
	name := t.nameOf(c)
	t.mu.Unlock()
	return t.fault.after || t.holdAt(caller, name)
}

var uuids = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// afterEffect notes a side effect, and reports whether its reply is to be sent.
func (t *trial) afterEffect(caller context.Context, c call, reply []byte) bool {
	t.mu.Lock()
	name := t.nameOf(c)
	t.counts[c.kind(t.annotations[resourceOf(c.path)])]++
	t.effects = append(t.effects, point{name, time.Since(t.requested)})
	t.noteAnnotations(c)
	if c.method == http.MethodPost && c.api != etcdAPI {
		// Later calls name a Lease or a cloud job only by the ID that it was given here. The IDs that the call brought
		// along may be those of the cluster and of other machines.
		t.names = append(t.names, slices.DeleteFunc(uuids.FindAllString(string(reply), -1), c.mentions)...)
	}
	t.mu.Unlock()
	t.note("took effect: %s", name)
	return !t.fault.after || t.holdAt(caller, name)
}

// noteAnnotations remembers the values that a patch has written. The caller holds mu.
func (t *trial) noteAnnotations(c call) {
	resource := resourceOf(c.path)
	if t.annotations[resource] == nil {
		t.annotations[resource] = map[string]string{}
	}
	for key, value := range c.patch().Metadata.Annotations {
		if value != nil {
			t.annotations[resource][key] = *value
		}
	}
}

// holdAt blocks until the fault is injected if name is the trial's point, and reports whether the call goes on. At any other
// point it returns true at once.
func (t *trial) holdAt(caller context.Context, name string) bool {
	t.mu.Lock()
	if !t.armed || t.held != nil || name != t.point.name {
		t.mu.Unlock()
		return true
	}
	h := &hold{since: time.Now(), caller: caller, proceed: make(chan bool, 1)}
	t.held = h
	t.mu.Unlock()
	select {
	case proceed := <-h.proceed:
		return proceed
	case <-caller.Done():
	}
	t.mu.Lock()
	unclaimed := t.held == h
	if unclaimed {
		t.held = nil
	}
	t.mu.Unlock()
	return !unclaimed && <-h.proceed
}

// waiting returns since when a call has been held, or a zero time, and whether the fault has yet to be injected.
func (t *trial) waiting() (since time.Time, armed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held != nil && t.held.caller.Err() == nil {
		since = t.held.since
	}
	return since, t.armed
}

// claim takes the held call for an injection. It returns nil unless the caller still waits.
func (t *trial) claim() *hold {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.held
	if h == nil || h.caller.Err() != nil {
		return nil
	}
	t.held, t.armed, t.injected = nil, false, true
	return h
}

// disarm lets the run go on with no fault of its own.
func (t *trial) disarm() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held != nil {
		t.held.proceed <- true
	}
	t.held, t.armed = nil, false
}

// faulted reports whether the fault that was planned for this run has hit it.
func (t *trial) faulted() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.fault.flaky || t.fault.cuts != "" {
		return t.disturbed && (t.injected || t.fault.flaky)
	}
	return t.injected
}
