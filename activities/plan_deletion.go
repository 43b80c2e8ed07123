package activities

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/decom/decom/internal/slot"
	"github.com/decom/decom/internal/teardown"
)

// forms returns the planFunc of each step, by trigger and by decom's part.
func (p *planner) forms() map[teardown.Step]planFunc {
	if p.input.Trigger == teardown.Remediation {
		return remediationPlans()
	}
	forms := map[teardown.Step]planFunc{
		teardown.MarkDeleting: planMark,
		teardown.DetachLB:     planDetach,
		teardown.Reboot:       planBy(reboot),
		teardown.Drain:        planDrain,
		teardown.LeaveEtcd:    planLeave,
		teardown.DestroyVM:    planDestroy,
		teardown.DeleteNICs:   planNICs,
		teardown.PruneEtcd:    planPrune,
	}
	switch p.machine.Target.API {
	case teardown.OpenShift:
		maps.Copy(forms, gatedPlans())
	case teardown.Gardener:
		maps.Copy(forms, followedPlans())
	case teardown.ClusterAPI:
	}
	return forms
}

// planBy is for a step that only ever skips.
func planBy(step stepFunc) planFunc {
	return func(ctx context.Context, p *planner) (teardown.Outcome, error) { return step(ctx, p.attempt) }
}

func (p *planner) foreseeRecord(ctx context.Context) (summary string, _ error) {
	vm, err := p.seeVM(ctx)
	instance := p.inventory.Instance
	if instance.ID == "" {
		return "would record no VM (" + instance.NoID + ")", err
	}
	return fmt.Sprintf("would record VM %s (%s) with %s", instance.ID, vm, teardown.Count(len(instance.Observed.NICs), "NIC")), err
}

func planMark(ctx context.Context, p *planner) (teardown.Outcome, error) {
	record, err := p.foreseeRecord(ctx)
	if err != nil {
		return teardown.Outcome{}, err
	}
	parts := []string{record}
	needsSlot, err := p.foreseeAdmission(ctx)
	if needsSlot {
		parts = append(parts, "take the control plane's slot")
	}
	if p.needsPause() {
		parts = append(parts, "pause "+p.machine.Infra.Ref.String())
		p.machine.Infra.PausedByDecom = true
	}
	if p.machine.Escaped() {
		p.note("The Machine got past decom's holds, so the order of the steps is not enforced.")
	}
	return teardown.Did(teardown.Decom, strings.Join(parts, ", ")), err
}

// foreseeAdmission is admitRemoval.
func (p *planner) foreseeAdmission(ctx context.Context) (needsSlot bool, _ error) {
	if m := p.machine; m.NoEtcd() == "" && !m.Escaped() {
		if _, err := p.seeSeat(ctx); err != nil {
			return false, err
		}
	}
	terms, err := p.termsOfRemoval(ctx)
	if err != nil || !terms.needsSlot {
		return false, err
	}
	taken := p.seeSlot(ctx)
	if refusal := unlessWait(refusalOf(terms.guard, terms.turn)); refusal != nil {
		return true, refusal
	}
	return true, taken
}

// seeSlot does without Temporal: a run counts as open while its Machine's record says so.
func (p *planner) seeSlot(ctx context.Context) (err error) {
	turn := &teardown.TurnFacts{}
	for _, peer := range p.machine.Peers {
		if peer.Deleting() {
			turn.Deleting = append(turn.Deleting, peer.Name)
		}
	}
	p.plan.Turn = turn
	turn.SlotHolder, err = slot.Peek(ctx, p.Management, p.machine.Target, func(ctx context.Context, workflowID string) (bool, error) {
		all, err := p.Machines.All(ctx, p.machine.Target.Namespace)
		return slices.ContainsFunc(all, func(m teardown.Machine) bool { return m.Target.WorkflowID() == workflowID && m.Record.Open != "" }), err
	})
	return err
}

