// Package hetzner simulates the Hetzner Cloud API and the Robot web service at wire level.
//
// A Cloud is the http.Handler of the first, under /v1, and Cloud.Robot returns that of the second. Its Go
// methods seed state, inject faults and read the ground truth.
package hetzner

import (
	"crypto/rand"
	"sync"
	"time"
)

// Settings are the cloud's global configuration. The zero value is a cloud whose actions finish at once.
type Settings struct {
	// PageSize caps every page; 0 means Hetzner's 50.
	PageSize int
	// ActionDuration is how long an action runs, with its resource locked, before it takes effect.
	ActionDuration time.Duration
	// RequestsPerHour limits each project's wire calls; 0 means Hetzner's 3,600.
	RequestsPerHour int
}

// Account is a Cloud project together with a Robot user.
type Account struct {
	Name                     string
	Token, ReadOnlyToken     string
	RobotUser, RobotPassword string
}

// Cloud is one simulated Hetzner. Its methods are safe for concurrent use.
type Cloud struct {
	mu         sync.Mutex
	settings   Settings
	accounts   []Account
	buckets    map[string]*bucket
	servers    map[int64]*Server
	metal      map[int64]*Metal
	balancers  map[int64]*Balancer
	primaryIPs map[int64]*PrimaryIP
	actions    map[int64]*action
	// busy holds the resources on which an action runs.
	busy         map[resource]bool
	faults       []*InjectedFault
	calls        []Call
	violations   []string
	failedLogins int
	blockedUntil time.Time
	observers    []func(Event)
	serial       int64
	closed       chan struct{}
	closeOnce    sync.Once
}

// New returns an empty cloud.
func New(settings Settings) *Cloud {
	return &Cloud{
		settings: settings, buckets: map[string]*bucket{}, servers: map[int64]*Server{}, metal: map[int64]*Metal{},
		balancers: map[int64]*Balancer{}, primaryIPs: map[int64]*PrimaryIP{}, actions: map[int64]*action{},
		busy: map[resource]bool{}, serial: 50_000_000, closed: make(chan struct{}),
	}
}

// Close ends every delay and hold, so that no goroutine outlives a test.
func (c *Cloud) Close() { c.closeOnce.Do(func() { close(c.closed) }) }

// Configure changes the settings of a running cloud.
func (c *Cloud) Configure(change func(*Settings)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.settings)
}

// AddAccount registers an account with random credentials.
func (c *Cloud) AddAccount(name string) Account {
	account := Account{Name: name, Token: rand.Text(), ReadOnlyToken: rand.Text(), RobotUser: "#ws+" + rand.Text()[:8], RobotPassword: rand.Text()}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.accounts = append(c.accounts, account)
	return account
}

// EventKind names a change of ground truth.
type EventKind string

// The changes that observers are told about.
const (
	VMStarted   EventKind = "VM started"
	VMStopped   EventKind = "VM stopped"
	VMRebooted  EventKind = "VM rebooted"
	VMReset     EventKind = "VM rebooted by force"
	VMDestroyed EventKind = "VM destroyed"
	VMAttached  EventKind = "VM attached"
	VMDetached  EventKind = "VM detached"
)

// Event is one change to a cloud server or to a dedicated one; the other is zero. A dedicated server is
// attached with its first IP target, and detached with its last.
type Event struct {
	Kind   EventKind
	Server Server
	Metal  Metal
	// Balancer is set for VMAttached and VMDetached.
	Balancer int64
}

// Observe calls observer for each later change, in order, before any client can see that change.
// The cloud is locked meanwhile, so the observer must not call it.
func (c *Cloud) Observe(observer func(Event)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observers = append(c.observers, observer)
}

func (c *Cloud) emit(event Event) {
	for _, observer := range c.observers {
		observer(event)
	}
}

func (c *Cloud) nextID() int64 {
	c.serial++
	return c.serial
}

func (c *Cloud) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-c.closed:
	}
}
