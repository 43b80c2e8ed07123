package maintenance

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/assignment"
	"github.com/decom/decom/internal/teardown"
)

// longestRest is how long the status and the Nodes' marks may be out of date while no machine can be begun.
const longestRest = 15 * time.Minute

// beginNext begins the machines that the windows, the pace and the cluster's turn allow.
func (p *pass) beginNext(ctx context.Context) error {
	windows, err := ParseWindows(p.object.Spec.Windows)
	if err != nil {
		return err
	}
	if !p.mayBegin(windows) {
		return nil
	}
	due, obstacle := p.pace(p.leader(ctx))
	if len(due) == 0 {
		obstacle = p.unlessStalled(p.unlessUnderWay(obstacle))
		// The turn is kept between two machines, so that two Maintenances do not take them in alternation.
		p.keepsTurn = p.object.Status.HasTurn && teardown.AsBlocker(obstacle) == nil
		return obstacle
	}
	if err := p.takeTurn(ctx); err != nil {
		return p.unlessUnderWay(err)
	}
	// The readings may have outlasted the window.
	if !p.mayBegin(windows) {
		return nil
	}
	for _, entry := range due {
		entry.Phase, entry.Message, entry.Began = v1alpha1.MachineBegun, "", stamp()
		entry.Try++
	}
	p.showUnderWay(p.busy(), "")
	return nil
}

// unlessUnderWay returns an obstacle to further machines only if there is nothing else to show.
func (p *pass) unlessUnderWay(obstacle error) error {
	if busy := p.busy(); len(busy) > 0 {
		p.showUnderWay(busy, "")
		return nil
	}
	return obstacle
}

// unlessStalled turns a wait into a blocker once it has outlasted its StallsAfter. Unlike a step's wait, one that sets none
// never stalls, since a rollout may take days.
func (p *pass) unlessStalled(obstacle error) error {
	waiting, waits := errors.AsType[*teardown.Waiting](obstacle)
	if !waits || waiting.StallsAfter == 0 {
		return obstacle
	}
	p.status.WaitingSince = cmp.Or(p.object.Status.WaitingSince, stamp())
	if p.now.Before(waiting.StallsAt(p.status.WaitingSince.Time)) {
		return obstacle
	}
	return waiting.Stalled()
}

// mayBegin reports whether the spec lets a machine be begun at this moment, and otherwise shows why not.
func (p *pass) mayBegin(windows Windows) bool {
	now := time.Now()
	open, next := windows.At(now)
	if open && !p.object.Spec.Paused {
		return true
	}
	phase, why, rest := v1alpha1.MaintenancePaused, "spec.paused keeps further machines from being begun", longestRest
	if !open {
		p.status.NextWindow = timeOrNil(next)
	}
	if !p.object.Spec.Paused {
		phase, why = v1alpha1.MaintenanceWaiting, "the next window opens at "+next.Format(WindowLayout)
		rest = min(rest, max(next.Sub(now), time.Second))
	}
	if busy := p.busy(); len(busy) > 0 {
		p.showUnderWay(busy, why)
	} else {
		p.show(phase, why)
		p.result.Rest = rest
	}
	return false
}

// startRuns asks for a run for each begun machine that has none. The starter opens one that has marked its Machine again.
func (p *pass) startRuns(ctx context.Context) error {
	begun := p.status.In(v1alpha1.MachineBegun)
	for _, entry := range begun {
		m, exists := p.machines[entry.UID]
		if !exists || m.Deleting() || m.Record.Open != "" {
			continue
		}
		open, err := p.Runner.IsOpen(ctx, m.Target.WorkflowID())
		if err != nil {
			return err
		}
		if !open {
			request := teardown.Request{Machine: m.Target, Trigger: assignment.Of(p.object).Trigger, Maintenance: p.ref.Name, Installation: p.ref.Installation}
			p.result.Start = append(p.result.Start, teardown.Open(m, request, len(begun)))
		}
	}
	return nil
}

// takeTurn returns nil if no other Maintenance of the cluster can begin a machine for as long as this one's status stays as
// it was read. Each stores its claim before it looks for the others', so of two at once at least one sees the other.
func (p *pass) takeTurn(ctx context.Context) error {
	all, err := assignment.List(ctx, p.Runner.Management, p.ref.Namespace)
	if err != nil {
		return err
	}
	for _, other := range all {
		if other.UID == p.object.UID || other.Spec.ClusterName != p.cluster.Cluster || !other.Status.HasTurn {
			continue
		}
		// Of two that have claimed the turn together, the one with the higher UID steps back.
		p.keepsTurn = p.object.Status.HasTurn && p.object.UID < other.UID
		return teardown.Wait("Maintenance %s, which has the cluster's turn", other.Name)
	}
	p.keepsTurn = true
	if !p.object.Status.HasTurn {
		return teardown.Wait("the cluster's turn")
	}
	return nil
}
