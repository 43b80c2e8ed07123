package activities

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// followedSteps are the steps that differ for teardown.Gardener.
func followedSteps() map[teardown.Step]stepFunc {
	noMember := skipFollowed("the control plane is hosted, so no Machine runs etcd")
	return map[teardown.Step]stepFunc{
		teardown.MarkDeleting: markFollowed,
		teardown.DetachLB:     skipFollowed("the control plane is hosted, so no Machine is in an API load balancer"),
		teardown.Drain:        followDrain,
		teardown.LeaveEtcd:    noMember,
		teardown.DestroyVM:    withTimeout(followDestroy),
		teardown.DeleteNICs:   withTimeout(deleteFollowedNICs),
		teardown.PruneEtcd:    noMember,
		teardown.Finish:       finishFollowed,
	}
}

func skipFollowed(reason string) stepFunc {
	return func(context.Context, *attempt) (teardown.Outcome, error) { return teardown.Skip(reason), nil }
}

// markFollowed records what the machine consists of. Until the controller begins, a deletion cannot be told from
// a move, so the cloud is not asked before that.
func markFollowed(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	m := a.machine
	if m.Gone {
		return teardown.Outcome{}, &teardown.Stop{Why: "the Machine was gone before the run could record it"}
	}
	if err := m.AwaitController(teardown.FindingNode, time.Now()); err != nil {
		return teardown.Outcome{}, err
	}
	a.inventory.PastNoReturn = !m.Holds.Finalizer
	// The controller goes on regardless, and later steps look again, so a fault holds nothing up here.
	summary := "the VM is not recorded yet: "
	switch vm, err := a.inspect(ctx); {
	case err != nil:
		summary += teardown.Clip(faultOf(err), 300)
	case a.inventory.Instance.ID == "":
		summary = "recorded no VM: " + a.inventory.Instance.NoID
	case teardown.NoVM(vm) && !a.sighted():
		summary = "recorded VM " + a.inventory.Instance.ID + " (" + string(vm) + ")"
	default:
		summary = "recorded VM " + a.inventory.Instance.ID + " with " + teardown.Count(len(a.inventory.Instance.Observed.NICs), "NIC")
	}
	summary += "; the machine controller cannot be held, so decom cannot order the steps"
	if !m.Holds.Finalizer {
		summary += "; without decom's finalizer, the Machine may go before the clean-up"
	}
	return teardown.Did(teardown.Decom, summary), a.edit(ctx, machines.Edit{Status: inProgress})
}

func followDrain(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	if err := a.awaitController(ctx, teardown.DeletingVM); err != nil {
		return teardown.Outcome{}, err
	}
	if a.machine.Gone {
		return teardown.Skip("the Machine is gone"), nil
	}
	return teardown.Did(teardown.Native, "the machine controller is past its drain, which decom cannot order or verify"), nil
}

// awaitController returns nil once the controller has reached a stage. Until then it makes up for a VM that
// could not be recorded earlier.
func (a *attempt) awaitController(ctx context.Context, stage teardown.Stage) error {
	m := a.machine
	if m.Gone && !a.inventory.PastNoReturn {
		// A release leaves no other trace once the controller has let go.
		return &teardown.Stop{Why: "the Machine is gone, since decom's finalizer was taken off it, as by `decom release`"}
	}
	verdict := m.AwaitController(stage, time.Now())
	if verdict == nil || errors.As(verdict, new(*teardown.Stop)) || m.Gardener.Stage == teardown.NotBegun {
		return verdict
	}
	if !a.sighted() {
		if _, err := a.inspect(ctx); err != nil {
			a.log.Debug("Could not record the VM yet", "error", err.Error())
		} else if err := a.save(ctx); err != nil {
			return err
		}
	}
	if provider, ok := a.provider().(cloud.Followed); ok && m.Gardener.ProviderFails() {
		if instance, err := a.locate(ctx); err == nil {
			if stall := provider.Stall(instance); stall != nil {
				return stall
			}
		}
	}
	return verdict
}

func (a *attempt) sighted() bool { return a.inventory.Instance.Observed.Endpoint != "" }

// finishFollowed takes the finalizer off last. A run that was cut short leaves it for the next one.
func finishFollowed(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	if a.machine.Gone {
		return teardown.Did(teardown.Decom, "no mark remains"), nil
	}
	outcome, err := finish(ctx, a)
	m := a.machine
	if err != nil || !m.Deleting() || !a.input.Completed && !m.Abandoned() {
		return outcome, err
	}
	edit := machines.Edit{ReleaseFinalizer: true}
	// Another party's finalizer may keep the object, which must not start another run.
	if record := m.Record; m.BadRecord == nil && !slices.Contains(record.Served, teardown.Deletion) {
		record.Served = append(record.Served, teardown.Deletion)
		edit.Record = &record
	}
	return outcome, a.Machines.Edit(ctx, &a.machine, edit)
}

// faultOf words an error without its fix.
func faultOf(err error) string {
	if blocker := asBlocker(err); blocker != nil {
		return blocker.What
	}
	return err.Error()
}