func planDetach(ctx context.Context, p *planner) (teardown.Outcome, error) {
	if outcome, skip, err := p.noDetach(ctx); skip || err != nil {
		return outcome, err
	}
	if _, err := p.seeVM(ctx); err != nil {
		return teardown.Outcome{}, err
	}
	pools, err := p.session.Pools(ctx)
	if err != nil {
		return teardown.Outcome{}, err
	}
	var all, attached []string
	for _, pool := range pools {
		p.plan.Balancers = append(p.plan.Balancers, teardown.PoolFacts{ID: pool.ID, Attached: pool.Attached, Others: len(pool.Others)})
		if all = append(all, pool.ID); pool.Attached {
			attached = append(attached, pool.ID)
		}
	}
	switch {
	case len(all) == 0:
		return teardown.Skip("the load balancer no longer exists"), nil
	case len(attached) == 0:
		return teardown.Did(teardown.Native, "is not in load balancer "+teardown.Some(all)), nil
	}
	err = p.guardDetach(ctx, pools)
	blocker, blocked := errors.AsType[*teardown.Blocker](err)
	switch last := blocked && blocker.Reason == teardown.ReasonLastBackend; {
	case last && p.machine.Escaped():
		return teardown.Skip(blocker.What + ", and nothing holds its provider"), nil
	case blocked && p.input.Trigger == teardown.Remediation && (last || p.unlessRescue(ctx, err) == nil):
		return teardown.Skip("no other backend is known to serve"), nil
	}
	return teardown.Did(teardown.Decom, "would take it out of load balancer "+teardown.Some(attached)), err
}

func planDrain(ctx context.Context, p *planner) (teardown.Outcome, error) {
	m := p.machine
	switch {
	case m.NoDrain() != "":
		return teardown.Skip(m.NoDrain()), nil
	case !m.Holds.Drain && !m.Record.DrainStarted.IsZero():
		return teardown.Did(teardown.Decom, "the Node is drained already"), nil
	case !m.Holds.Drain:
		return teardown.Outcome{State: teardown.Skipped, Actor: teardown.Native, Summary: "left to Cluster API: decom's pre-drain hook is not on the Machine"}, nil
	}
	outcome, err := p.foreseeDrain(ctx)
	if len(m.Holds.OthersDrain) > 0 {
		err = teardown.ForeignHooks("pre-drain", m.Holds.OthersDrain)
	} else if timeout := m.Drain.PodsTimeout; err != nil && timeout > 0 {
		p.note(fmt.Sprintf("The drain would give up on its Pods after the Machine's timeout of %s, and the run would go on.", timeout))
	}
	return outcome, err
}

func (p *planner) foreseeDrain(ctx context.Context) (teardown.Outcome, error) {
	node, err := p.nodeToDrain(ctx)
	if lost, ok := errors.AsType[errNodeLost](err); ok {
		return teardown.Skip(lost.Error()), nil
	}
	if err != nil {
		return teardown.Outcome{}, err
	}
	force := p.mayForce(ctx, node)
	node.Drain = p.workload.Drain(p.machine, node.Object, force)
	facts, err := node.Forecast(ctx)
	if blocker, ok := errors.AsType[*teardown.Blocker](err); err != nil && (!ok || blocker.Reason != teardown.ReasonEviction) {
		return teardown.Outcome{}, err
	}
	p.plan.Drain = &facts
	parts := []string{fmt.Sprintf("would cordon Node %s, evict %s", facts.Node, teardown.Count(facts.Evictions(), "Pod"))}
	switch {
	case p.machine.Drain.SkipPods:
		parts[0] = "would leave the Pods alone, as the Machine's annotation asks"
	case len(facts.Waves) > 1:
		parts[0] += " in " + teardown.Count(len(facts.Waves), "wave")
	}
	if force {
		parts = append(parts, "delete those that a budget holds back, since the VM is off")
	}
	if len(facts.Volumes) > 0 {
		parts = append(parts, "wait for "+teardown.Count(len(facts.Volumes), "volume")+" to be detached")
	}
	return teardown.Did(teardown.Decom, strings.Join(parts, ", ")), err
}

