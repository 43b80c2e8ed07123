package stop

import (
	"context"
	"time"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// Refusal returns nil when a run may change something in a namespace.
func (s Switch) Refusal(ctx context.Context, namespace string) error {
	state, err := s.Read(ctx)
	switch {
	case err != nil:
		return err
	case state.Uninstalled(namespace):
		return &teardown.Stop{Why: "decom was uninstalled"}
	}
	return state.Blocker()
}

func (s Switch) unlessOn(ctx context.Context, namespace string, change func() error) error {
	if err := s.Refusal(ctx, namespace); err != nil {
		return err
	}
	return change()
}

// GuardMachines makes runs obey the switch. A run reads its Machine at the start of each attempt, and again before
// each change to a cloud, etcd or a Node, so a read that fails halts all of them.
func (s Switch) GuardMachines(api machines.API) machines.API { return guardedMachines{api, s} }

type guardedMachines struct {
	machines.API
	guard Switch
}

func (g guardedMachines) Read(ctx context.Context, target teardown.Target) (teardown.Machine, error) {
	m, err := g.API.Read(ctx, target)
	if err == nil && !m.Gone && m.Mode == teardown.ModeObserve && !m.OptedIn() {
		// No run may change this one anyway.
		return m, nil
	}
	if refusal := g.guard.Refusal(ctx, target.Namespace); refusal != nil {
		return teardown.Machine{}, refusal
	}
	return m, err
}

func (g guardedMachines) Edit(ctx context.Context, m *teardown.Machine, edit machines.Edit) error {
	return g.guard.unlessOn(ctx, m.Target.Namespace, func() error { return g.API.Edit(ctx, m, edit) })
}

func (g guardedMachines) Pause(ctx context.Context, infra teardown.ObjectRef) error {
	return g.guard.unlessOn(ctx, infra.Namespace, func() error { return g.API.Pause(ctx, infra) })
}

func (g guardedMachines) Unpause(ctx context.Context, infra teardown.ObjectRef) error {
	return g.guard.unlessOn(ctx, infra.Namespace, func() error { return g.API.Unpause(ctx, infra) })
}

// GuardRemediator makes remediations obey the switch.
func (s Switch) GuardRemediator(remediator machines.Remediator) machines.Remediator {
	return guardedRemediator{remediator, s}
}

type guardedRemediator struct {
	machines.Remediator
	guard Switch
}

func (g guardedRemediator) AskOwner(ctx context.Context, m teardown.Machine, why string) error {
	return g.guard.unlessOn(ctx, m.Target.Namespace, func() error { return g.Remediator.AskOwner(ctx, m, why) })
}

func (g guardedRemediator) Retract(ctx context.Context, m teardown.Machine) error {
	return g.guard.unlessOn(ctx, m.Target.Namespace, func() error { return g.Remediator.Retract(ctx, m) })
}

func (g guardedRemediator) DropVerdict(ctx context.Context, m teardown.Machine) error {
	return g.guard.unlessOn(ctx, m.Target.Namespace, func() error { return g.Remediator.DropVerdict(ctx, m) })
}

func (g guardedRemediator) DeleteOwnerless(ctx context.Context, m teardown.Machine) error {
	return g.guard.unlessOn(ctx, m.Target.Namespace, func() error { return g.Remediator.DeleteOwnerless(ctx, m) })
}

// GuardClusters makes sweeps obey the switch. A sweep reads its control plane last thing before it removes a member.
func (s Switch) GuardClusters(clusters machines.Clusters) machines.Clusters {
	return guardedClusters{clusters, s}
}

type guardedClusters struct {
	machines.Clusters
	guard Switch
}

func (g guardedClusters) ReadControlPlane(ctx context.Context, cluster teardown.ClusterRef) (teardown.ControlPlane, error) {
	controlPlane, err := g.Clusters.ReadControlPlane(ctx, cluster)
	if refusal := g.guard.Refusal(ctx, cluster.Namespace); refusal != nil {
		// A sweep does not wait: the Schedule brings the next one.
		return teardown.ControlPlane{}, &teardown.Stop{Why: refusal.Error()}
	}
	return controlPlane, err
}

// GuardFleets makes planned runs obey the switch. It returns nil for nil.
func (s Switch) GuardFleets(fleets machines.Fleets) machines.Fleets {
	if fleets == nil {
		return nil
	}
	return guardedFleets{fleets, s}
}

type guardedFleets struct {
	machines.Fleets
	guard Switch
}

func (g guardedFleets) LeaveSet(ctx context.Context, m teardown.Machine, newest time.Time) error {
	return g.guard.unlessOn(ctx, m.Target.Namespace, func() error { return g.Fleets.LeaveSet(ctx, m, newest) })
}

func (g guardedFleets) RejoinSet(ctx context.Context, m teardown.Machine, surplus *teardown.Machine) error {
	return g.guard.unlessOn(ctx, m.Target.Namespace, func() error { return g.Fleets.RejoinSet(ctx, m, surplus) })
}

func (g guardedFleets) KeepInSet(ctx context.Context, m teardown.Machine) error {
	return g.guard.unlessOn(ctx, m.Target.Namespace, func() error { return g.Fleets.KeepInSet(ctx, m) })
}

func (g guardedFleets) DeleteReplaced(ctx context.Context, m teardown.Machine) error {
	return g.guard.unlessOn(ctx, m.Target.Namespace, func() error { return g.Fleets.DeleteReplaced(ctx, m) })
}
