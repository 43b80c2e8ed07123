package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// gatedSteps are the steps that differ for teardown.OpenShift. None of them removes a member, cordons or terminates.
func gatedSteps() map[teardown.Step]stepFunc {
	return map[teardown.Step]stepFunc{
		teardown.MarkDeleting: markGated,
		teardown.DetachLB:     detachGated,
		teardown.Drain:        drainGated,
		teardown.LeaveEtcd:    leaveGated,
		teardown.DestroyVM:    destroyGated,
		teardown.DeleteNICs:   deleteNICsGated,
		teardown.PruneEtcd:    pruneGated,
		teardown.Finish:       finishGated,
	}
}

// markGated records the VM and the member's ID, before a replacement can take over its address.
func markGated(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	if a.machine.Gone {
		return teardown.Outcome{}, &teardown.Stop{Why: "the Machine was gone before the run could record it"}
	}
	vm, err := a.inspect(ctx)
	if err != nil {
		return teardown.Outcome{}, err
	}
	if a.machine.NoEtcd() == "" {
		if _, err := a.findSeat(ctx); err != nil && !a.machine.Unordered() {
			return teardown.Outcome{}, err
		}
	}
	return teardown.Did(teardown.Decom, a.describeInventory(vm)), a.edit(ctx, machines.Edit{Status: inProgress})
}

// detachGated waits until the API loses nothing by the detach.
func detachGated(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	if outcome, skip, err := a.noDetach(ctx); skip || err != nil {
		return outcome, err
	}
	if a.outSince.IsZero() {
		if _, err := a.passGate(ctx, teardown.OpenShiftRemoval.MayDetach); err != nil {
			return teardown.Outcome{}, err
		}
	}
	return detachLB(ctx, a)
}

// drainGated releases the pre-drain hook once the member has left, and sees the native controller drain.
func drainGated(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	m := a.machine
	if why := m.NoOpenShiftDrain(); why != "" {
		return teardown.Skip(why), nil
	}
	if m.ControlPlane && !m.Holds.Drained {
		if _, err := a.passGate(ctx, teardown.OpenShiftRemoval.Left); err != nil {
			return teardown.Outcome{}, err
		}
		if hook := m.OpenShift.OperatorHook; hook != "" && m.NoEtcd() == "" && !m.OpenShift.Operator.NoRunningMachine {
			return teardown.Outcome{}, teardown.Wait("the etcd operator to take its hook %s off, now that the member has left", hook)
		}
	}
	record := a.machine.Record
	if record.DrainStarted.IsZero() && len(m.Holds.OthersDrain) == 0 {
		record.DrainStarted = time.Now().UTC()
	}
	// Other hooks hold the drain by themselves, and their owners may be waiting to be last.
	if err := a.edit(ctx, machines.Edit{Record: &record, ReleaseDrain: m.Holds.Drain}); err != nil {
		return teardown.Outcome{}, err
	}
	return teardown.Did(teardown.Native, "the Machine API drained Node "+m.NodeName), a.machine.AwaitDrained(a.drainOverdue())
}

func (a *attempt) drainOverdue() bool {
	started := a.machine.Record.DrainStarted
	return !started.IsZero() && time.Since(started) >= a.ProviderGrace
}

// leaveGated releases the pre-terminate hook, which alone is sure to hold: a skipped drain passes every pre-drain hook.
func leaveGated(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	m := a.machine
	if m.ControlPlane && !m.Unordered() {
		exit, err := a.passGate(ctx, teardown.OpenShiftRemoval.Left)
		if err != nil {
			return teardown.Outcome{}, err
		}
		// A VM that is out has no connections to finish, and destroy-vm checks its targets again.
		if !exit.VMOut() {
			if err := a.stayDetached(ctx); err != nil {
				return teardown.Outcome{}, err
			}
		}
	}
	if m.Holds.Terminate {
		if err := a.confirm(ctx); err != nil {
			return teardown.Outcome{}, err
		}
	}
	outcome := teardown.Did(teardown.Native, "member "+a.inventory.EtcdMember+" left etcd")
	switch {
	case m.NoEtcd() != "":
		outcome = teardown.Skip(m.NoEtcd())
	case a.inventory.EtcdMember == "":
		outcome = teardown.Skip("no etcd member has this machine's address")
	case m.Unordered() && (m.OpenShift.LetGo || !a.inventory.PastNoReturn):
		outcome = teardown.Skip("nothing holds the VM until its member has left; prune-etcd verifies that it does")
	}
	return outcome, a.releaseHolds(ctx)
}

