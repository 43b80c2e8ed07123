package starter

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/decom/decom/internal/installation"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
)

// orphans finds the marks that no Machine leads to any more: the authority of a lost run, a pause that would keep a VM
// for ever, and the claim on a cluster that needs none. It looks when the starter begins, when a Machine has gone, and
// at each SweepInterval.
type orphans struct {
	*starter
	wake chan struct{}

	mu sync.Mutex
	// marked has the Machines that were last seen with a hold or an open run, by API, namespace and name.
	marked map[teardown.Target]markedMachine
	// pausesDue is set when a pause may have lost its Machine. Looking for one lists every InfraMachine.
	pausesDue bool
}

type markedMachine struct {
	target       teardown.Target
	open, paused bool
}

func newOrphans(s *starter) *orphans {
	return &orphans{starter: s, wake: make(chan struct{}, 1), marked: map[teardown.Target]markedMachine{}}
}

func (o *orphans) forget() {
	o.mu.Lock()
	defer o.mu.Unlock()
	clear(o.marked)
}

func hasMarks(m teardown.Machine) bool { return m.Held() || m.Marked || m.Record.Open != "" }

// saw notes a reading from Follow, and brings the next look forward if the Machine may have left something behind.
func (o *orphans) saw(m teardown.Machine) {
	o.mu.Lock()
	defer o.mu.Unlock()
	key := byName(m.Target)
	last, was := o.marked[key]
	if delete(o.marked, key); hasMarks(m) {
		o.marked[key] = markedMachine{target: m.Target, open: m.Record.Open != "", paused: m.Infra.PausedByDecom}
	}
	vanished := last.target.UID != m.Target.UID
	if was && (vanished || !hasMarks(m) || last.open && m.Record.Open == "") {
		o.pausesDue = o.pausesDue || vanished && last.paused
		select {
		case o.wake <- struct{}{}:
		default:
		}
	}
}

func (o *orphans) seenOpen(machine teardown.Target) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	last := o.marked[byName(machine)]
	return last.target == machine && last.open
}

func byName(machine teardown.Target) teardown.Target {
	return teardown.Target{API: machine.API, Namespace: machine.Namespace, Name: machine.Name}
}

// keepLooking leaves openRunCheck between two looks, however many Machines go.
func (o *orphans) keepLooking(ctx context.Context) {
	everything := time.After(0)
	for unsettled := false; ; {
		if !unsettled {
			select {
			case <-ctx.Done():
				return
			case <-o.wake:
			case <-everything:
				o.setPausesDue(true)
				everything = time.After(o.SweepInterval)
			}
		}
		var err error
		if unsettled, err = o.look(ctx); err != nil && ctx.Err() == nil {
			o.Logger.Debug("Could not look for orphaned marks", "error", err.Error())
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(openRunCheck):
		}
	}
}

func (o *orphans) setPausesDue(due bool) (was bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	was, o.pausesDue = o.pausesDue, due
	return was
}

// look reports whether something is left that no event would lead back to.
func (o *orphans) look(ctx context.Context) (unsettled bool, _ error) {
	authorities, err := o.installation.Authorities(ctx, o.Namespace)
	if err != nil {
		return true, err
	}
	var faults error
	for _, authority := range authorities {
		// handle keeps a run open for a Machine whose record asks for one.
		if !o.seenOpen(authority.Machine) {
			unsettled, faults = true, errors.Join(faults, o.reopen(ctx, authority.Machine))
		}
	}
	if o.setPausesDue(false) {
		remain, err := o.liftPauses(ctx, authorities)
		if remain || err != nil {
			o.setPausesDue(true)
		}
		unsettled, faults = unsettled || remain, errors.Join(faults, err)
	}
	remain, err := o.dropClaims(ctx, authorities)
	faults = errors.Join(faults, err)
	return unsettled || remain || faults != nil, faults
}

// lost reports whether a Machine has no open run, and this starter is the one to see to its marks.
func (o *orphans) lost(ctx context.Context, machine teardown.Target) (bool, *installation.Claim, error) {
	call, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	if open, err := runs.IsOpen(call, o.Temporal, machine.WorkflowID()); open || err != nil || o.uninstalled(ctx, machine.Namespace) {
		return false, nil, err
	}
	rival, err := o.installation.Rival(ctx, machine, o.id.Temporal)
	return rival == nil && err == nil, rival, err
}

// reopen starts a run for an authority that has none, as after a run was terminated and its Machine removed by force.
func (o *orphans) reopen(ctx context.Context, machine teardown.Target) error {
	lost, rival, err := o.lost(ctx, machine)
	if rival != nil && !rival.Holder.Is(o.id) {
		return o.installation.DropAuthority(ctx, machine)
	}
	if !lost {
		return err
	}
	// A run drops its authority before it closes, so a reading made after the check cannot miss that.
	authority, err := o.installation.ReadAuthority(ctx, machine)
	if authority == nil {
		return err
	}
	inventory := authority.Record.Inventory
	m := teardown.Machine{Target: machine, ControlPlane: inventory.ControlPlane, NodeName: inventory.NodeName, ProviderID: inventory.ProviderID, Record: authority.Record}
	return o.start(ctx, m, authority.Record.Reopens())
}

// liftPauses lifts each pause that has neither a Machine nor a run, and reports whether one remains for a run to lift.
func (o *orphans) liftPauses(ctx context.Context, authorities []teardown.Authority) (remain bool, _ error) {
	orphaned, faults := machines.OrphanedPauses(ctx, o.machines, o.Namespace)
	for _, infra := range orphaned {
		if slices.ContainsFunc(authorities, func(a teardown.Authority) bool { return a.Record.Inventory.Infra == infra.Ref }) {
			continue
		}
		lost, rival, err := o.lost(ctx, infra.Owner)
		if lost {
			if err = o.machines.Unpause(ctx, infra.Ref); err == nil {
				o.Logger.Warn("Lifted decom's pause from an InfraMachine that has neither a Machine nor a run", "infraMachine", infra.Ref.String())
			}
		}
		remain, faults = remain || !lost && rival == nil, errors.Join(faults, err)
	}
	return remain, faults
}

// dropClaims gives up each cluster in which decom has no mark left, and reports whether one is too new for that.
func (o *orphans) dropClaims(ctx context.Context, authorities []teardown.Authority) (remain bool, _ error) {
	own, _, faults := o.installation.Claims(ctx, o.Namespace)
	o.mu.Lock()
	needed := map[teardown.Target]bool{}
	for _, m := range o.marked {
		needed[installation.ClusterOf(m.target)] = true
	}
	o.mu.Unlock()
	for _, authority := range authorities {
		needed[installation.ClusterOf(authority.Machine)] = true
	}
	for _, claim := range own {
		if needed[claim.Cluster] {
			continue
		}
		// Follow may have yet to report the cluster's Machines.
		all, err := o.machines.All(ctx, claim.Cluster.Namespace)
		if err == nil && !slices.ContainsFunc(all, func(m teardown.Machine) bool { return installation.ClusterOf(m.Target) == claim.Cluster && hasMarks(m) }) {
			var dropped bool
			dropped, err = o.claims.drop(ctx, claim.Cluster)
			remain = remain || !dropped
		}
		faults = errors.Join(faults, err)
	}
	return remain, faults
}
