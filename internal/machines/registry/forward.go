package registry

import (
	"context"
	"crypto/tls"
	"slices"

	"k8s.io/client-go/rest"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// get calls a reading method on the adapter of one machine API.
func get[Key, Result any](ctx context.Context, r *Registry, api teardown.MachineAPI,
	method func(machines.Adapter, context.Context, Key) (Result, error), key Key,
) (none Result, _ error) {
	adapter, err := r.lookup(api)
	if err != nil {
		return none, err
	}
	return method(adapter, ctx, key)
}

// do calls the adapter of one machine API. It does nothing if the adapter lacks the interface, as one without
// remediation requests lacks machines.Remediator.
func do[Interface any](r *Registry, api teardown.MachineAPI, call func(Interface) error) error {
	adapter, err := r.lookup(api)
	if offered, ok := adapter.(Interface); ok {
		return call(offered)
	}
	return err
}

// apiOf relies on Cluster API alone having providers with API groups of their own.
func (r *Registry) apiOf(infra teardown.ObjectRef) teardown.MachineAPI {
	if i := slices.IndexFunc(r.entries, func(e entry) bool { return e.group == infra.Group }); i >= 0 {
		return r.entries[i].api
	}
	return teardown.ClusterAPI
}

// Read implements machines.API.
func (r *Registry) Read(ctx context.Context, target teardown.Target) (teardown.Machine, error) {
	return get(ctx, r, target.API, machines.Adapter.Read, target)
}

// Workload implements machines.API.
func (r *Registry) Workload(ctx context.Context, target teardown.Target) (*rest.Config, error) {
	return get(ctx, r, target.API, machines.Adapter.Workload, target)
}

// EtcdTLS implements machines.API.
func (r *Registry) EtcdTLS(ctx context.Context, target teardown.Target) (*tls.Config, error) {
	return get(ctx, r, target.API, machines.Adapter.EtcdTLS, target)
}

// ReadControlPlane implements machines.Clusters.
func (r *Registry) ReadControlPlane(ctx context.Context, cluster teardown.ClusterRef) (teardown.ControlPlane, error) {
	return get(ctx, r, cluster.API, machines.Adapter.ReadControlPlane, cluster)
}

// Edit implements machines.API.
func (r *Registry) Edit(ctx context.Context, m *teardown.Machine, edit machines.Edit) error {
	return do(r, m.Target.API, func(a machines.API) error { return a.Edit(ctx, m, edit) })
}

// ReadInfra implements machines.API.
func (r *Registry) ReadInfra(ctx context.Context, infra teardown.ObjectRef) (teardown.Infra, error) {
	return get(ctx, r, r.apiOf(infra), machines.Adapter.ReadInfra, infra)
}

// Pause implements machines.API.
func (r *Registry) Pause(ctx context.Context, infra teardown.ObjectRef) error {
	return do(r, r.apiOf(infra), func(a machines.API) error { return a.Pause(ctx, infra) })
}

// Unpause implements machines.API.
func (r *Registry) Unpause(ctx context.Context, infra teardown.ObjectRef) error {
	if infra.Name == "" {
		return nil
	}
	return do(r, r.apiOf(infra), func(a machines.API) error { return a.Unpause(ctx, infra) })
}

// Announce implements machines.Clusters.
func (r *Registry) Announce(ctx context.Context, cluster teardown.ClusterRef, event machines.Event) error {
	return do(r, cluster.API, func(a machines.Clusters) error { return a.Announce(ctx, cluster, event) })
}

// Record implements machines.Events.
func (r *Registry) Record(ctx context.Context, target teardown.Target, event machines.Event) error {
	return do(r, target.API, func(a machines.Events) error { return a.Record(ctx, target, event) })
}

// AskOwner implements machines.Remediator.
func (r *Registry) AskOwner(ctx context.Context, m teardown.Machine, why string) error {
	return do(r, m.Target.API, func(a machines.Remediator) error { return a.AskOwner(ctx, m, why) })
}

// Retract implements machines.Remediator.
func (r *Registry) Retract(ctx context.Context, m teardown.Machine) error {
	return do(r, m.Target.API, func(a machines.Remediator) error { return a.Retract(ctx, m) })
}

// DropVerdict implements machines.Remediator.
func (r *Registry) DropVerdict(ctx context.Context, m teardown.Machine) error {
	return do(r, m.Target.API, func(a machines.Remediator) error { return a.DropVerdict(ctx, m) })
}

// DeleteOwnerless implements machines.Remediator.
func (r *Registry) DeleteOwnerless(ctx context.Context, m teardown.Machine) error {
	return do(r, m.Target.API, func(a machines.Remediator) error { return a.DeleteOwnerless(ctx, m) })
}

// SetStatus implements machines.Remediator.
func (r *Registry) SetStatus(ctx context.Context, m teardown.Machine, status machines.RemediationStatus) error {
	return do(r, m.Target.API, func(a machines.Remediator) error { return a.SetStatus(ctx, m, status) })
}

// Watch implements machines.API.
func (r *Registry) Watch(ctx context.Context, m teardown.Machine, changed func()) {
	if adapter, err := r.lookup(m.Target.API); err == nil {
		adapter.Watch(ctx, m, changed)
	}
}

// WatchInfraDeletion implements machines.API.
func (r *Registry) WatchInfraDeletion(ctx context.Context, m teardown.Machine, changed func()) {
	if adapter, err := r.lookup(m.Target.API); err == nil {
		adapter.WatchInfraDeletion(ctx, m, changed)
	}
}

// Fleets returns Cluster API, which alone a Maintenance works on, or nil if the cluster lacks it.
func (r *Registry) Fleets() machines.Fleets {
	adapter, _ := r.lookup(teardown.ClusterAPI)
	fleets, _ := adapter.(machines.Fleets)
	return fleets
}
