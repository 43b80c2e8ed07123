package step

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/drain"
	"github.com/decom/decom/internal/teardown"
)

// Assumptions change a plan's View as other parties will change the world. A run never has any.
type Assumptions struct {
	// Machine may be changed directly.
	Machine *teardown.Machine
	view    *View
}

func (v *View) assumptions() *Assumptions { return &Assumptions{Machine: &v.Machine, view: v} }

// MemberLeaves assumes that somebody else removes the Machine's etcd member.
func (a *Assumptions) MemberLeaves() { a.view.dropMember() }

// PodsEnd assumes that the Node has no Pod left to wait for.
func (a *Assumptions) PodsEnd() { a.view.workload.wave = known(drain.Wave{}) }

// VolumesDetach assumes that the Node has no volume left to wait for.
func (a *Assumptions) VolumesDetach() { a.view.workload.volumes = known(struct{}{}) }

// VMEnds assumes that somebody else destroys the VM. One that the cloud does not show now will not be shown later.
func (a *Assumptions) VMEnds(ctx context.Context) {
	if vm, _ := a.view.VM(ctx); vm != "" && vm != teardown.PowerUnlisted && !vm.Removed() {
		// A cloud that cannot say what would remain fails the action that asks next.
		_, _ = a.view.assumeDestroyed(ctx)
	}
}

// VMIsGone lets later steps count on a VM whose end the plan could not follow.
func (a *Assumptions) VMIsGone() { a.view.Conclude(teardown.PowerGone) }

// RebootCures assumes that the machine comes back from a reboot, healthy and serving.
func (a *Assumptions) RebootCures() {
	v := a.view
	node := &corev1.Node{}
	node.Status.NodeInfo.BootID = "after " + v.Machine.Record.Remediation.BootID
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	*v.workload.nodes.of(v.Machine.NodeName) = known(node)
	v.workload.apiServer = known("")
	v.etcd.member = known(Member{Listed: true, Member: teardown.Member{Health: teardown.Healthy}})
	v.cloud.power = known(teardown.PowerOn)
	v.Machine.Health.CheckFailed = false
}

// NothingFurther gives up on the later steps, which depend on this one.
func (a *Assumptions) NothingFurther(why string) {
	a.view.forecast.later = teardown.Outcome{State: teardown.Pending, Summary: why}
}

// assumeDestroyed returns the state in which a destroy would leave the VM.
func (v *View) assumeDestroyed(ctx context.Context) (teardown.Power, error) {
	remains, err := v.remains(ctx)
	vm := teardown.PowerGone
	if remains.Unexpunged {
		vm = teardown.PowerDestroyed
	}
	v.cloud.power = known(vm)
	return vm, err
}

// remains asks the cloud what the VM's end would leave.
func (v *View) remains(ctx context.Context) (cloud.Remains, error) {
	if _, err := v.VM(ctx); err != nil {
		return cloud.Remains{}, err
	}
	return askCloud(ctx, v, &v.cloud.remains, func(session cloud.Session) (cloud.Remains, error) { return session.Remains(ctx) })
}