// planLeave leaves the guard to mark-deleting, which asks it first.
func planLeave(ctx context.Context, p *planner) (teardown.Outcome, error) {
	m := p.machine
	if why := m.NoEtcd(); why != "" {
		return teardown.Skip(why), nil
	}
	s, err := p.seeSeat(ctx)
	switch {
	case err != nil:
		return teardown.Outcome{}, err
	case p.inventory.EtcdMember == "":
		return teardown.Skip("no etcd member has this machine's name or address"), nil
	case !s.taken:
		return teardown.Did(teardown.Native, "member "+p.inventory.EtcdMember+" has left etcd already"), nil
	case s.expendable:
		return teardown.Did(teardown.Decom, "would remove member "+s.member.ID+", which casts no vote"), nil
	}
	d, summary := p.departure(s), "would "
	if m.Escaped() {
		err = unlessWait(refusalOf(d.Guard(), d.Turn(time.Now())))
	}
	if s.member.Leader && !d.UnreachableLeader() {
		summary += "move leadership away, then "
	}
	if !d.OwnerRemoves() {
		return teardown.Did(teardown.Decom, summary+"remove member "+s.member.ID), err
	}
	if others := m.Holds.OthersTerminate; err == nil && len(others) > 1 {
		err = teardown.ForeignHooks("pre-terminate", others)
	}
	return teardown.Did(teardown.Native, summary+"let the control plane's controller remove member "+s.member.ID), err
}

func planDestroy(ctx context.Context, p *planner) (teardown.Outcome, error) {
	vm, err := p.seeVM(ctx)
	if err != nil {
		return teardown.Outcome{}, err
	}
	// By this step decom has let go, and only other parties' hooks remain.
	m := p.machine
	m.Holds.Terminate = false
	held := unlessWait(m.MayDestroy())
	instance, traits := p.inventory.Instance, p.traits()
	var own string
	if disks := instance.Observed.Disks; len(disks) > 0 {
		own = " with " + teardown.Count(len(disks), "data disk") + " of its own"
	}
	switch {
	case instance.ID == "":
		return p.leftToProvider(), held
	case vm == teardown.PowerUnlisted:
		return unlistedVM(instance), held
	case vm == teardown.PowerGone || vm == teardown.PowerAbsent:
		return teardown.Did(teardown.Native, "VM "+instance.ID+" is gone already"), held
	case traits.ProviderDestroys:
		return teardown.Did(teardown.Native, "would wait for the provider to deprovision server "+instance.ID+", which stays rented"), held
	case traits.PauseToRemove && m.Infra.PausedByDecom, m.Infra.Gone:
		return teardown.Did(teardown.Decom, "would destroy VM "+instance.ID+own), held
	}
	return teardown.Did(teardown.Native, fmt.Sprintf("would give the provider %s to destroy VM %s, and then do so itself", p.ProviderGrace, instance.ID)), held
}

func unlistedVM(instance teardown.Instance) teardown.Outcome {
	return teardown.Leave("the cloud does not list the VM, but nothing proves that it was asked in the right scope", instance.ID)
}

func planNICs(ctx context.Context, p *planner) (teardown.Outcome, error) {
	vm, err := p.seeVM(ctx)
	nics := p.inventory.Instance.Observed.NICs
	switch {
	case err != nil:
		return teardown.Outcome{}, err
	case p.inventory.Instance.ID == "":
		return p.leftToProvider(), nil
	case vm == teardown.PowerUnlisted:
		return teardown.Skip("the cloud does not show this VM's NICs"), nil
	}
	return teardown.Did(teardown.Native, "would see to it that no NIC remains of the "+teardown.Count(len(nics), "NIC")+" recorded"), nil
}

func planPrune(ctx context.Context, p *planner) (teardown.Outcome, error) {
	if why := p.machine.NoEtcd(); why != "" {
		return teardown.Skip(why), nil
	}
	if _, err := p.seeSeat(ctx); err != nil {
		return teardown.Outcome{}, err
	}
	if p.inventory.EtcdMember == "" {
		return teardown.Skip("no etcd member would be recorded for this machine"), nil
	}
	return teardown.Did(teardown.Decom, "would confirm that etcd no longer lists member "+p.inventory.EtcdMember), nil
}
