package step

import (
	"context"
	"fmt"
	"slices"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
)

// Detach takes the machine out of the pools that have it, or resumes that job. Pools then reads them again.
func Detach(pools []teardown.Pool) Action {
	action := changePools(teardown.DetachLB, pools, false, cloud.Session.Detach)
	action.describe = "take it out of load balancer " + teardown.Some(teardown.AttachedIDs(pools))
	return action
}

// Attach puts the machine back in the pools that lack it. Pools then reads them again.
func Attach(pools []teardown.Pool) Action {
	action := changePools(teardown.Restore, pools, true, cloud.Session.Attach)
	action.describe = "put it back in the load balancer once it serves"
	return action
}

func changePools(name teardown.Step, pools []teardown.Pool, attached bool,
	change func(cloud.Session, context.Context, *cloud.Operation, []teardown.Pool) error,
) Action {
	return Action{
		apply: func(ctx context.Context, w writer) error {
			err := w.operate(ctx, name, w.acting(w.confirmVM), func(session cloud.Session, op *cloud.Operation) error {
				return change(session, ctx, op, pools)
			})
			w.cloud.pools, w.cloud.poolsChanged = reading[[]teardown.Pool]{}, err == nil
			return err
		},
		assume: func(_ context.Context, v *View) error {
			after := slices.Clone(pools)
			for i := range after {
				after[i].Attached = attached
			}
			v.cloud.pools = known(after)
			v.execution.jobs[name] = ""
			v.execution.progress.Acted = true
			return nil
		},
	}
}

// Destroy ends the VM with its own disks, or resumes that job, and sets FinalVM from the reply. On some clouds that
// reply is the only proof.
func Destroy(instance teardown.Instance) Action {
	describe := "destroy VM " + instance.ID
	if own := instance.Observed.Disks; len(own) > 0 {
		describe += " with " + teardown.Count(len(own), "data disk") + " of its own"
	}
	// For a VM that is absent already, the request only fetches the proof of somebody else's work.
	onlyProves := func(v *View) bool { return v.cloud.power.value == teardown.PowerAbsent }
	return Action{
		apply: func(ctx context.Context, w writer) error {
			// The destroy erases the link between the VM and its disks and NICs.
			if err := w.save(ctx); err != nil {
				return err
			}
			beforeRequest := w.deleting(w.confirmVM, instance.ID)
			if onlyProves(w.View) {
				beforeRequest = w.confirmVM
			}
			return w.operate(ctx, teardown.DestroyVM, beforeRequest, func(session cloud.Session, op *cloud.Operation) error {
				vm, err := session.Destroy(ctx, op)
				if err == nil {
					w.Conclude(vm)
				}
				return err
			})
		},
		assume: func(ctx context.Context, v *View) error {
			if v.cloud.power.value == teardown.PowerUnlisted && v.Traits().ProvesOwnership {
				// This cloud is not asked to destroy a VM whose tags it does not show.
				v.Conclude(teardown.PowerUnlisted)
				return nil
			}
			if !onlyProves(v) {
				v.execution.progress.Acted = true
				v.forecast.say(describe)
			}
			vm, err := v.assumeDestroyed(ctx)
			v.Conclude(vm)
			if err != nil {
				return err
			}
			return v.unclaimed(ctx)
		},
	}
}

func (v *View) unclaimed(ctx context.Context) error {
	other, err := v.Claimant(ctx)
	if err != nil || other == nil {
		return err
	}
	return teardown.Block(teardown.ReasonIdentity, fmt.Sprintf("VM %s is left as it is, since Machine %s has it too", v.Inventory.Instance.ID, other),
		"correct the provider ID of the Machine that it does not belong to")
}

// DeleteDisks deletes the VM's own disks that outlived it, and sets RemainingDisks. Unless allowed, it only looks.
func DeleteDisks(allowed bool) Action {
	return Action{
		apply: func(ctx context.Context, w writer) error {
			op := &cloud.Operation{}
			if allowed {
				op = w.operation(w.confirmVM)
			}
			_, err := askCloud(ctx, w.View, &w.cloud.disks, func(session cloud.Session) ([]string, error) { return session.DeleteDisks(ctx, op) })
			return err
		},
		assume: func(ctx context.Context, v *View) error {
			remains, err := v.remains(ctx)
			v.cloud.disks = known(remains.Disks)
			return err
		},
	}
}

// DeleteNICs deletes the NICs that outlived the VM, and sets RemainingNICs. Unless allowed, it only looks.
func DeleteNICs(allowed bool) Action {
	return Action{
		apply: func(ctx context.Context, w writer) error {
			var beforeRequest func(context.Context) error
			if allowed {
				beforeRequest = w.acting(w.confirmVM)
			}
			return w.operate(ctx, teardown.DeleteNICs, beforeRequest, func(session cloud.Session, op *cloud.Operation) error {
				remaining, err := session.DeleteNICs(ctx, op)
				w.cloud.nics = known(remaining)
				return err
			})
		},
		needless: func(ctx context.Context, v *View) bool {
			remaining, err := askCloud(ctx, v, &v.cloud.nics, func(session cloud.Session) ([]string, error) {
				return session.DeleteNICs(ctx, &cloud.Operation{})
			})
			return err == nil && len(remaining) == 0 && !v.HasJob(teardown.DeleteNICs)
		},
		assume: func(ctx context.Context, v *View) error {
			remains, err := v.remains(ctx)
			v.cloud.nics = known(remains.KeptNICs)
			if len(remains.DeletedNICs) == 0 {
				v.forecast.say("confirm that no NIC of the machine's remains")
				return err
			}
			v.execution.progress.Acted = true
			v.forecast.say("delete NIC " + teardown.Some(remains.DeletedNICs) + ", which would outlive the VM")
			return err
		},
	}
}
