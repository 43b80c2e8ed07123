package steps

import (
	"context"
	"slices"
	"time"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// SkipCase returns the facts that every operator's skip depends on.
func SkipCase(v *step.View) teardown.SkipCase {
	return teardown.SkipCase{Step: v.Step, Trigger: v.Trigger, Machine: v.Machine, Now: time.Now()}
}

// IfSkippable returns what a skip does if the rules allow it, and otherwise their refusal.
func IfSkippable(c teardown.SkipCase, skip step.Decision) step.Decision {
	if refusal := teardown.MaySkip(c); refusal != nil {
		return step.Wait(refusal)
	}
	return skip.After(step.Recheck())
}

// SkipOnly is the skip of a step that has nothing to release, and leaves nothing behind.
func SkipOnly(_ context.Context, v *step.View, by string) step.Decision {
	return IfSkippable(SkipCase(v), step.Skip(by))
}

// SkipDetach leaves the machine in its load balancers, and reports it as left over in each.
func (b Balancer) SkipDetach(ctx context.Context, v *step.View, by string) step.Decision {
	pools, refusal := b.guardStaying(ctx, v)
	c := SkipCase(v)
	c.LastBackend = refusal
	var backends []string
	// A machine that is to be rebooted belongs there.
	if !v.Trigger.Reboots() {
		for _, pool := range teardown.AttachedIDs(pools) {
			backends = append(backends, pool+"/"+v.Inventory.Instance.ID)
		}
	}
	return IfSkippable(c, step.End(mayRemain(by, backends...)))
}

// SkipDestroy leaves the VM to its provider, once it is clear what that will destroy when decom's pause is lifted.
func SkipDestroy(ctx context.Context, v *step.View, by string) step.Decision {
	c := SkipCase(v)
	if paused := v.Machine.Infra.PausedByDecom; paused && v.Machine.NoEtcd() == "" {
		member, err := v.Member(ctx)
		c.MemberListed = err
		if member.Listed {
			c.MemberListed = teardown.Block(teardown.ReasonQuorum, "etcd still lists member "+member.ID, "let the step take the member out")
		}
	}
	if v.Machine.Infra.PausedByDecom && v.Traits().PauseToRemove {
		// No answer leaves the VM's state empty, which refuses the skip.
		c.VM, _ = v.VM(ctx)
		c.ProviderTakesDisks, c.KeptDisks = true, v.Inventory.Instance.Observed.KeptDisks
	}
	instance := v.Inventory.Instance
	return IfSkippable(c, step.Do(step.Unpause()).AndEnd(mayRemain(by, append([]string{instance.ID}, instance.Observed.Disks...)...)))
}

// SkipNICs reports every recorded NIC as left over.
func SkipNICs(_ context.Context, v *step.View, by string) step.Decision {
	return IfSkippable(SkipCase(v), step.End(mayRemain(by, v.Inventory.Instance.Observed.NICs...)))
}

// SkipPrune reports the recorded member as left over.
func SkipPrune(_ context.Context, v *step.View, by string) step.Decision {
	return IfSkippable(SkipCase(v), step.Do(step.ReleaseSlot()).AndEnd(mayRemain(by, v.Inventory.EtcdMember)))
}

// mayRemain reports whatever decom has not seen gone.
func mayRemain(by string, ids ...string) teardown.Outcome {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return id == "" })
	if len(ids) == 0 {
		return teardown.Skip(by)
	}
	return teardown.Leave(by+", so this may remain", ids...)
}
