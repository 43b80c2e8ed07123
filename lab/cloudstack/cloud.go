// Package cloudstack simulates an Apache CloudStack management server at wire level, quirks included.
//
// A Cloud is an http.Handler for the client under test. Its Go methods seed state, inject faults and
// read the ground truth, which the wire protocol often hides.
package cloudstack

import (
	"cmp"
	"crypto/rand"
	"sync"
	"time"

	"github.com/google/uuid"
)

// Settings are the cloud's global configuration. The zero value is a cloud whose jobs finish at once.
type Settings struct {
	// PageSize is default.page.size; 0 means 500.
	PageSize int
	// JobDuration is how long an asynchronous job works before it takes effect.
	JobDuration time.Duration
	// DestroyDuration is how much longer a destroy takes to stop a VM, which is Stopping and still runs meanwhile.
	DestroyDuration time.Duration
	// ForbidUserExpunge turns off allow.user.expunge.recover.vm.
	ForbidUserExpunge bool
	// ShowUsersDestroyed turns on allow.user.view.destroyed.vm.
	ShowUsersDestroyed bool
	// RefuseExpungedAtSubmit makes the destroy of an expunged VM fail the request, as older releases
	// do, instead of the job.
	RefuseExpungedAtSubmit bool
	// RequirePOST refuses asynchronous commands sent by GET.
	RequirePOST bool
}

// Account is a tenant with one user.
type Account struct {
	Name   string
	Key    string
	Secret string
	Admin  bool
	// DomainID is that of ROOT if empty.
	DomainID string
}

// Owner says whose a resource is: a project's when ProjectID is set, otherwise an account's.
type Owner struct {
	Account   string
	ProjectID string
}

// Cloud is one simulated management server. Its methods are safe for concurrent use.
type Cloud struct {
	mu        sync.Mutex
	settings  Settings
	zoneID    string
	accounts  map[string]Account // by API key
	domains   table[Domain]
	projects  table[Project]
	vms       table[VM]
	volumes   table[Volume]
	rules     table[Rule]
	offerings table[offering]
	jobs      map[string]*job
	queues    map[string]chan struct{} // closed when the queue's newest job ends
	faults    []*InjectedFault
	calls     []Call
	observers []func(Event)
	serial    int
	closed    chan struct{}
	closeOnce sync.Once

	commands           map[string]command
	roles              map[string]Role   // by account name
	accountDomains     map[string]string // by account name
	diskOfferingNames  map[string]string // by ID
	kubernetesClusters table[KubernetesCluster]
}

// New returns an empty cloud.
func New(settings Settings) *Cloud {
	c := &Cloud{
		settings: settings,
		zoneID:   uuid.NewString(),
		accounts: map[string]Account{},
		jobs:     map[string]*job{},
		queues:   map[string]chan struct{}{},
		closed:   make(chan struct{}),

		commands:          commands(),
		roles:             map[string]Role{},
		accountDomains:    map[string]string{},
		diskOfferingNames: map[string]string{},
	}
	c.AddDomain("ROOT")
	c.addOffering("Medium Instance", false)
	return c
}

// Close ends every delay and hold, so that no goroutine outlives a test.
func (c *Cloud) Close() {
	c.closeOnce.Do(func() { close(c.closed) })
}

// Configure changes the settings of a running cloud.
func (c *Cloud) Configure(change func(*Settings)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.settings)
}

// AddAccount registers an account, with random keys where it has none.
func (c *Cloud) AddAccount(account Account) Account {
	if account.Key == "" {
		account.Key = rand.Text()
	}
	if account.Secret == "" {
		account.Secret = rand.Text()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	account.DomainID = cmp.Or(account.DomainID, c.domains.rows[0].ID)
	c.accounts[account.Key], c.accountDomains[account.Name] = account, account.DomainID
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
	VMExpunged  EventKind = "VM expunged"
	VMAttached  EventKind = "VM attached"
	VMDetached  EventKind = "VM detached"
)

// Event is one change to a VM.
type Event struct {
	Kind EventKind
	VM   VM
}

// Observe calls observer for each later change, in order, before any client can see that change.
// The cloud is locked meanwhile, so the observer must not call it.
func (c *Cloud) Observe(observer func(Event)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observers = append(c.observers, observer)
}

func (c *Cloud) emit(kind EventKind, vm *VM) {
	for _, observer := range c.observers {
		observer(Event{Kind: kind, VM: vm.snapshot()})
	}
}

func (c *Cloud) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-c.closed:
	}
}
