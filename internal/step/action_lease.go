package step

import (
	"context"
	"errors"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/slot"
	"github.com/decom/decom/internal/teardown"
)

const releaseTimeout = 10 * time.Second

type leaseReadings struct {
	slot, permit, released bool
	// etcdReadWithoutSlot means that another run may have taken a voter away since this pass listed the members.
	etcdReadWithoutSlot bool
}

// HoldsSlot reports whether TakeSlot has succeeded in this pass.
func (v *View) HoldsSlot() bool { return v.leases.slot }

// HoldsPermit reports whether TakePermit has succeeded in this pass.
func (v *View) HoldsPermit() bool { return v.leases.permit }

// disrupts is false for a run's first step, which only admits the run. Later steps check their guard again.
func (v *View) disrupts() bool {
	return v.Step != teardown.MarkDeleting && v.Step != teardown.Assess && v.Step != teardown.Admit
}

// noteSlotBeforeEtcd is needed because a duplicate attempt of this run can take the slot between this pass's reading
// of etcd and its TakeSlot.
func (v *View) noteSlotBeforeEtcd(ctx context.Context) {
	if v.forecast == nil && v.disrupts() {
		held, _ := slot.Held(ctx, v.runner().Management, v.Machine.Target)
		v.leases.etcdReadWithoutSlot = !held
	}
}

// TakeSlot takes the Lease that allows one control-plane disruption in a cluster. A guard counts only if it passed
// under the slot, so a step that disrupts starts a new pass unless it held the slot all along.
func TakeSlot() Action {
	return Action{
		describe: "take the control plane's slot",
		apply: func(ctx context.Context, w writer) error {
			r := w.runner()
			heldAllAlong := false
			if w.disrupts() {
				held, err := slot.Held(ctx, r.Management, w.Machine.Target)
				if err != nil {
					return err
				}
				heldAllAlong = held && !w.leases.etcdReadWithoutSlot
			}
			if !heldAllAlong {
				if err := slot.Take(ctx, r.Management, w.Machine.Target, r.IsOpen); err != nil {
					return err
				}
				if w.disrupts() {
					return teardown.ErrChanged
				}
			}
			w.leases.slot = true
			return nil
		},
		assume: func(ctx context.Context, v *View) error {
			v.leases.slot = true
			holder, err := slot.Peek(ctx, v.runner().Management, v.Machine.Target, v.openByRecord)
			v.forecast.sawSlot(v.Machine, holder)
			return err
		},
	}
}

// confirmSlot fails if the pass counts on a slot that it has lost, as when its run was terminated meanwhile.
func (w writer) confirmSlot(ctx context.Context) error {
	if !w.leases.slot {
		return nil
	}
	held, err := slot.Held(ctx, w.runner().Management, w.Machine.Target)
	if err == nil && !held {
		return teardown.ErrChanged
	}
	return err
}

// TakePermit takes one of the Leases that limit how many machines of a cluster reboot at once.
func TakePermit() Action {
	return Action{
		apply: func(ctx context.Context, w writer) error {
			r := w.runner()
			err := slot.TakePermit(ctx, r.Management, w.Machine.Target, r.ConcurrentReboots, r.IsOpen)
			w.leases.permit = err == nil
			return err
		},
		assume: func(ctx context.Context, v *View) error {
			v.leases.permit = true
			return slot.PeekPermit(ctx, v.runner().Management, v.Machine.Target, v.runner().ConcurrentReboots, v.openByRecord)
		},
	}
}

// openByRecord lets a plan do without Temporal: a run counts as open while its Machine's record says so.
func (v *View) openByRecord(ctx context.Context, workflowID string) (bool, error) {
	all, err := v.runner().Machines.All(ctx, v.Machine.Target.Namespace)
	return slices.ContainsFunc(all, func(m teardown.Machine) bool { return m.Target.WorkflowID() == workflowID && m.Record.Open != "" }), err
}

// ReleaseSlot gives the slot up, if the run has it.
func ReleaseSlot() Action {
	return Action{apply: func(_ context.Context, w writer) error {
		w.leases.slot = false
		return w.release(slot.Free)
	}}
}

// ReleasePermit gives the reboot permit up, if the run has one.
func ReleasePermit() Action {
	return Action{apply: func(_ context.Context, w writer) error {
		w.leases.permit = false
		return w.release(slot.FreePermit)
	}}
}

// release gets time of its own, since the system that makes a run give up its Lease may have used up the pass's.
func (w writer) release(free func(context.Context, client.Client, teardown.Target) error) error {
	ctx, cancel := context.WithTimeout(w.activity, releaseTimeout)
	defer cancel()
	return free(ctx, w.runner().Management, w.Input().Machine)
}

// ReleaseLeases gives up every Lease that a run of this kind can have. The removal of a worker machine has none.
func ReleaseLeases() Action {
	return Action{
		apply: func(ctx context.Context, w writer) error {
			w.leases.released = true
			if !w.Machine.ControlPlane && !w.Inventory.ControlPlane && w.Trigger != teardown.Remediation {
				return nil
			}
			slotErr := ReleaseSlot().apply(ctx, w)
			permitErr := ReleasePermit().apply(ctx, w)
			return errors.Join(slotErr, permitErr)
		},
		assume: func(_ context.Context, v *View) error {
			v.leases.released = true
			return nil
		},
	}
}

// ReleasedLeases reports whether this pass has carried out ReleaseLeases.
func (v *View) ReleasedLeases() bool { return v.leases.released }
