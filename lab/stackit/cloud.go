// Package stackit simulates STACKIT's IaaS API and its token service at wire level.
//
// A Cloud is the http.Handler of both: the first under /v2, and the second at TokenPath. Its Go methods seed
// state, inject faults and read the ground truth.
package stackit

import (
	"crypto/rand"
	"sync"
	"time"
)

// The regions that exist. Any other answers 404.
const (
	Region      = "eu01"
	OtherRegion = "eu02"
)

// Settings are the cloud's global configuration. In the zero value a server is gone as soon as it is deleted.
type Settings struct {
	// DeleteDuration is how long a server stays in status DELETING, with its NICs in use.
	DeleteDuration time.Duration
	// ShowDeleted keeps a deleted server visible, in status DELETED.
	ShowDeleted bool
	// HideProjects answers 404 instead of 403 for a project that is not the caller's.
	HideProjects bool
	// InUseStatus answers the deletion of an attached NIC or volume; 0 means 409.
	InUseStatus int
}

// Cloud is one simulated STACKIT. Its methods are safe for concurrent use.
type Cloud struct {
	mu        sync.Mutex
	settings  Settings
	tokenKey  []byte
	accounts  []*account
	networks  []Network
	servers   []*Server
	nics      []*NIC
	volumes   []*Volume
	holds     map[string]chan struct{}
	faults    []*InjectedFault
	calls     []Call
	observers []func(Event)
	closed    chan struct{}
	closeOnce sync.Once
}

// New returns an empty cloud.
func New(settings Settings) *Cloud {
	return &Cloud{settings: settings, tokenKey: []byte(rand.Text()), holds: map[string]chan struct{}{}, closed: make(chan struct{})}
}

// Close ends every delay and hold, so that no goroutine outlives a test.
func (c *Cloud) Close() { c.closeOnce.Do(func() { close(c.closed) }) }

// Configure changes the settings of a running cloud.
func (c *Cloud) Configure(change func(*Settings)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.settings)
}

// EventKind names a change of ground truth.
type EventKind string

// The changes that observers are told about.
const (
	VMStarted   EventKind = "VM started"
	VMDestroyed EventKind = "VM destroyed"
)

// Event is one change to a server.
type Event struct {
	Kind   EventKind
	Server Server
}

// Observe calls observer for each later change, in order, before any client can see that change.
// The cloud is locked meanwhile, so the observer must not call it.
func (c *Cloud) Observe(observer func(Event)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observers = append(c.observers, observer)
}

func (c *Cloud) emit(kind EventKind, server *Server) {
	for _, observer := range c.observers {
		observer(Event{Kind: kind, Server: server.snapshot()})
	}
}

func (c *Cloud) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-c.closed:
	}
}
