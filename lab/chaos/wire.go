package chaos

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// api is one of the things that decom talks to.
type api string

const (
	managementAPI api = "management"
	workloadAPI   api = "workload"
	cloudAPI      api = "cloud"
	etcdAPI       api = "etcd"
)

// upstreamTimeout bounds a side effect, which goes on though its sender has died.
const upstreamTimeout = 30 * time.Second

var errDisturbed = errors.New("a fault took the call")

// wire is all that lies between one cluster's decom and the lab. It notes side effects, and holds or breaks calls.
type wire struct {
	mu     sync.Mutex
	trials []*trial
	// cut is the API that refuses everything, if any.
	cut       api
	lifelines map[api]lifeline
	// strays are the kinds of side effect that belonged to no trial, and so have no kill point.
	strays []string
}

type lifeline struct {
	ctx context.Context
	end context.CancelFunc
}

func (w *wire) follow(trials []*trial) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trials = trials
}

func (w *wire) lifeline(to api) context.Context {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.lifelines == nil {
		w.lifelines = map[api]lifeline{}
	}
	if _, exists := w.lifelines[to]; !exists {
		ctx, end := context.WithCancel(context.Background())
		w.lifelines[to] = lifeline{ctx, end}
	}
	return w.lifelines[to].ctx
}

// cutOff breaks an API's watches and tunnels, and refuses its calls. No API mends the cut.
func (w *wire) cutOff(to api) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cut = to
	if line, exists := w.lifelines[to]; exists {
		line.end()
		delete(w.lifelines, to)
	}
}

func (w *wire) isCut(to api) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.cut == to
}

// trialOf returns the trial whose machine a call is about, or nil.
func (w *wire) trialOf(c call) *trial {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range w.trials {
		// etcd's calls name a member only by its ID, and a cluster loses one control plane at a time.
		if c.api == etcdAPI && t.scenario.controlPlane || t.isNamedIn(c) {
			return t
		}
	}
	if c.isEffect() && len(w.trials) > 0 && !slices.Contains(w.strays, c.kind(nil)) {
		w.strays = append(w.strays, c.kind(nil))
	}
	return nil
}

// proxyTo returns a proxy for the calls of decom's worker.
func (w *wire) proxyTo(to api, upstream string) proxy {
	p := w.bareProxyTo(to, upstream)
	p.relay = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		c, err := readCall(to, r)
		switch {
		case err != nil:
			return nil, err
		case to == workloadAPI && !strings.HasPrefix(r.UserAgent(), "decom"):
			// Cluster API has the same kubeconfig.
			return next.RoundTrip(r)
		}
		t := w.trialOf(c)
		send := func(r *http.Request) (*http.Response, error) {
			if w.isCut(to) {
				t.touch()
				return nil, errDisturbed
			}
			if t == nil || !c.isEffect() {
				return next.RoundTrip(r)
			}
			return t.effect(c, r, next)
		}
		if t != nil && c.isEffect() && !t.approach(r.Context(), c) {
			return nil, errDisturbed
		}
		if to == cloudAPI {
			return w.gamble(t, c, r, send)
		}
		return send(r)
	}
	return p
}

// bareProxyTo returns a proxy that a cut affects, and no other fault.
func (w *wire) bareProxyTo(to api, upstream string) proxy {
	return proxy{
		upstream: upstream,
		lifeline: func() context.Context { return w.lifeline(to) },
		relay: func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			if w.isCut(to) {
				return nil, errDisturbed
			}
			return next.RoundTrip(r)
		},
	}
}

// effect sends a side effect, and has the whole reply before the trial hears of it.
func (t *trial) effect(c call, r *http.Request, next http.RoundTripper) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), upstreamTimeout)
	defer cancel()
	reply, err := next.RoundTrip(r.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(reply.Body)
	if err := errors.Join(err, reply.Body.Close()); err != nil {
		return nil, err
	}
	reply.Body = io.NopCloser(bytes.NewReader(body))
	grpcStatus := cmp.Or(reply.Header.Get("Grpc-Status"), reply.Trailer.Get("Grpc-Status"), "0")
	if reply.StatusCode < http.StatusMultipleChoices && grpcStatus == "0" && !t.tookEffect(r.Context(), c, body) {
		return nil, errDisturbed
	}
	return reply, nil
}

// The ways in which a flaky cloud answers, and how often.
const (
	flakyShare   = 0.3
	longestDelay = 5 * time.Second
)

// gamble fails, delays or drops the reply to some calls, while a trial asks for a flaky cloud.
func (w *wire) gamble(owner *trial, c call, r *http.Request, send func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	w.mu.Lock()
	gambler := owner
	if gambler == nil && len(w.trials) > 0 {
		gambler = w.trials[0]
	}
	w.mu.Unlock()
	if gambler == nil || !gambler.fault.flaky {
		return send(r)
	}
	luck := gambler.roll() / flakyShare
	if luck >= 1 {
		return send(r)
	}
	owner.touch()
	if luck < 1.0/3 {
		const internalError = 530
		body := fmt.Sprintf(`{"%sresponse":{"errorcode":%d,"errortext":"Internal error executing command"}}`, strings.ToLower(c.command()), internalError)
		return &http.Response{StatusCode: internalError, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}, nil
	}
	reply, err := send(r)
	switch {
	case err != nil:
		return nil, err
	case luck < 2.0/3:
		return nil, errors.Join(errDisturbed, reply.Body.Close())
	}
	pause(r.Context(), gambler.between(0, longestDelay))
	return reply, nil
}

// pause ends early with ctx.
func pause(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
