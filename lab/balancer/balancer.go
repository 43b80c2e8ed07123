// Package balancer is a TCP load balancer with health checks, as a cloud's virtual router runs one.
package balancer

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// A backend is probed often until it first passes, then seldom, to spare the CPU.
	eagerInterval  = 200 * time.Millisecond
	steadyInterval = time.Second
	probeTimeout   = 5 * time.Second
	// deadAfter is how long a failing backend still gets new connections.
	deadAfter = 3 * time.Second
)

// Backend is a server behind the balancer.
type Backend struct {
	Name    string
	Address netip.AddrPort
}

// Connection is one accepted connection. Backend is empty if none was in service.
type Connection struct {
	Time    time.Time
	Backend string
}

// Probe succeeds if a backend is ready.
type Probe func(context.Context, Backend) error

type member struct {
	Backend
	serving bool
	leave   context.CancelFunc
}

// Balancer spreads connections over its serving backends in turn. It retries none, unless told to Redispatch.
type Balancer struct {
	listener net.Listener
	probe    Probe

	mu         sync.Mutex
	closed     bool
	redispatch bool
	members    []*member
	open       map[net.Conn]*link
	log        []Connection
}

// Listen starts a balancer with no backends.
func Listen(ctx context.Context, address netip.AddrPort, probe Probe) (*Balancer, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address.String())
	if err != nil {
		return nil, err
	}
	b := &Balancer{listener: listener, probe: probe, open: map[net.Conn]*link{}}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go b.forward(conn)
		}
	}()
	return b, nil
}

// URL is where HTTPS clients connect.
func (b *Balancer) URL() string { return "https://" + b.listener.Addr().String() }

// Add puts a backend in service once it passes the probe.
func (b *Balancer) Add(backend Backend) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed || slices.ContainsFunc(b.members, func(m *member) bool { return m.Name == backend.Name }) {
		return
	}
	ctx, leave := context.WithCancel(context.Background())
	m := &member{Backend: backend, leave: leave}
	b.members = append(b.members, m)
	go b.watch(ctx, m)
}

// Remove gives a backend no new connections, and leaves its open ones alone.
func (b *Balancer) Remove(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.members = slices.DeleteFunc(b.members, func(m *member) bool {
		if m.Name == name {
			m.leave()
		}
		return m.Name == name
	})
}

// Cut removes a backend and closes its connections.
func (b *Balancer) Cut(name string) {
	b.Remove(name)
	b.mu.Lock()
	defer b.mu.Unlock()
	for conn, l := range b.open {
		if l.backend == name {
			conn.Close()
		}
	}
}

// Silence does to a backend's open connections what its loss of power would: nothing passes any more, and each stays open
// until its client closes it.
func (b *Balancer) Silence(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, l := range b.open {
		if l.backend == name {
			l.silence()
		}
	}
}

// Redispatch has the balancer try the other serving backends when one refuses a connection.
func (b *Balancer) Redispatch() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.redispatch = true
}

// Serving names the backends that get new connections.
func (b *Balancer) Serving() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	var names []string
	for _, backend := range b.serving() {
		names = append(names, backend.Name)
	}
	return names
}

// Connections lists every connection accepted so far, oldest first.
func (b *Balancer) Connections() []Connection {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.log)
}

// Close ends the listener, the probes and every connection.
func (b *Balancer) Close() {
	b.listener.Close()
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, m := range b.members {
		m.leave()
	}
	for conn := range b.open {
		conn.Close()
	}
	b.closed, b.members = true, nil
}

func (b *Balancer) serving() []Backend {
	var backends []Backend
	for _, m := range b.members {
		if m.serving {
			backends = append(backends, m.Backend)
		}
	}
	return backends
}

func (b *Balancer) watch(ctx context.Context, m *member) {
	interval := eagerInterval
	var failingSince time.Time
	for {
		probeCtx, cancel := context.WithTimeout(ctx, probeTimeout)
		err := b.probe(probeCtx, m.Backend)
		cancel()
		b.mu.Lock()
		switch {
		case err == nil:
			m.serving, failingSince, interval = true, time.Time{}, steadyInterval
		case failingSince.IsZero():
			failingSince = time.Now()
		case time.Since(failingSince) >= deadAfter:
			m.serving = false
		}
		b.mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
	}
}
