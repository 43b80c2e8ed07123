package openshift

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// pruneTimeout is the longest that one sweep takes.
const pruneTimeout = 2 * time.Minute

// admit lets its caller go on when a control plane meets the condition, and has the slot if it needs it. While the
// run waits for anything but the slot, it does not hold that.
func admit(ctx context.Context, v *step.View, condition func(teardown.OpenShiftRemoval) error) (teardown.OpenShiftRemoval, step.Decision) {
	removal, err := readRemoval(ctx, v)
	switch {
	case err != nil:
		return removal, steps.WaitWithoutSlot(err)
	case v.Unsaved():
		return removal, step.Do(step.Save())
	}
	if refusal := condition(removal); refusal != nil {
		return removal, steps.WaitWithoutSlot(refusal).Assuming((*step.Assumptions).MemberLeaves)
	}
	if !removal.NeedsSlot() {
		return removal, step.Decision{}
	}
	return removal, steps.Admit(v, removal.DrainTurn())
}

func readRemoval(ctx context.Context, v *step.View) (removal teardown.OpenShiftRemoval, err error) {
	removal.Machine = v.Machine
	if v.Machine.NoEtcd() == "" {
		member, err := v.Member(ctx)
		if err != nil {
			return removal, err
		}
		removal.Membership, removal.Member, removal.Listed = member.Membership, member.Member, member.Listed
	}
	if removal.Member.Health != teardown.Healthy {
		// Without the cloud's word the VM counts as running, which only makes the conditions stricter.
		removal.VM, _ = v.VM(ctx)
	}
	if removal.Node, err = readNode(ctx, v, v.Machine.NodeName); err != nil {
		return removal, err
	}
	removal.Cordoned, err = v.CordonedControlPlanes(ctx)
	return removal, err
}

func readNode(ctx context.Context, v *step.View, name string) (teardown.ControlPlaneNode, error) {
	node, err := v.Node(ctx, name)
	if node == nil {
		return teardown.ControlPlaneNode{}, err
	}
	return teardown.ControlPlaneNode{Name: name, Ready: workload.Readiness(node) == corev1.ConditionTrue, Cordoned: node.Spec.Unschedulable}, nil
}

func operatorHookGoes(a *step.Assumptions) {
	m := a.Machine
	m.Holds.OthersDrain = slices.DeleteFunc(slices.Clone(m.Holds.OthersDrain), func(hook string) bool { return hook == m.OpenShift.OperatorHook })
	m.OpenShift.OperatorHook = ""
}

// leaveEtcd releases the pre-terminate hook, which alone is sure to hold: a skipped drain passes every pre-drain hook.
func leaveEtcd(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	if m.ControlPlane && !m.Unordered() {
		removal, d := admit(ctx, v, teardown.OpenShiftRemoval.Left)
		// A VM that is down has no connections to finish, and destroy-vm checks its targets again.
		if !d.Decided() && !removal.VMOut() {
			d = balancer().StayDetached(ctx, v)
		}
		if d.Decided() {
			return d
		}
	}
	if m.Holds.Terminate && v.Inventory.Instance.ID != "" {
		// This is the last sure look at what is attached to the VM.
		if _, err := v.VM(ctx); err != nil {
			return step.Wait(err)
		}
	}
	release := step.Do(step.Edit(machines.Edit{ReleaseDrain: m.Holds.Drain, ReleaseTerminate: m.Holds.Terminate}, nil))
	switch id := v.Inventory.EtcdMember; {
	case m.NoEtcd() != "":
		return release.AndEnd(teardown.Skip(m.NoEtcd()))
	case id == "":
		return release.AndEnd(teardown.Skip("no etcd member has this machine's address"))
	case m.Unordered() && (m.OpenShift.LetGo || !v.Inventory.PastNoReturn):
		return release.AndEnd(teardown.Skip("nothing holds the VM until its member has left; prune-etcd verifies that it does"))
	default:
		return release.Saying("see that the etcd operator has removed member " + id).AndEnd(teardown.Did(teardown.Native, "member "+id+" left etcd"))
	}
}

// pruneEtcd confirms that the member is gone. One that outlived its VM is the sweep's, once the Node is gone too.
func pruneEtcd(ctx context.Context, v *step.View) step.Decision {
	if v.Machine.ControlPlane {
		return prune(ctx, v).After(step.ReleaseSlot())
	}
	return prune(ctx, v)
}

func prune(ctx context.Context, v *step.View) step.Decision {
	id := v.Inventory.EtcdMember
	switch {
	case v.Machine.NoEtcd() != "":
		return step.Skip(v.Machine.NoEtcd())
	case id == "":
		return step.Skip("no etcd member was recorded for this machine")
	}
	switch member, err := v.Member(ctx); {
	case err != nil:
		return step.Wait(err)
	case !member.Listed:
		return steps.MemberIsGone(id)
	case time.Since(v.Began) < pruneTimeout:
		return step.Wait(teardown.Wait("the sweep or the etcd operator to remove member %s", id)).Assuming((*step.Assumptions).MemberLeaves)
	}
	return step.End(teardown.Leave("the Machine is past its holds, but etcd still lists its member", id))
}
