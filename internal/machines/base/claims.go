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

// listTimeout bounds a shared list, which no single caller may cancel. It is the API server's own default.
const listTimeout = time.Minute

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
	// lastDone is closed when the latest list that was asked for has ended. It is nil before the first.
	lastDone <-chan struct{}
}

// listResult may be read, and never changed, once done is closed.
type listResult struct {
	done chan struct{}
	all  []teardown.Machine
	err  error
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
		go s.run(context.WithoutCancel(ctx), list, s.lastDone, s.next)
		s.lastDone = s.next.done
	}
	return s.next
}

func (s *sharedList) run(ctx context.Context, list listFunc, previous <-chan struct{}, result *listResult) {
	defer close(result.done)
	if previous != nil {
		<-previous
	}
	s.mu.Lock()
	s.next = nil
	s.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	result.all, result.err = list(ctx)
}
