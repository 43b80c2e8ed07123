package hetzner

import (
	"sync"
	"time"

	"github.com/decom/decom/internal/cloud/quota"
	"github.com/decom/decom/internal/teardown"
)

// offerLifetime is how long a server's reset types are remembered. A run that waits for its turn asks for them
// more often than Robot's limit allows.
const offerLifetime = 15 * time.Minute

// logins is what a worker knows of each Robot credential.
type logins struct {
	mu  sync.Mutex
	all map[string]*login
}

func newLogins() *logins { return &logins{all: map[string]*login{}} }

// login is one credential. Three refusals make Robot block the caller's address, which the provider may share.
type login struct {
	// turn admits one request at a time, so that runs at once cost one refusal between them.
	turn                        chan struct{}
	servers, offers, resetQuota *quota.Account

	mu      sync.Mutex
	refused bool
	// contents are the fingerprints of the Secrets that have this credential.
	contents map[teardown.ObjectRef]string
	offered  map[int64]offer
}

type offer struct {
	types []string
	read  time.Time
}

// thirdOf returns a quota that stays within a third of an hourly limit.
func thirdOf(perHour int) *quota.Account {
	half := perHour / 6
	return quota.New(quota.Budget{PerSecond: float64(half) / 3600, Burst: half, FirstBackoff: time.Minute, LongestBackoff: time.Hour}).For()
}

// find returns a credential's login, and lifts its hold if the Secret has changed since it was last seen.
func (l *logins) find(user, password string, secret teardown.ObjectRef, contents string) *login {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := fingerprint(user, password)
	if l.all[key] == nil {
		l.all[key] = &login{
			turn: make(chan struct{}, 1), servers: thirdOf(200), offers: thirdOf(500), resetQuota: thirdOf(50),
			contents: map[teardown.ObjectRef]string{}, offered: map[int64]offer{},
		}
	}
	found := l.all[key]
	found.mu.Lock()
	defer found.mu.Unlock()
	if last, seen := found.contents[secret]; seen && last != contents {
		found.refused = false
	}
	found.contents[secret] = contents
	return found
}

func (l *login) isRefused() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.refused
}

func (l *login) noteRefused() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refused = true
	clear(l.offered)
}

func (l *login) recall(number int64) (types []string, known bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.offered[number].types, time.Since(l.offered[number].read) < offerLifetime
}

func (l *login) remember(number int64, types []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.offered[number] = offer{types, time.Now()}
}
