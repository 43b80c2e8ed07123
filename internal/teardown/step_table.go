package teardown

import "slices"

// Step is one stage of a run. Its value is also the name of its activity.
type Step string

// The steps of a removal.
const (
	MarkDeleting Step = "mark-deleting"
	DetachLB     Step = "detach-lb"
	Reboot       Step = "reboot"
	Drain        Step = "drain"
	LeaveEtcd    Step = "leave-etcd"
	DestroyVM    Step = "destroy-vm"
	DeleteNICs   Step = "delete-nics"
	PruneEtcd    Step = "prune-etcd"
)

// The steps that only a remediation has.
const (
	Assess          Step = "assess"
	HandOver        Step = "hand-over"
	Restore         Step = "restore"
	AwaitWithdrawal Step = "await-withdrawal"
)

// The steps that only a planned run has.
const (
	Admit   Step = "admit"
	Replace Step = "replace"
)

// Finish is the activity that ends every run by removing decom's marks.
const Finish Step = "finish"

// row describes one step.
type row struct {
	step Step
	// purpose labels the step's activity in the Temporal UI.
	purpose string
	// oftenIdle marks a step that has nothing to do in most removals of a worker machine.
	oftenIdle bool
	// skipHelps are the blockers against which a skip is worth offering.
	skipHelps []Reason
	// unskippable is why no state of the cluster allows a skip. instead is the advice that goes with it, in which
	// statusCommand stands for the Machine's own `decom status`.
	unskippable, instead string
}

const statusCommand = "STATUS"

// table lists every step.
func table() []row {
	const resolve = "resolve what " + statusCommand + " shows"
	cloud := []Reason{ReasonCloudUnavailable, ReasonCloudDenied, ReasonCloudRefused}
	return []row{{
		step: MarkDeleting, purpose: "Record the machine, and wait for its turn",
		unskippable: "it records which VM this is, and holds a control plane for the quorum guard", instead: resolve,
	}, {
		step: Assess, purpose: "Choose between reboot and replacement",
		unskippable: "it holds the quorum guard, the storm limits and the approval",
		instead:     resolve + "; to have the machine replaced, delete the Machine",
	}, {
		step: DetachLB, oftenIdle: true, purpose: "Take it out of the API load balancers", skipHelps: cloud,
	}, {
		step: Reboot, oftenIdle: true, purpose: "Reboot it, if that can cure it", skipHelps: cloud,
	}, {
		step: Drain, purpose: "Move its Pods and volumes away",
		skipHelps: []Reason{ReasonEviction, ReasonVolumes, ReasonWorkloadAPI},
	}, {
		step: LeaveEtcd, oftenIdle: true, purpose: "Take its member out of etcd, and release the last hook",
		unskippable: "it holds the quorum guard, and the last hook", instead: resolve,
	}, {
		step: DestroyVM, purpose: "See its VM gone", skipHelps: cloud,
	}, {
		step: DeleteNICs, oftenIdle: true, purpose: "See its network interfaces gone", skipHelps: cloud,
	}, {
		step: PruneEtcd, oftenIdle: true, purpose: "Confirm that etcd no longer lists it",
		skipHelps: []Reason{ReasonWorkloadAPI, ReasonEtcdUnreachable, ReasonQuorum},
	}, {
		step: HandOver, purpose: "Have it replaced, if it is still unhealthy",
		unskippable: "the request would only start another run", instead: "delete the Machine to replace it, or repair it",
	}, {
		step: Restore, purpose: "Put it back in service", skipHelps: append(cloud, ReasonNotServing),
	}, {
		step: AwaitWithdrawal, purpose: "Wait for the health check to withdraw its request",
		unskippable: "the next run would take the standing request for a relapse",
		instead:     "wait for the health check, or delete the MachineRemediation",
	}, {
		step: Admit, purpose: "Check that it can be spared, and wait for its turn",
		unskippable: "it holds the quorum guard", instead: resolve + ", or delete the Maintenance",
	}, {
		step: Replace, purpose: "Have its owner replace it",
		unskippable: "the machine would go before its replacement is available", instead: resolve + ", or delete the Maintenance",
	}, {
		step: Custom, purpose: "Run a step of the team's own", skipHelps: []Reason{ReasonCustomStep, ReasonStalled},
	}}
}

// rowOf returns an unskippable row for a name that is no step's.
func rowOf(step Step) row {
	rows := table()
	if i := slices.IndexFunc(rows, func(r row) bool { return r.step == step.Activity() }); i >= 0 {
		return rows[i]
	}
	return row{unskippable: "there is no such step", instead: "name one that " + statusCommand + " shows"}
}

// Purpose says in a few words what the step is for.
func (s Step) Purpose() string { return rowOf(s).purpose }

// StepsOf returns, in order, the steps of the run that serves a trigger.
func StepsOf(trigger Trigger) []Step {
	switch trigger {
	case Remediation:
		return []Step{Assess, DetachLB, Reboot, HandOver, Restore, AwaitWithdrawal}
	case PlannedReboot:
		return []Step{Admit, DetachLB, Drain, Reboot, Restore}
	case Replacement:
		return []Step{Admit, Replace}
	default:
		return []Step{MarkDeleting, DetachLB, Reboot, Drain, LeaveEtcd, DestroyVM, DeleteNICs, PruneEtcd}
	}
}

// Steps returns the steps of a removal.
func Steps() []Step { return StepsOf(Deletion) }

// OftenIdleAfter returns the steps that directly follow one in a removal, as far as a worker machine may well have no
// need of them. It returns none after such a step, which may run beside the next.
func OftenIdleAfter(step Step) []Step {
	order := Steps()
	at := slices.Index(order, step)
	if at < 0 || rowOf(step).oftenIdle {
		return nil
	}
	end := at + 1
	for end < len(order) && rowOf(order[end]).oftenIdle {
		end++
	}
	return order[at+1 : end]
}

// RemediationSteps returns the steps of a remediation. A deletion ends them, and Steps follow.
func RemediationSteps() []Step { return StepsOf(Remediation) }

// Activities returns the name of every step's activity, and Finish.
func Activities() []Step {
	var names []Step
	for _, r := range table() {
		names = append(names, r.step)
	}
	return append(names, Finish)
}