// destroyGated sees the native controller terminate the VM.
func destroyGated(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	m := a.machine
	letGo := m.Gone || m.OpenShift.LetGo
	vm, err := a.inspect(ctx)
	if err == nil {
		err = a.save(ctx)
	}
	id := a.inventory.Instance.ID
	switch {
	case err != nil:
		return teardown.Outcome{}, err
	case vm == teardown.PowerEnding:
		return teardown.Outcome{}, a.awaitEnd()
	case !vm.Removed() && !letGo:
		return teardown.Outcome{}, cmp.Or(m.AwaitRelease(a.drainOverdue()), a.awaitGatedTermination())
	case id == "":
		return a.leftToProvider(), nil
	}
	a.vm = vm
	switch {
	case vm == teardown.PowerUnlisted:
		return teardown.Leave("the cloud does not list the VM, but nothing proves that it was asked in the right scope", id), nil
	case !vm.Removed():
		return teardown.Leave("the Machine API has let go, but the VM still exists", id), nil
	}
	pools, err := a.staleTargets(ctx)
	if len(pools) > 0 {
		return teardown.Leave("the VM is gone, but its address is still a target of", pools...), err
	}
	return teardown.Did(teardown.Native, fmt.Sprintf("VM %s is gone", id)), err
}

// awaitGatedTermination turns into a blocker in time, since the controller retries a refusal for ever and says so only
// in its events.
func (a *attempt) awaitGatedTermination() error {
	m := a.machine
	if time.Since(a.began) < a.ProviderGrace || a.inventory.Instance.ID == "" {
		return teardown.Wait("the Machine API to terminate the VM of Machine %s", m.Target.Name)
	}
	return teardown.Block(teardown.ReasonStalled, fmt.Sprintf("the Machine API has not terminated VM %s", a.inventory.Instance.ID),
		fmt.Sprintf("`oc describe machine -n %s %s` shows its errors; look for termination protection", m.Target.Namespace, m.Target.Name))
}

// staleTargets returns the pools that still have a VM that is gone. The native controller deregisters only one that
// it finds, and a target that is an address outlives it.
func (a *attempt) staleTargets(ctx context.Context) ([]string, error) {
	if len(a.inventory.Instance.Balancers) == 0 {
		return nil, nil
	}
	pools, err := a.session.Pools(ctx)
	if err == nil && teardown.AnyAttached(pools) && !a.machine.Gone {
		pools, err = a.ensureDetached(ctx)
	}
	var ids []string
	for _, pool := range pools {
		if pool.Attached {
			ids = append(ids, pool.ID)
		}
	}
	return ids, err
}

// deleteNICsGated does not wait for a permission: the Machine API's own credentials never have those for NICs.
func deleteNICsGated(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	outcome, err := deleteNICs(ctx, a)
	var blocker *teardown.Blocker
	if !errors.As(err, &blocker) || blocker.Reason != teardown.ReasonCloudDenied {
		return outcome, err
	}
	if nics := a.inventory.Instance.Observed.NICs; len(nics) > 0 {
		return teardown.Leave(blocker.Error()+". These NICs may remain", nics...), nil
	}
	return teardown.Skip("not verified: " + blocker.Error()), nil
}

// pruneGated confirms that the member is gone. One that outlived its VM is the sweep's, once the Node is gone too.
func pruneGated(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	m, id := a.machine, a.inventory.EtcdMember
	if m.ControlPlane {
		if err := a.freeSlot(ctx); err != nil {
			return teardown.Outcome{}, err
		}
	}
	if m.NoEtcd() != "" {
		return teardown.Skip(m.NoEtcd()), nil
	}
	if id == "" {
		return teardown.Skip("no etcd member was recorded for this machine"), nil
	}
	s, err := a.findSeat(ctx)
	switch {
	case err != nil:
		return teardown.Outcome{}, err
	case !s.taken:
		return teardown.Did(teardown.Decom, "confirmed that etcd no longer lists member "+id), nil
	case time.Since(a.began) < 2*sweepTimeout:
		return teardown.Outcome{}, teardown.Wait("the sweep or the etcd operator to remove member %s", id)
	}
	return teardown.Leave("the Machine is past its holds, but etcd still lists its member", id), nil
}

// finishGated releases the finalizer last, so that the record outlives every step. A run that was cut short leaves it
// for the next.
func finishGated(ctx context.Context, a *attempt) (teardown.Outcome, error) {
	outcome, err := finish(ctx, a)
	m := a.machine
	if err != nil || !a.input.Completed || !m.Deleting() || !m.Holds.Finalizer || m.Holds.Terminate {
		return outcome, err
	}
	return outcome, a.Machines.Edit(ctx, &a.machine, machines.Edit{ReleaseFinalizer: true})
}
