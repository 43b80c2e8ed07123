package chaos

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"
)

// proxy is an HTTP proxy on loopback, in front of one of the lab's servers.
type proxy struct {
	upstream string
	// serverTLS and clientTLS are nil for plain HTTP.
	serverTLS, clientTLS *tls.Config
	// grpc makes the upstream connection HTTP/2. Without it a request may upgrade, as a port-forward does.
	grpc bool
	// relay decides what becomes of each request. An error breaks the connection, or the stream.
	relay func(*http.Request, http.RoundTripper) (*http.Response, error)
	// requestContext returns a context whose cancellation breaks the requests that are under way.
	requestContext func() context.Context
}

type transportKey struct{}

// serve returns the address at which the proxy listens until ctx ends.
func (p proxy) serve(ctx context.Context) (string, error) {
	upstream, err := url.Parse(p.upstream)
	if err != nil {
		return "", err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	quiet := log.New(io.Discard, "", 0)
	forward := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: upstream.Scheme, Host: upstream.Host}) },
		Transport: p, ErrorLog: quiet,
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	// Each connection gets upstream connections of its own, so the balancer still sees when decom connects anew.
	var transports sync.Map
	server := &http.Server{
		TLSConfig: p.serverTLS.Clone(), ErrorLog: quiet,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			defer context.AfterFunc(p.requestContext(), cancel)()
			forward.ServeHTTP(w, r.WithContext(ctx))
		}),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			transport := &http.Transport{
				TLSClientConfig: p.clientTLS.Clone(), ForceAttemptHTTP2: p.grpc, DisableCompression: true,
				MaxIdleConnsPerHost: 32, IdleConnTimeout: 30 * time.Second,
			}
			transports.Store(conn, transport)
			return context.WithValue(ctx, transportKey{}, transport)
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state != http.StateClosed && state != http.StateHijacked {
				return
			}
			if transport, found := transports.LoadAndDelete(conn); found {
				transport.(*http.Transport).CloseIdleConnections()
			}
		},
	}
	context.AfterFunc(ctx, func() { server.Close() })
	// Serve and ServeTLS return when the server is closed.
	if p.serverTLS == nil {
		go func() { _ = server.Serve(listener) }()
	} else {
		go func() { _ = server.ServeTLS(listener, "", "") }()
	}
	return listener.Addr().String(), nil
}

// RoundTrip implements http.RoundTripper.
func (p proxy) RoundTrip(r *http.Request) (*http.Response, error) {
	return p.relay(r, r.Context().Value(transportKey{}).(*http.Transport))
}
