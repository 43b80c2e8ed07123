package teardown

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// SkipCase is all that an operator's skip depends on.
type SkipCase struct {
	Step    Step
	Trigger Trigger
	Machine Machine
	Now     time.Time

	// LastBackend applies to detach-lb. It is GuardDetach's refusal, or why the load balancers could not be read.
	LastBackend error
	// MemberListed applies to destroy-vm under decom's pause. It says why etcd may still list the member.
	MemberListed error
	// ProviderTakesDisks applies to destroy-vm, and means that the provider destroys every attached disk. VM and
	// KeptDisks are then a fresh reading of the cloud, if it answered.
	ProviderTakesDisks bool
	VM                 Power
	KeptDisks          []string
}

// NeverSkipped returns why no state of the cluster lets an operator skip the step, or nil.
func NeverSkipped(step Step, t Target) error {
	r := rowOf(step)
	if r.unskippable == "" {
		return nil
	}
	return refuseSkip(step, r.unskippable, strings.ReplaceAll(r.instead, statusCommand, "`"+t.Command("status")+"`"))
}

// MaySkip returns nil if going on without the step breaks no rule, and otherwise says what to do instead.
func MaySkip(c SkipCase) error {
	m := c.Machine
	if err := NeverSkipped(c.Step, m.Target); err != nil {
		return err
	}
	switch {
	case c.Step.IsCustom():
	case c.Trigger == PlannedReboot && (c.Step == Drain || c.Step == Reboot):
		return refuseSkip(c.Step, "a planned reboot can wait, so it keeps to the Pods' budgets and to its proof", "delete its Maintenance, which puts the machine back")
	case !slices.Contains(StepsOf(c.Trigger), c.Step), c.Step == Reboot && c.Trigger != Remediation, c.Step == Drain && c.Trigger != Deletion:
		return refuseSkip(c.Step, fmt.Sprintf("it does nothing in this %s", c.Trigger), "let it end by itself")
	case c.Step == DetachLB && c.LastBackend != nil:
		return refuseSkip(c.Step, "the last backend must stay, and "+Cause(c.LastBackend), fixOf(c.LastBackend))
	case c.Step == Reboot && m.ControlPlane && m.Record.Remediation.UnderWay(c.Now):
		return refuseSkip(c.Step, "a reboot has been sent, and no other control plane may be disrupted until it is over",
			"wait for the reboot's timeout, or delete the Machine")
	case c.Step == Drain:
		return maySkipDrain(m)
	case c.Step == DestroyVM && c.Trigger == Deletion && !m.Gone:
		return maySkipDestroy(c)
	}
	return nil
}

func maySkipDrain(m Machine) error {
	switch {
	case m.Target.API != ClusterAPI:
		// On OpenShift, the annotation that ends a drain also bypasses the hook that protects etcd.
		return refuseSkip(Drain, "the Machine's own controller drains, and decom only watches", "give the Pods' budgets room, or delete the Pods, which overrides those")
	case !m.Deleting():
		return refuseSkip(Drain, "no deleting Machine asks for a drain", "let it end by itself")
	case len(m.Holds.OthersDrain) > 0:
		hooks := ForeignHooks("pre-drain", m.Holds.OthersDrain)
		return refuseSkip(Drain, Cause(hooks), fixOf(hooks))
	}
	return nil
}

// maySkipDestroy judges the destroy that the provider will make once decom has let go.
func maySkipDestroy(c SkipCase) error {
	m := c.Machine
	var early error
	switch {
	case m.Target.API == ClusterAPI:
		early = m.MayDestroy()
	case len(m.Holds.OthersTerminate) > 0:
		early = ForeignHooks("pre-terminate", m.Holds.OthersTerminate)
	case m.Holds.Drain || m.Holds.Terminate:
		early = Wait("decom to release its hooks")
	}
	if err := cmp.Or(early, c.MemberListed); err != nil {
		return refuseSkip(DestroyVM, "the VM's end is not due: "+Cause(err), fixOf(err))
	}
	switch {
	case !c.ProviderTakesDisks || c.VM.Removed():
		return nil
	case c.VM == "" || c.VM == PowerUnlisted:
		return refuseSkip(DestroyVM, "the provider would destroy the VM with every attached disk, and the cloud does not show which those are",
			"restore decom's access to the cloud")
	case len(c.KeptDisks) > 0:
		return refuseSkip(DestroyVM, "the provider would destroy disk "+Some(c.KeptDisks)+" with the VM, which may be a PersistentVolume's",
			"detach it in the cloud, and skip again")
	}
	return nil
}

func refuseSkip(step Step, why, instead string) error {
	return Block(ReasonBadInput, fmt.Sprintf("%s cannot be skipped: %s", Clip(string(step), 40), why), instead)
}

// SkipHelps reports whether a skip is worth offering against a blocker. MaySkip may still refuse it.
func SkipHelps(step Step, trigger Trigger, api MachineAPI, reason Reason) bool {
	if step == Drain && (trigger != Deletion || api != ClusterAPI) || step == Reboot && trigger == PlannedReboot {
		return false
	}
	return slices.Contains(rowOf(step).skipHelps, reason)
}
