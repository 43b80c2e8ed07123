package steptest

import (
	"context"
	"slices"
	"time"

	"github.com/decom/decom/internal/teardown"
)

func (a machineAPI) ReadFleet(ctx context.Context, _ teardown.Target) (teardown.Fleet, error) {
	all, err := a.All(ctx, namespace)
	var outsider teardown.Machine
	if a.w.surround(&outsider, nil); err != nil || outsider.Cluster.Gone {
		return teardown.Fleet{Cluster: outsider.Cluster}, err
	}
	fleet := teardown.Fleet{Cluster: outsider.Cluster, Mode: outsider.Mode, Paused: outsider.Paused, Machines: all, Groups: map[string]teardown.Group{}}
	for _, m := range all {
		fleet.Groups[m.Health.Owner] = a.w.group(m.Health.Owner, all)
	}
	return fleet, a.w.reply(ListMachines)
}

func (a machineAPI) ReadGroup(ctx context.Context, read teardown.Machine) (teardown.Group, error) {
	all, err := a.All(ctx, namespace)
	if err != nil {
		return teardown.Group{}, err
	}
	return a.w.group(read.Health.Owner, all), a.w.reply(ListMachines)
}

func (a machineAPI) ReadOwner(_ context.Context, read teardown.Machine) (*teardown.OwnerState, error) {
	w := a.w
	i := slices.IndexFunc(w.sets, func(set *machineSet) bool { return set.name == read.Health.Owner })
	if i < 0 {
		return &teardown.OwnerState{}, nil
	}
	return &teardown.OwnerState{Surplus: len(w.membersOf(w.sets[i])) > w.sets[i].replicas, Superseded: i < len(w.sets)-1}, nil
}

func (w *World) group(owner string, all []teardown.Machine) teardown.Group {
	group := teardown.Group{Machines: slices.DeleteFunc(slices.Clone(all), func(m teardown.Machine) bool { return m.Health.Owner != owner })}
	switch i := slices.IndexFunc(w.sets, func(set *machineSet) bool { return set.name == owner }); {
	case i >= 0:
		if group.Replicas = w.sets[i].replicas; i < len(w.sets)-1 || w.rollingOut() {
			group.Busy = "MachineDeployment demo-md is rolling out"
		}
	case owner == kubeadmOwner:
		group.Replicas = w.config.ControlPlanes
	default:
		group.Obstacle = "decom cannot have this owner replace a machine"
	}
	return group
}

func (m *Machine) goFirst(run teardown.Target) {
	if !m.Set.GoesFirst {
		m.Set.GoesFirst, m.Set.GoesFor = true, run.UID
	}
}

func (a machineAPI) LeaveSet(ctx context.Context, read teardown.Machine, newest time.Time) error {
	m, err := a.stillLive(ctx, LeaveSet, read)
	if err != nil {
		return err
	}
	if m.Set.Outside {
		return teardown.ErrChanged
	}
	a.w.judgeTarget(m, "takes the Machine out of its set", a.w.asks(m, teardown.Replacement))
	if !m.Set.Left {
		m.Set.Newest = newest
	}
	m.Set.Left, m.Set.Outside = true, true
	m.goFirst(m.Target)
	a.w.change(decom, "takes %s out of its MachineSet", m.Name)
	return a.w.reply(LeaveSet)
}

func (a machineAPI) RejoinSet(ctx context.Context, read teardown.Machine, surplus *teardown.Machine) error {
	w := a.w
	m, err := a.stillLive(ctx, RejoinSet, read)
	if err != nil || !m.Set.Left {
		return err
	}
	w.judgeOwn(m, "puts the Machine back in its set")
	goesItself := surplus != nil && surplus.Target == m.Target
	if surplus != nil && !goesItself {
		other := w.lookUp(surplus.Target)
		if other == nil || other.deleting() || other.Set.GoesFor != surplus.Set.GoesFor {
			return teardown.ErrChanged
		}
		other.goFirst(m.Target)
		w.change(decom, "marks %s for its MachineSet's scale-down", other.Name)
		// These are two requests, between which anything may happen.
		if m, err = a.stillLive(ctx, RejoinSet, read); err != nil {
			return err
		}
	}
	if !goesItself && m.Set.GoesFor == m.UID {
		m.Set.GoesFirst, m.Set.GoesFor = false, ""
	}
	m.Set.Left, m.Set.Outside, m.Set.Newest = false, false, time.Time{}
	w.change(decom, "puts %s back in its MachineSet", m.Name)
	return w.reply(RejoinSet)
}

func (a machineAPI) KeepInSet(ctx context.Context, read teardown.Machine) error {
	m, err := a.stillLive(ctx, KeepInSet, read)
	if err != nil {
		return err
	}
	if m.Set != read.Set {
		return teardown.ErrChanged
	}
	m.Set.GoesFirst, m.Set.GoesFor = false, ""
	a.w.change(decom, "takes its mark for the scale-down off %s", m.Name)
	return a.w.reply(KeepInSet)
}

func (a machineAPI) DeleteReplaced(ctx context.Context, read teardown.Machine) error {
	m, err := a.stillLive(ctx, DeleteReplaced, read)
	if err != nil {
		return err
	}
	if !m.ControlPlane && !m.Set.Outside {
		return teardown.ErrChanged
	}
	a.w.judgeReplaced(m)
	a.w.delete(decom, m)
	return a.w.reply(DeleteReplaced)
}
