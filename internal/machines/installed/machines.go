package installed

import (
	"context"
	"crypto/tls"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// Read implements machines.API.
func (s *Set) Read(ctx context.Context, target teardown.Target) (teardown.Machine, error) {
	adapter, err := s.Adapter(target.API)
	if err != nil {
		return teardown.Machine{}, err
	}
	return adapter.Read(ctx, target)
}

// Find implements machines.API. Where two machine APIs have the name, one that decom has marked comes first.
func (s *Set) Find(ctx context.Context, namespace, name string) (teardown.Machine, error) {
	best := teardown.Machine{Target: teardown.Target{Namespace: namespace, Name: name}, Gone: true}
	for _, member := range s.permitted(ctx, namespace) {
		m, err := member.Find(ctx, namespace, name)
		if err != nil || m.Held() || m.Marked {
			return m, err
		}
		if best.Gone && !m.Gone {
			best = m
		}
	}
	return best, nil
}

// All implements machines.API.
func (s *Set) All(ctx context.Context, namespace string) ([]teardown.Machine, error) {
	return gather(s.permitted(ctx, namespace), func(m member) ([]teardown.Machine, error) { return m.All(ctx, namespace) })
}

// Claimant implements machines.API.
func (s *Set) Claimant(ctx context.Context, instanceID string, self teardown.Target) (*teardown.Target, error) {
	for _, member := range s.permitted(ctx, "") {
		if other, err := member.Claimant(ctx, instanceID, self); other != nil || err != nil {
			return other, err
		}
	}
	return nil, nil
}

// Edit implements machines.API.
func (s *Set) Edit(ctx context.Context, m *teardown.Machine, edit machines.Edit) error {
	adapter, err := s.Adapter(m.Target.API)
	if err != nil {
		return err
	}
	return adapter.Edit(ctx, m, edit)
}

// Pause implements machines.API.
func (s *Set) Pause(ctx context.Context, infra teardown.ObjectRef) error {
	adapter, err := s.ownerOf(infra)
	if err != nil {
		return err
	}
	return adapter.Pause(ctx, infra)
}

// Unpause implements machines.API.
func (s *Set) Unpause(ctx context.Context, infra teardown.ObjectRef) error {
	if infra.Name == "" {
		return nil
	}
	adapter, err := s.ownerOf(infra)
	if err != nil {
		return err
	}
	return adapter.Unpause(ctx, infra)
}

// ownerOf relies on Cluster API alone having providers with API groups of their own.
func (s *Set) ownerOf(infra teardown.ObjectRef) (machines.Adapter, error) {
	if i := slices.IndexFunc(s.members, func(m member) bool { return m.group == infra.Group }); i >= 0 {
		return s.members[i].Adapter, nil
	}
	return s.Adapter(teardown.ClusterAPI)
}

// Watch implements machines.API.
func (s *Set) Watch(ctx context.Context, m teardown.Machine, changed func()) {
	if adapter, err := s.Adapter(m.Target.API); err == nil {
		adapter.Watch(ctx, m, changed)
	}
}

// Workload implements machines.API.
func (s *Set) Workload(ctx context.Context, target teardown.Target) (*rest.Config, error) {
	adapter, err := s.Adapter(target.API)
	if err != nil {
		return nil, err
	}
	return adapter.Workload(ctx, target)
}

// EtcdTLS implements machines.API.
func (s *Set) EtcdTLS(ctx context.Context, target teardown.Target) (*tls.Config, error) {
	adapter, err := s.Adapter(target.API)
	if err != nil {
		return nil, err
	}
	return adapter.EtcdTLS(ctx, target)
}

// Follow implements machines.Source.
func (s *Set) Follow(ctx context.Context, namespace string, handle machines.Handler) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, member := range s.permitted(ctx, namespace) {
		group.Go(func() error { return member.Follow(ctx, namespace, handle) })
	}
	return group.Wait()
}

func gather[Item any](members []member, list func(member) ([]Item, error)) ([]Item, error) {
	var all []Item
	for _, member := range members {
		items, err := list(member)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
	}
	return all, nil
}
