// Package crowd keeps hundreds of deletions in one cluster from overloading the servers that all clusters share.
package crowd

import (
	"context"
	"sync"
	"time"
)

const (
	// Width is how many are through one turnstile at once.
	Width = 8
	// Tenure is how long one of them counts, so that those who are stuck keep nobody out.
	Tenure = 2 * time.Second
)

// Turnstiles let those of each key through a few at a time, in the order of their coming. The zero value is ready.
type Turnstiles struct {
	mu    sync.Mutex
	byKey map[string]*stile
}

type stile struct {
	places chan struct{}
	// users are those who have a place or wait for one.
	users int
}

// Full reports whether Enter would have to wait.
func (t *Turnstiles) Full(key string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byKey[key] != nil && t.byKey[key].users >= Width
}

// Enter waits for a place, which lasts until leave is called or Tenure is over.
func (t *Turnstiles) Enter(ctx context.Context, key string) (leave func(), _ error) {
	places := t.count(key, 1)
	select {
	case <-ctx.Done():
		t.count(key, -1)
		return nil, ctx.Err()
	case places <- struct{}{}:
	}
	free := sync.OnceFunc(func() {
		<-places
		t.count(key, -1)
	})
	expiry := time.AfterFunc(Tenure, free)
	return func() {
		expiry.Stop()
		free()
	}, nil
}

func (t *Turnstiles) count(key string, change int) (places chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byKey == nil {
		t.byKey = map[string]*stile{}
	}
	if t.byKey[key] == nil {
		t.byKey[key] = &stile{places: make(chan struct{}, Width)}
	}
	s := t.byKey[key]
	if s.users += change; s.users == 0 {
		delete(t.byKey, key)
	}
	return s.places
}
