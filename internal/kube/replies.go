package kube

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"sync"
	"time"
)

// Replies keeps the management API's answers to reads for a moment. It sees only requests under one of its contexts,
// and only on a transport from Share. The zero value keeps nothing.
type Replies struct {
	// MaxAge counts from when the request was sent.
	MaxAge time.Duration

	mu     sync.Mutex
	kept   map[question]answer
	pruned time.Time
}

// question has the media type too, since that selects an object's metadata or all of it.
type question struct{ path, query, accept string }

type answer struct {
	asked  time.Time
	status int
	header http.Header
	body   []byte
}

type (
	useKey   struct{}
	offerKey struct{}
	use      struct {
		*Replies
		serves bool
	}
)

// Keep returns a context whose reads all reach the server, and whose answers are kept.
func (r *Replies) Keep(ctx context.Context) context.Context {
	return context.WithValue(ctx, useKey{}, use{Replies: r})
}

// Reuse is Keep, but a read whose answer is still kept does not reach the server. A write drops those about its object.
func (r *Replies) Reuse(ctx context.Context) context.Context {
	return context.WithValue(ctx, useKey{}, use{Replies: r, serves: true})
}

// Offer returns a context under which Lately reuses these replies.
func (r *Replies) Offer(ctx context.Context) context.Context {
	return context.WithValue(ctx, offerKey{}, r)
}

// Lately marks a read that authorises no change, and for which an answer of some seconds ago will do. Unless the caller
// has made an Offer, the read reaches the server all the same.
func Lately(ctx context.Context) context.Context {
	if offered, ok := ctx.Value(offerKey{}).(*Replies); ok {
		return offered.Reuse(ctx)
	}
	return ctx
}

func (r *Replies) find(q question) (answer, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a, found := r.kept[q]
	return a, found && time.Since(a.asked) < r.MaxAge
}

func (r *Replies) keep(q question, a answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.kept == nil {
		r.kept = map[question]answer{}
	}
	if time.Since(r.pruned) >= r.MaxAge {
		maps.DeleteFunc(r.kept, func(_ question, a answer) bool { return time.Since(a.asked) >= r.MaxAge })
		r.pruned = time.Now()
	}
	r.kept[q] = a
}

func (r *Replies) drop(path string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.kept, func(q question, _ answer) bool { return q.path == path })
}

// reusing is the transport that serves each request's Replies.
type reusing struct{ next http.RoundTripper }

func (t reusing) RoundTrip(request *http.Request) (*http.Response, error) {
	replies, used := request.Context().Value(useKey{}).(use)
	if !used {
		return t.next.RoundTrip(request)
	}
	if request.Method != http.MethodGet {
		replies.drop(request.URL.Path)
		return t.next.RoundTrip(request)
	}
	q := question{path: request.URL.Path, query: request.URL.RawQuery, accept: request.Header.Get("Accept")}
	a, found := replies.find(q)
	if !found || !replies.serves {
		a = answer{asked: time.Now()}
		reply, err := t.next.RoundTrip(request)
		if err != nil || reply.StatusCode != http.StatusOK && reply.StatusCode != http.StatusNotFound {
			return reply, err
		}
		defer reply.Body.Close()
		if a.body, err = io.ReadAll(reply.Body); err != nil {
			return nil, err
		}
		a.status, a.header = reply.StatusCode, reply.Header
		replies.keep(q, a)
	}
	return &http.Response{StatusCode: a.status, Header: a.header.Clone(), Body: io.NopCloser(bytes.NewReader(a.body)), Request: request}, nil
}
