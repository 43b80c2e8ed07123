package crowd

import (
	"maps"
	"sync"
	"time"
)

const (
	// Busy is how many of one key may be making progress before a newcomer must wait.
	Busy = 32
	// Patience is how long one counts after its last progress, so that those who are stuck keep nobody out.
	Patience = 15 * time.Second
	// Those who must wait are told to come back one after another, this far apart.
	spacing      = 400 * time.Millisecond
	shortestWait = time.Second
)

// Intake holds newcomers back while many of their key are at work. The zero value is ready.
type Intake struct {
	mu    sync.Mutex
	byKey map[string]*intake
}

type intake struct {
	// progressed is by ID.
	progressed map[string]time.Time
	lastReturn time.Time
}

// Progress counts one as at work, whether or not there is room.
func (in *Intake) Progress(key, id string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.of(key).progressed[id] = time.Now()
}

// Done stops counting one.
func (in *Intake) Done(key, id string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.of(key).progressed, id)
}

// Admit counts a newcomer as at work, if there is room or it counts already.
func (in *Intake) Admit(key, id string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	group := in.of(key)
	if _, counts := group.progressed[id]; !counts && len(group.progressed) >= Busy {
		return false
	}
	group.progressed[id] = time.Now()
	return true
}

// Postpone returns how long one who was not admitted is to stay away.
func (in *Intake) Postpone(key string) time.Duration {
	in.mu.Lock()
	defer in.mu.Unlock()
	group := in.of(key)
	wait := max(time.Until(group.lastReturn)+spacing, shortestWait)
	group.lastReturn = time.Now().Add(wait)
	return wait
}

// of needs mu. It first forgets all that no longer counts.
func (in *Intake) of(key string) *intake {
	maps.DeleteFunc(in.byKey, func(_ string, group *intake) bool {
		maps.DeleteFunc(group.progressed, func(_ string, last time.Time) bool { return time.Since(last) >= Patience })
		return len(group.progressed) == 0 && time.Now().After(group.lastReturn)
	})
	if in.byKey == nil {
		in.byKey = map[string]*intake{}
	}
	if in.byKey[key] == nil {
		in.byKey[key] = &intake{progressed: map[string]time.Time{}}
	}
	return in.byKey[key]
}
