// Package quota shares a cloud account's request budget among all runs of a worker, and leaves most of it to
// the provider's controller.
package quota

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/decom/decom/internal/teardown"
)

// longestWait is how long a request queues. Beyond that its step shows as blocked, and tries again later.
const longestWait = 15 * time.Second

// Budget is what decom allows itself on one account.
type Budget struct {
	PerSecond float64
	// UnmeteredPerSecond replaces PerSecond while the cloud says that it sets the account no limit.
	UnmeteredPerSecond float64
	Burst              int
	// A throttle holds all requests back for FirstBackoff, and each further one in a row for twice as long,
	// up to LongestBackoff.
	FirstBackoff, LongestBackoff time.Duration
}

// Accounts holds one Account for each account of a cloud.
type Accounts struct {
	budget Budget

	mu       sync.Mutex
	accounts map[[sha256.Size]byte]*Account
}

// New returns accounts that each have this budget.
func New(budget Budget) *Accounts {
	return &Accounts{budget: budget, accounts: map[[sha256.Size]byte]*Account{}}
}

// For returns the account with this identity, which may be a credential: only its hash is kept.
func (a *Accounts) For(identity ...string) *Account {
	key := sha256.Sum256([]byte(strings.Join(identity, "\x00")))
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.accounts[key] == nil {
		a.accounts[key] = &Account{
			budget: a.budget, limiter: rate.NewLimiter(rate.Limit(a.budget.PerSecond), a.budget.Burst),
			lowPrioritySlot: make(chan struct{}, 1),
		}
	}
	return a.accounts[key]
}

// Account paces the requests of one account. It is safe for concurrent use.
type Account struct {
	budget  Budget
	limiter *rate.Limiter
	// lowPrioritySlot is held by the one low-priority series whose first request is in the limiter's queue.
	lowPrioritySlot chan struct{}
	// faultedReads counts the reads that have failed since the last one that did not.
	faultedReads atomic.Int64

	mu        sync.Mutex
	backoff   time.Duration
	heldUntil time.Time
	// throttled is set for good by the first throttle.
	throttled bool
	// limitAsked is when the cloud was last asked for the account's limit.
	limitAsked time.Time
}

// LimitIsInQuestion reports whether the budget is running out, and the cloud has not been asked lately whether it sets
// the account any limit. It counts on its caller to ask.
func (a *Account) LimitIsInQuestion() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.limiter.Tokens() > float64(a.budget.Burst)/2 || time.Since(a.limitAsked) < time.Minute {
		return false
	}
	a.limitAsked = time.Now()
	return true
}

// SetUnmetered takes note of whether the cloud says that it sets the account no limit.
func (a *Account) SetUnmetered(unmetered bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.limitAsked = time.Now()
	perSecond := a.budget.PerSecond
	if unmetered && !a.throttled {
		perSecond = max(perSecond, a.budget.UnmeteredPerSecond)
	}
	a.limiter.SetLimit(rate.Limit(perSecond))
}

type prepaidKey struct{ account *Account }

// Prepay waits for a request's turn ahead of time, so that nothing delays it after its last check.
// The first Wait under the returned context returns at once.
func (a *Account) Prepay(ctx context.Context) (context.Context, error) {
	if err := a.Wait(ctx); err != nil {
		return ctx, err
	}
	return context.WithValue(ctx, prepaidKey{a}, &atomic.Bool{}), nil
}

type lowPriorityKey struct{}

// LowPriority marks the requests under the returned context as a series that is of use only as a whole, and that may
// give way to others. Its first request waits outside the queue, which therefore stays short for series that have
// begun. Otherwise hundreds of them would each spend a part of the budget, and none would reach its end in time.
func LowPriority(ctx context.Context) context.Context {
	return context.WithValue(ctx, lowPriorityKey{}, &atomic.Bool{})
}

// Wait returns nil when a request may be sent.
func (a *Account) Wait(ctx context.Context) error {
	if spent, prepaid := ctx.Value(prepaidKey{a}).(*atomic.Bool); prepaid && !spent.Swap(true) {
		return nil
	}
	if begun, low := ctx.Value(lowPriorityKey{}).(*atomic.Bool); low && !begun.Swap(true) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(longestWait):
			return a.spent()
		case a.lowPrioritySlot <- struct{}{}:
			defer func() { <-a.lowPrioritySlot }()
		}
	}
	return a.queue(ctx)
}

func (a *Account) spent() error {
	return teardown.Block(teardown.ReasonCloudUnavailable,
		fmt.Sprintf("decom has used its share of this account's API limit, %.0f requests an hour", a.limiter.Limit()*3600), "wait")
}

func (a *Account) queue(ctx context.Context) error {
	a.mu.Lock()
	held := time.Until(a.heldUntil)
	a.mu.Unlock()
	turn := a.limiter.Reserve()
	delay := max(held, turn.Delay())
	switch {
	case delay <= 0:
		return nil
	case held > longestWait:
		turn.Cancel()
		return teardown.Block(teardown.ReasonCloudUnavailable, "the cloud has throttled this account, so decom holds its requests back",
			"wait, or raise the account's API limit")
	case delay > longestWait:
		turn.Cancel()
		return a.spent()
	}
	select {
	case <-ctx.Done():
		turn.Cancel()
		return ctx.Err()
	case <-time.After(delay):
		return nil
	}
}

// Answered takes note of a reply. A throttle slows down every run on the account.
func (a *Account) Answered(throttled bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case time.Now().Before(a.heldUntil):
		// The request was already under way when the last throttle came.
	case throttled:
		// Something in front of the cloud may have a limit of which the cloud knows nothing.
		a.throttled = true
		a.limiter.SetLimit(rate.Limit(a.budget.PerSecond))
		a.backoff = min(max(2*a.backoff, a.budget.FirstBackoff), a.budget.LongestBackoff)
		a.heldUntil = time.Now().Add(a.backoff)
	default:
		a.backoff = 0
	}
}
