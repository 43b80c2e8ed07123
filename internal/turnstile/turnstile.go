// Package turnstile lets a crowd through a few at a time, in the order of their coming.
package turnstile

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

// Row has a turnstile for each key. The zero value is ready, and it is safe for concurrent use.
type Row struct {
	mu    sync.Mutex
	byKey map[string]*stile
}

type stile struct {
	places chan struct{}
	// users are those who have a place or wait for one.
	users int
}

// Full reports whether Enter would have to wait.
func (r *Row) Full(key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byKey[key] != nil && r.byKey[key].users >= Width
}

// Enter waits for a place, which lasts until leave is called or Tenure is over.
func (r *Row) Enter(ctx context.Context, key string) (leave func(), _ error) {
	places := r.count(key, 1)
	select {
	case <-ctx.Done():
		r.count(key, -1)
		return nil, ctx.Err()
	case places <- struct{}{}:
	}
	free := sync.OnceFunc(func() {
		<-places
		r.count(key, -1)
	})
	expiry := time.AfterFunc(Tenure, free)
	return func() {
		expiry.Stop()
		free()
	}, nil
}

func (r *Row) count(key string, change int) (places chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byKey == nil {
		r.byKey = map[string]*stile{}
	}
	if r.byKey[key] == nil {
		r.byKey[key] = &stile{places: make(chan struct{}, Width)}
	}
	s := r.byKey[key]
	if s.users += change; s.users == 0 {
		delete(r.byKey, key)
	}
	return s.places
}
