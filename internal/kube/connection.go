package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"

	"k8s.io/client-go/rest"
)

const (
	// silenceLimit is how long a request may go without a byte of its reply. It is above the 30 s that a webhook may
	// take, so that the API server can still say which one failed.
	silenceLimit = 35 * time.Second
	// stuckAfter is how long a request must have waited before its failure counts against its connection. It is below
	// the 5 s that the leader election and the poll of the stop switch allow.
	stuckAfter = 3 * time.Second
)

// Share returns a configuration whose clients all use one transport, under Deadlines. A watch cannot tell a stuck
// connection from a quiet one, so it relies on the requests that share its connection.
func Share(config *rest.Config) (*rest.Config, error) {
	if _, already := config.Transport.(sharedTransport); already {
		return config, nil
	}
	// The deadlines go below the credentials, whose plugin may wait for a person to log in.
	limited := rest.CopyConfig(config)
	limited.Wrap(Deadlines)
	transport, err := rest.TransportFor(limited)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig for %s cannot be used: %w", config.Host, err)
	}
	// Certificates, credentials and the proxy are the transport's business now.
	shared := rest.AnonymousClientConfig(config)
	shared.TLSClientConfig, shared.Dial, shared.Proxy = rest.TLSClientConfig{}, nil, nil
	shared.Transport = sharedTransport{reusing: reusing{transport}, origin: config}
	// Without its TLS settings, a host that names no scheme would be asked in plain HTTP.
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig for %s cannot be used: %w", config.Host, err)
	}
	shared.Host = server.String()
	return shared, nil
}

// Observe returns a shared configuration like config, whose requests pass through wrap on their way to the same
// connection. A read that Replies answers does not.
func Observe(config *rest.Config, wrap func(http.RoundTripper) http.RoundTripper) (*rest.Config, error) {
	config, err := Share(config)
	if err != nil {
		return nil, err
	}
	shared := config.Transport.(sharedTransport)
	shared.next = wrap(shared.next)
	observed := rest.CopyConfig(config)
	observed.Transport = shared
	return observed, nil
}

// Unshared returns a copy of the configuration that Share was given, for a caller that wants a connection of its own.
func Unshared(config *rest.Config) *rest.Config {
	if shared, ok := config.Transport.(sharedTransport); ok {
		config = shared.origin
	}
	return rest.CopyConfig(config)
}

type sharedTransport struct {
	reusing
	origin *rest.Config
}

// Deadlines ends a request whose reply does not come, and closes a connection that is stuck, so that the next request
// and every watch get a fresh one.
//
// An API server whose etcd member has left keeps its connections open and answers HTTP/2's pings, but no request that
// needs etcd. A connection counts as stuck when a request has failed on it after a long wait, during which it brought no
// other answer. So one slow webhook, or a queue at a busy server, costs the other requests nothing.
func Deadlines(next http.RoundTripper) http.RoundTripper {
	return &deadlines{next: next, silenceLimit: silenceLimit, stuckAfter: stuckAfter, inUse: map[net.Conn]*usage{}}
}

type deadlines struct {
	next                     http.RoundTripper
	silenceLimit, stuckAfter time.Duration

	mu    sync.Mutex
	inUse map[net.Conn]*usage
}

// usage is kept of a connection while requests wait on it.
type usage struct {
	waiting  int
	answered time.Time
}

// RoundTrip implements http.RoundTripper.
func (d *deadlines) RoundTrip(request *http.Request) (*http.Response, error) {
	e := &exchange{deadlines: d}
	e.ctx, e.cancel = context.WithCancelCause(request.Context())
	e.silence = time.AfterFunc(d.silenceLimit, func() { e.cancel(silenceError(d.silenceLimit)) })
	reply, err := d.next.RoundTrip(request.WithContext(httptrace.WithClientTrace(e.ctx, &httptrace.ClientTrace{GotConn: e.sentOn})))
	if err != nil {
		err = e.explain(err)
		e.failed = true
		e.end()
		return nil, err
	}
	query := request.URL.Query()
	e.watch, e.failed = query.Get("watch") == "true", reply.StatusCode >= http.StatusInternalServerError
	if e.watch {
		e.silence.Stop()
	}
	// An API server without etcd still answers from its cache, and turns requests away once its queues are full.
	if !e.failed && !e.watch && !query.Has("resourceVersion") && reply.StatusCode != http.StatusTooManyRequests {
		e.noteAnswer()
	}
	e.body, reply.Body = reply.Body, e
	return reply, nil
}

type silenceError time.Duration

func (s silenceError) Error() string {
	return fmt.Sprintf("the API server sent nothing for %s", time.Duration(s))
}

func (silenceError) Unwrap() error { return context.DeadlineExceeded }

// exchange is one request, and the body of its reply.
type exchange struct {
	*deadlines
	ctx     context.Context
	cancel  context.CancelCauseFunc
	silence *time.Timer
	body    io.ReadCloser
	// failed is set for an error, and for a fault of the server's.
	watch, failed bool

	// conn and sent are guarded by mu.
	conn net.Conn
	sent time.Time
}

// sentOn is called again if the transport tries another connection.
func (e *exchange) sentOn(got httptrace.GotConnInfo) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.leave()
	e.conn, e.sent = got.Conn, time.Now()
	if e.inUse[e.conn] == nil {
		e.inUse[e.conn] = &usage{}
	}
	e.inUse[e.conn].waiting++
}

// leave needs mu.
func (e *exchange) leave() {
	if used := e.inUse[e.conn]; used != nil {
		if used.waiting--; used.waiting == 0 {
			delete(e.inUse, e.conn)
		}
	}
	e.conn = nil
}

func (e *exchange) noteAnswer() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if used := e.inUse[e.conn]; used != nil {
		used.answered = time.Now()
	}
}

// end may be called twice.
func (e *exchange) end() {
	e.silence.Stop()
	e.cancel(nil)
	e.mu.Lock()
	defer e.mu.Unlock()
	if used := e.inUse[e.conn]; used != nil && e.failed && time.Since(e.sent) >= e.stuckAfter && used.answered.Before(e.sent) {
		_ = Socket(e.conn).Close()
	}
	e.leave()
}

// explain replaces the bare cancellation that a transport reports when the silence has lasted too long.
func (e *exchange) explain(err error) error {
	if silence, ok := errors.AsType[silenceError](context.Cause(e.ctx)); ok && !errors.Is(err, io.EOF) {
		return silence
	}
	return err
}

func (e *exchange) Read(p []byte) (int, error) {
	if !e.watch {
		e.silence.Reset(e.silenceLimit)
	}
	n, err := e.body.Read(p)
	if err != nil {
		err = e.explain(err)
	}
	return n, err
}

func (e *exchange) Close() error {
	defer e.end()
	return e.body.Close()
}

// Socket returns the connection under any TLS. Closing it waits for nobody, while TLS would try to say goodbye.
func Socket(conn net.Conn) net.Conn {
	if secured, ok := conn.(*tls.Conn); ok {
		return Socket(secured.NetConn())
	}
	return conn
}
