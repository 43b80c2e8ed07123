// Package maintenance carries out a Maintenance as a whole: it selects the machines, begins them at a safe pace, and keeps
// the status. What happens to each machine is in internal/steps/planned.
//
// A pass remembers nothing. All of its state is in the Maintenance's status, each write of which fails if another came
// first, so a pass may run twice at once, and Temporal may lose its database.
package maintenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/assignment"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// Coordinator makes the passes of Maintenances.
type Coordinator struct {
	// Runner is that of the machines' runs, whose connections the Coordinator borrows.
	Runner *step.Runner
	// Halted, if set, returns the stop switch's teardown.Blocker, or a teardown.Stop after an uninstall.
	Halted func(ctx context.Context, namespace string) error
}

// pass is one reading of a Maintenance and of its cluster.
type pass struct {
	Coordinator
	ref     teardown.MaintenanceRef
	cluster teardown.Target
	now     time.Time

	// object is the Maintenance as it is stored, or nil if it is gone, and status is what the pass makes of that.
	object *v1alpha1.Maintenance
	status v1alpha1.MaintenanceStatus
	fleet  teardown.Fleet
	// machines are the fleet's, by UID.
	machines map[string]teardown.Machine
	// keepsTurn is set if the Maintenance wants its cluster's turn for a machine that is not under way yet.
	keepsTurn bool
	result    teardown.CoordinateResult
}

// Pass takes a Maintenance as far as it can go now. After an error, the next pass tries again.
func (c Coordinator) Pass(ctx context.Context, ref teardown.MaintenanceRef) (teardown.CoordinateResult, error) {
	p := &pass{Coordinator: c, ref: ref, cluster: teardown.Target{Namespace: ref.Namespace, Cluster: ref.Cluster}}
	err := p.run(ctx)
	if stop, stopped := errors.AsType[*teardown.Stop](err); stopped {
		return teardown.CoordinateResult{Ended: true, Progress: teardown.MaintenanceProgress{Message: stop.Why}}, nil
	}
	p.result.Progress = Progress(p.status)
	return p.result, err
}

func (p *pass) run(ctx context.Context) error {
	if err := p.open(ctx); err != nil {
		return err
	}
	if p.object != nil && p.object.Settled() {
		p.result.Ended = true
		return nil
	}
	err := p.readFleet(ctx)
	if p.object == nil {
		// Its finalizer was taken off by force. The machines' runs notice that themselves.
		if err == nil {
			err = p.markNodes(ctx, nil)
		}
		if err == nil {
			err = p.settleSets(ctx)
		}
		p.result.Ended = err == nil
		return err
	}
	if err == nil {
		err = p.advance(ctx)
	}
	switch refused, isRefusal := errors.AsType[refusal](err); {
	case isRefusal:
		p.show(v1alpha1.MaintenanceRefused, refused.Error())
	case errors.Is(err, teardown.ErrChanged), errors.As(err, new(*teardown.Stop)), ctx.Err() != nil:
		return cmp.Or(err, ctx.Err())
	case err != nil:
		p.showObstacle(err)
	}
	if err := p.store(ctx); err != nil {
		return err
	}
	if p.result.Ended = p.status.Phase.Ended(); p.result.Ended {
		return p.letGo(ctx)
	}
	return p.startRuns(ctx)
}

// open reads the Maintenance, and checks that this worker may serve it.
func (p *pass) open(ctx context.Context) error {
	r := p.Runner
	switch {
	case r.Namespace != "" && p.ref.Namespace != r.Namespace:
		return teardown.Block(teardown.ReasonBadInput, fmt.Sprintf("Maintenance %s reached a worker that serves only namespace %s", p.ref, r.Namespace),
			"give each namespace's starter and workers a --task-queue of their own")
	case r.Fleets == nil:
		return teardown.Block(teardown.ReasonBadInput, "this worker has found no Cluster API, which a Maintenance needs", "restart it once that is installed")
	}
	object, err := assignment.Get(ctx, r.Management, p.ref.Namespace, p.ref.Name)
	if err != nil {
		return err
	}
	if object != nil && string(object.UID) == p.ref.UID {
		p.object, p.status, p.cluster.Cluster = object, *object.Status.DeepCopy(), object.Spec.ClusterName
	}
	if err := p.halted(ctx); err != nil || r.Installation == nil {
		return err
	}
	return r.Installation.Serves(ctx, teardown.Request{Machine: p.cluster, Installation: p.ref.Installation})
}

