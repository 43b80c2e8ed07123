package activities

import (
	"context"
	"slices"
	"time"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// skip ends a step without its work, if a fresh reading allows that, and releases what the step would have.
func (a *attempt) skip(ctx context.Context, order teardown.Intervention) (teardown.Outcome, error) {
	c := teardown.SkipCase{Step: a.step, Trigger: a.input.Trigger, Machine: a.machine, Now: time.Now()}
	var pools []teardown.Pool
	switch {
	case a.step == teardown.DetachLB:
		pools, c.LastBackend = a.guardStaying(ctx)
	case a.step == teardown.DestroyVM && a.machine.Infra.PausedByDecom:
		a.foreseeProvider(ctx, &c)
	}
	if err := teardown.MaySkip(c); err != nil {
		return teardown.Outcome{}, err
	}
	if err := a.confirm(ctx); err != nil {
		return teardown.Outcome{}, err
	}

	by, instance := "skipped by "+order.By(), a.inventory.Instance
	switch a.step {
	case teardown.DetachLB:
		var backends []string
		for _, pool := range pools {
			// A machine that is to be rebooted belongs there.
			if pool.Attached && a.input.Trigger != teardown.Remediation {
				backends = append(backends, pool.ID+"/"+instance.ID)
			}
		}
		return skipLeaving(by, backends...), nil
	case teardown.Reboot:
		_, err := a.stopRebooting(ctx, a.machine.Record.Remediation, "the reboot was "+by)
		return teardown.Skip(by), err
	case teardown.Drain:
		return teardown.Skip(by + "; the remaining Pods end with the VM"), a.edit(ctx, machines.Edit{ReleaseDrain: true, SkipNativeDrain: true})
	case teardown.DestroyVM:
		return skipLeaving(by, append([]string{instance.ID}, instance.Observed.Disks...)...), a.unpause(ctx)
	case teardown.DeleteNICs:
		return skipLeaving(by, instance.Observed.NICs...), nil
	case teardown.PruneEtcd:
		return skipLeaving(by, a.inventory.EtcdMember), a.freeSlot(ctx)
	case teardown.Restore:
		return teardown.Skip(by + "; the provider puts the machine back"), a.returnToProvider(ctx)
	default:
		return teardown.Skip(by), nil
	}
}

// skipLeaving reports whatever decom has not seen gone.
func skipLeaving(by string, ids ...string) teardown.Outcome {
	if ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return id == "" }); len(ids) > 0 {
		return teardown.Leave(by+", so this may remain", ids...)
	}
	return teardown.Skip(by)
}

// guardStaying returns nil if the machine may end while it is still in its load balancers.
func (a *attempt) guardStaying(ctx context.Context) ([]teardown.Pool, error) {
	if _, skip, err := a.noDetach(ctx); skip || err != nil {
		return nil, err
	}
	session, err := a.cloudSession(ctx)
	if err != nil {
		return nil, err
	}
	pools, err := session.Pools(ctx)
	if err != nil || !teardown.AnyAttached(pools) {
		return pools, err
	}
	return pools, a.guardDetach(ctx, pools)
}

// foreseeProvider gathers what the provider would destroy once decom's pause is lifted.
func (a *attempt) foreseeProvider(ctx context.Context, c *teardown.SkipCase) {
	if a.machine.NoEtcd() == "" {
		s, err := a.findSeat(ctx)
		if c.MemberListed = err; err == nil && s.taken {
			c.MemberListed = teardown.Block(teardown.ReasonQuorum, "etcd still lists member "+s.member.ID, "let the step take the member out")
		}
	}
	if c.ProviderTakesDisks = a.traits().PauseToRemove; c.ProviderTakesDisks {
		// No answer leaves the VM's state empty, which refuses the skip.
		c.VM, _ = a.inspect(ctx)
		c.KeptDisks = a.inventory.Instance.Observed.KeptDisks
	}
}
