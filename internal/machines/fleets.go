package machines

import (
	"context"
	"time"

	"github.com/decom/decom/internal/teardown"
)

// Fleets is what a Maintenance needs beyond API. No read is cached, and each change returns teardown.ErrChanged if the
// Machine is no longer the one that was read.
type Fleets interface {
	// ReadFleet returns the cluster that a Target names, with all its Machines.
	ReadFleet(ctx context.Context, cluster teardown.Target) (teardown.Fleet, error)
	// ReadGroup returns the Machine's owner. For one that has none, the Group has only an Obstacle.
	ReadGroup(ctx context.Context, m teardown.Machine) (teardown.Group, error)
	// ReadOwner returns nil for an owner of a kind that decom cannot read.
	ReadOwner(ctx context.Context, m teardown.Machine) (*teardown.OwnerState, error)
	// LeaveSet takes the Machine out of its MachineSet's selector, so that the set creates another. newest becomes that of
	// its SetMarks.
	LeaveSet(ctx context.Context, m teardown.Machine, newest time.Time) error
	// RejoinSet undoes LeaveSet. surplus, if set, is the Machine that the set is then to delete, which may be m itself.
	RejoinSet(ctx context.Context, m teardown.Machine, surplus *teardown.Machine) error
	// KeepInSet takes back the choice of a surplus Machine that the set has not needed to delete.
	KeepInSet(ctx context.Context, m teardown.Machine) error
	// DeleteReplaced deletes a control-plane Machine, or a worker machine that is outside its set's selector.
	DeleteReplaced(ctx context.Context, m teardown.Machine) error
}

// Rejoin puts a Machine back in the set that decom took it out of. It returns the Machine that the set will then delete,
// or nil.
func Rejoin(ctx context.Context, fleets Fleets, m teardown.Machine) (*teardown.Machine, error) {
	group, err := fleets.ReadGroup(ctx, m)
	if err != nil {
		return nil, err
	}
	surplus := group.Surplus(m)
	return surplus, fleets.RejoinSet(ctx, m, surplus)
}