func (p *pass) halted(ctx context.Context) error {
	if p.Halted == nil {
		return nil
	}
	return p.Halted(ctx, p.ref.Namespace)
}

// readFleet comes after the reading of the status, so that no machine that a run has answered for is seen as it was before.
func (p *pass) readFleet(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, step.PassTimeout)
	defer cancel()
	p.fleet, err = p.Runner.Fleets.ReadFleet(ctx, p.cluster)
	p.now, p.machines = time.Now(), map[string]teardown.Machine{}
	for _, m := range p.fleet.Machines {
		p.machines[m.Target.UID] = m
	}
	return err
}

// advance brings the status and the Nodes up to date, and begins the machines that are due.
func (p *pass) advance(ctx context.Context) error {
	deleted := p.object.DeletionTimestamp != nil || p.status.Phase == v1alpha1.MaintenanceCancelled
	p.status.NextWindow, p.status.WaitingSince = nil, nil
	switch {
	case deleted && p.checking():
		p.show(v1alpha1.MaintenanceCancelled, "it was deleted")
		return nil
	case p.checking():
		if err := p.check(ctx); err != nil || p.checking() {
			p.show(v1alpha1.MaintenanceRunning, "checking the selected machines")
			return err
		}
	case p.fleet.Cluster.Gone || p.fleet.Cluster.Deleting:
		p.show(v1alpha1.MaintenanceCancelled, "the Cluster was deleted")
		return nil
	}
	p.follow(deleted)
	if phase, why := p.ending(deleted); phase != "" {
		return p.windDown(ctx, phase, why)
	}
	if err := p.hold(ctx); err != nil {
		return err
	}
	if err := OptedIn(p.fleet, p.cluster); err != nil {
		lifting := p.markNodes(ctx, nil)
		return cmp.Or(lifting, err)
	}
	if p.fleet.Paused != "" {
		return teardown.Block(teardown.ReasonPaused, p.fleet.Paused+" is paused", "lift the pause when the Maintenance may go on")
	}
	// The taints come first, so that no evicted Pod lands on a machine that has yet to go.
	if err := p.markNodes(ctx, p.wantedMarks(true)); err != nil {
		return err
	}
	return p.beginNext(ctx)
}

// ending returns the phase in which the Maintenance ends once no machine is under way, or "" if it goes on.
func (p *pass) ending(deleted bool) (v1alpha1.MaintenancePhase, string) {
	failed, waiting := p.status.In(v1alpha1.MachineFailed), len(p.status.In(v1alpha1.MachineWaiting))
	switch {
	case deleted:
		return v1alpha1.MaintenanceCancelled, "it was deleted"
	case len(failed) > int(p.object.Spec.MaxFailures):
		why := fmt.Sprintf("Machine %s failed: %s", failed[len(failed)-1].Name, failed[len(failed)-1].Message)
		if waiting > 0 {
			why += fmt.Sprintf(". That stops the other %s; to go on, set spec.maxFailures to %d", teardown.Count(waiting, "machine"), len(failed))
		}
		return v1alpha1.MaintenanceFailed, why
	case waiting == 0 && len(p.status.In(v1alpha1.MachineBegun)) == 0:
		return v1alpha1.MaintenanceDone, p.tally()
	}
	return "", ""
}

// windDown ends the Maintenance once its machines' runs have put them back, and its own marks are gone.
func (p *pass) windDown(ctx context.Context, phase v1alpha1.MaintenancePhase, why string) error {
	if err := p.markNodes(ctx, p.wantedMarks(false)); err != nil {
		return err
	}
	busy := p.busy()
	switch {
	case len(busy) == 0:
		if err := p.settleSets(ctx); err != nil {
			return err
		}
		p.show(phase, why)
	case phase == v1alpha1.MaintenanceDone:
		p.showUnderWay(busy, "")
	default:
		p.showUnderWay(busy, why)
	}
	return nil
}
