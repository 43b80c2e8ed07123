// Package throttle keeps hundreds of deletions in one cluster from overloading the servers that all clusters share.
package throttle

import (
	"context"
	"sync"
	"time"
)

const (
	// MostPasses is how many passes of one cluster's steps may run at once.
	MostPasses = 8
	// PassTimeout is how long a pass counts towards the limit, so that passes that hang do not starve the others.
	PassTimeout = 2 * time.Second
)

// PassLimit lets the passes of each cluster, which is the key, run a few at a time, in the order of their coming. The zero value is ready.
type PassLimit struct {
	mu    sync.Mutex
	byKey map[string]*passGroup
}

type passGroup struct {
	places chan struct{}
	// users counts the passes that have a place or wait for one.
	users int
}

// Full reports whether Acquire would have to wait.
func (l *PassLimit) Full(key string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byKey[key] != nil && l.byKey[key].users >= MostPasses
}

// Acquire waits for a place, which lasts until release is called or PassTimeout is over.
func (l *PassLimit) Acquire(ctx context.Context, key string) (release func(), _ error) {
	places := l.count(key, 1)
	select {
	case <-ctx.Done():
		l.count(key, -1)
		return nil, ctx.Err()
	case places <- struct{}{}:
	}
	free := sync.OnceFunc(func() {
		<-places
		l.count(key, -1)
	})
	expiry := time.AfterFunc(PassTimeout, free)
	return func() {
		expiry.Stop()
		free()
	}, nil
}

func (l *PassLimit) count(key string, change int) (places chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byKey == nil {
		l.byKey = map[string]*passGroup{}
	}
	if l.byKey[key] == nil {
		l.byKey[key] = &passGroup{places: make(chan struct{}, MostPasses)}
	}
	s := l.byKey[key]
	if s.users += change; s.users == 0 {
		delete(l.byKey, key)
	}
	return s.places
}
