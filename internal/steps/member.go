package steps

import (
	"context"
	"time"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// Admit lets its caller disrupt a control plane once nothing refuses that and the run has the slot. A run that must
// wait gives the slot up, or it would block the run that it waits for.
func Admit(v *step.View, refusal error) step.Decision {
	if refusal = v.Obstacle(refusal); refusal != nil {
		return WaitWithoutSlot(refusal)
	}
	if rebooting := v.Obstacle(teardown.AwaitReboots(v.Machine, time.Now())); rebooting != nil {
		return WaitWithoutSlot(rebooting)
	}
	if !v.HoldsSlot() {
		return step.Do(step.TakeSlot())
	}
	return step.Decision{}
}

// WaitWithoutSlot gives the slot up, and waits.
func WaitWithoutSlot(why error) step.Decision { return step.Do(step.ReleaseSlot()).AndWait(why) }

// MemberMayBeLeaving keeps a paused run's slot at leave-etcd once the hook that holds the member's owner is off, since that
// may then remove it at any moment.
func MemberMayBeLeaving(ctx context.Context, v *step.View) bool {
	m := v.Machine
	held := m.Holds.Terminate
	if m.OwnerWill(teardown.OnceDrained) {
		held = m.Holds.Drain
	}
	if m.NoEtcd() != "" || held {
		return false
	}
	member, err := v.Member(ctx)
	return err != nil || member.Listed || member.Owned != nil
}

// MemberIsGone ends prune-etcd for a member that etcd does not list.
func MemberIsGone(id string) step.Decision {
	return step.End(teardown.Did(teardown.Decom, "confirmed that etcd no longer lists member "+id)).
		Saying("confirm that etcd no longer lists member " + id)
}
