package flow

import (
	"context"
	"net/http"
	"strings"
	"time"
)

// Server is one that all of a worker's runs share.
type Server int

// A workload cluster is no such server, since its trouble must not slow other clusters down.
const (
	Management Server = iota
	Temporal
	servers
)

const (
	// A server pushes back once its replies take twice as long as at its best, and slack more.
	slack = 50 * time.Millisecond
	// smoothing is how many replies the usual time is averaged over. A reply counts for at most longestExcess beyond the
	// limit, so that one which hangs does not outweigh the others.
	smoothing     = 16
	longestExcess = 5 * slack
	// bestLife is how long the best time stands, so that a server which has moved further away is not pushing back
	// for ever.
	bestLife = 10 * time.Minute
)

// latency is how long a server takes to answer.
type latency struct {
	usual, best time.Duration
	bestAt      time.Time
}

// Answered takes note of how long a server took for a small request. A server that queues requests pushes back long
// before it refuses one.
func (g *Gate) Answered(server Server, took time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := &g.latencies[server]
	if took < l.best || time.Since(l.bestAt) >= bestLife {
		l.best, l.bestAt = took, time.Now()
	}
	limit := 2*l.best + slack
	if l.usual += (min(took, limit+longestExcess) - l.usual) / smoothing; l.usual > limit {
		g.pushBack()
	}
}

// Watch wraps the transport to the management cluster, whose replies then steer the Gate.
func (g *Gate) Watch(next http.RoundTripper) http.RoundTripper { return watched{next: next, gate: g} }

type watched struct {
	next http.RoundTripper
	gate *Gate
}

func (w watched) RoundTrip(request *http.Request) (*http.Response, error) {
	began := time.Now()
	reply, err := w.next.RoundTrip(request)
	switch {
	case err != nil:
	case reply.StatusCode == http.StatusTooManyRequests:
		w.gate.PushBack()
	case readsOneObject(request):
		w.gate.Answered(Management, time.Since(began))
	}
	return reply, err
}

// readsOneObject leaves out writes and lists, whose time depends on webhooks and on their size. It goes by the form
// .../namespaces/NAMESPACE/RESOURCE/NAME.
func readsOneObject(request *http.Request) bool {
	_, rest, _ := strings.Cut(request.URL.Path, "/namespaces/")
	return request.Method == http.MethodGet && strings.Count(rest, "/") == 2
}

type gateKey struct{}

// Context returns the context of a pass that has entered the Gate.
func (g *Gate) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, gateKey{}, g)
}

// Strained reports that of the Gate whose Context this is. It is false outside one.
func Strained(ctx context.Context) bool {
	g, ok := ctx.Value(gateKey{}).(*Gate)
	return ok && g.Strained()
}
