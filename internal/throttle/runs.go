package throttle

import (
	"maps"
	"sync"
	"time"
)

const (
	// MostRuns is how many deletions of one cluster may be making progress before a new one must wait.
	MostRuns = 32
	// StallTimeout is how long a deletion counts towards the limit without progress, so that blocked deletions do not
	// starve new ones.
	StallTimeout = 15 * time.Second
	// Postponed deletions are retried one after another, this far apart, so that they do not all return at once.
	spacing      = 400 * time.Millisecond
	shortestWait = time.Second
)

// RunLimit holds a new deletion back while many deletions of its cluster are under way. The key names the cluster. The
// zero value is ready to use.
type RunLimit struct {
	mu    sync.Mutex
	byKey map[string]*runGroup
}

type runGroup struct {
	// progressed has each deletion's last progress, by its ID.
	progressed map[string]time.Time
	lastReturn time.Time
}

// Progress counts a deletion as under way, whether or not there is room.
func (l *RunLimit) Progress(key, id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.of(key).progressed[id] = time.Now()
}

// Done stops counting a deletion.
func (l *RunLimit) Done(key, id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.of(key).progressed, id)
}

// Admit counts a new deletion as under way, if there is room or it counts already.
func (l *RunLimit) Admit(key, id string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	group := l.of(key)
	if _, counts := group.progressed[id]; !counts && len(group.progressed) >= MostRuns {
		return false
	}
	group.progressed[id] = time.Now()
	return true
}

// Postpone returns how long a deletion that was not admitted is to wait.
func (l *RunLimit) Postpone(key string) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	group := l.of(key)
	wait := max(time.Until(group.lastReturn)+spacing, shortestWait)
	group.lastReturn = time.Now().Add(wait)
	return wait
}

// of returns a cluster's group, and first forgets every deletion that has stalled. The caller holds mu.
func (l *RunLimit) of(key string) *runGroup {
	maps.DeleteFunc(l.byKey, func(_ string, group *runGroup) bool {
		maps.DeleteFunc(group.progressed, func(_ string, last time.Time) bool { return time.Since(last) >= StallTimeout })
		return len(group.progressed) == 0 && time.Now().After(group.lastReturn)
	})
	if l.byKey == nil {
		l.byKey = map[string]*runGroup{}
	}
	if l.byKey[key] == nil {
		l.byKey[key] = &runGroup{progressed: map[string]time.Time{}}
	}
	return l.byKey[key]
}
