package base

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

const (
	// listTimeout bounds a shared list, which no single caller may cancel. It is the API server's own default.
	listTimeout = time.Minute
	// After a list, the server is left alone for restAfterList times as long as that took, so that hundreds of callers
	// share a few lists and do not keep it busy with one after another.
	restAfterList = 2
	longestRest   = time.Second
)

// Claimant implements machines.API.
func (b *Machines[Object]) Claimant(ctx context.Context, instanceID string, self teardown.Target) (*teardown.Target, error) {
	all, err := b.claims.get(ctx, func(ctx context.Context) ([]teardown.Machine, error) { return b.All(ctx, metav1.NamespaceAll) })
	return machines.Claimant(all, instanceID, self), err
}

// sharedList lets concurrent callers share a list of Machines, with at most one list under way. A caller never joins
// that one, as singleflight would have it do: it may have been read before the change that the caller must see.
type sharedList struct {
	mu sync.Mutex
	// next is the list that has callers but has not begun, or nil.
	next *listResult
	// last is the latest list that was asked for, or nil.
	last *listResult
}

// listResult may be read, and never changed, once done is closed.
type listResult struct {
	done chan struct{}
	all  []teardown.Machine
	err  error
	took time.Duration
	// ended is when done was closed.
	ended time.Time
}

type listFunc func(context.Context) ([]teardown.Machine, error)

// get returns the result of a list that began after the call did.
func (s *sharedList) get(ctx context.Context, list listFunc) ([]teardown.Machine, error) {
	result := s.join(ctx, list)
	select {
	case <-result.done:
		return result.all, result.err
	case <-ctx.Done():
		return nil, kube.Failed("listing Machines", ctx.Err())
	}
}

func (s *sharedList) join(ctx context.Context, list listFunc) *listResult {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = &listResult{done: make(chan struct{})}
		go s.run(context.WithoutCancel(ctx), list, s.last, s.next)
		s.last = s.next
	}
	return s.next
}

func (s *sharedList) run(ctx context.Context, list listFunc, previous, result *listResult) {
	defer close(result.done)
	if previous != nil {
		<-previous.done
		time.Sleep(time.Until(previous.ended.Add(min(restAfterList*previous.took, longestRest))))
	}
	s.mu.Lock()
	s.next = nil
	s.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	began := time.Now()
	result.all, result.err = list(ctx)
	result.took, result.ended = time.Since(began), time.Now()
}
