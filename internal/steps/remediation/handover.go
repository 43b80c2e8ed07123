package remediation

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/steps"
	"github.com/decom/decom/internal/teardown"
)

// handOver asks the owner to replace a machine that is still unhealthy, and waits. A deletion takes the run over, so
// the step itself ends only if the machine is kept after all.
func handOver(ctx context.Context, v *step.View) step.Decision {
	if v.Machine.Record.Remediation.Cured {
		return step.Skip("the machine is cured")
	}
	if !v.ReleasedLeases() {
		// The owner may wait for another disruption, which needs the Leases.
		return step.Do(step.ReleaseLeases())
	}
	return askForReplacement(ctx, v)
}

func askForReplacement(ctx context.Context, v *step.View) step.Decision {
	m := v.Machine
	if m.Health.Request == "" {
		return step.Do(step.Retract()).AndEnd(teardown.Skip("the request was withdrawn"))
	}
	node, err := steps.NodeState(ctx, v)
	switch verdict := judgeNode(v, node); {
	case err != nil:
		return step.Wait(err)
	case verdict == teardown.NodeHealthy:
		return step.Do(step.Retract()).AndEnd(teardown.Skip("the machine has recovered"))
	case verdict == teardown.NodeRecovering:
		return awaitVerdict()
	case m.Health.OwnerAsked:
		return awaitOwner(m.Health)
	case !m.Health.CheckFailed:
		// An owner would only take the condition off again.
		return step.Wait(teardown.Block(teardown.ReasonOwner,
			fmt.Sprintf("no health check has marked Machine %s as failed, and nothing is replaced without that", m.Target),
			"delete its MachineRemediation, which a health check makes again together with the mark, or delete the Machine"))
	}
	state := m.Record.Remediation
	if d := awaitApproval(v, whyReplace(state)); d.Decided() {
		return d
	}
	if err := breaker(ctx, v); err != nil {
		return step.Wait(err)
	}
	if err := confirmNode(ctx, v, node); err != nil {
		return step.Wait(err)
	}
	switch {
	case m.Health.Owner != "":
		state.HandedOver = true
		return awaitOwner(m.Health).After(steps.SaveReboot(v, state), step.AskOwner(m.Health.Owner, whyReplace(state)))
	case m.Health.Policy.DeleteOwnerless:
		return step.Do(step.DeleteOwnerless())
	}
	return step.Wait(teardown.Block(teardown.ReasonOwner,
		fmt.Sprintf("Machine %s needs replacing, since %s, but has no owner to do that", m.Target, whyReplace(state)),
		"repair or delete it, or set deleteOwnerless in its remediation policy"))
}

func awaitOwner(health teardown.MachineHealth) step.Decision {
	var why error = &teardown.Waiting{For: health.Owner + " to replace the Machine", Cause: health.OwnerSays,
		Reason: teardown.ReasonOwner, Fix: "check that its controller runs, and read its log; or delete the Machine"}
	if health.OwnerRefuses {
		why = teardown.Block(teardown.ReasonOwner, fmt.Sprintf("%s does not replace the Machine: %s", health.Owner, health.OwnerSays),
			"resolve what it names, or delete the Machine")
	}
	return step.Wait(why).Assuming(machineIsDeleted)
}

func machineIsDeleted(a *step.Assumptions) { a.Machine.DeletedAt = time.Now() }

func whyReplace(state teardown.RemediationState) string {
	return cmp.Or(state.NoReboot, "it is still unhealthy")
}

// handedOver words the end of hand-over by the Machine's deletion.
func handedOver(v *step.View) teardown.Outcome {
	m := v.Machine
	switch state := m.Record.Remediation; {
	case state.HandedOver:
		return teardown.Did(teardown.Native, fmt.Sprintf("handed to %s, since %s; the Machine is deleting", m.Health.Owner, whyReplace(state)))
	case v.Actor() == teardown.Decom:
		return teardown.Did(teardown.Decom, "deleted the ownerless Machine, since "+whyReplace(state))
	}
	return teardown.Skip("the Machine's deletion takes over")
}

// awaitWithdrawal keeps the run open while its request stands, or the next run would take that for a relapse.
func awaitWithdrawal(ctx context.Context, v *step.View) step.Decision {
	if v.Machine.Health.Request == "" {
		return step.End(teardown.Did(teardown.Native, "the request is withdrawn"))
	}
	node, err := steps.NodeState(ctx, v)
	switch {
	case err != nil:
		return step.Wait(err)
	case judgeNode(v, node) == teardown.NodeUnhealthy:
		return step.Skip("the machine has failed again, which gets a run of its own")
	}
	return step.Wait(forHealthCheck("the health check to withdraw its request")).
		Saying("wait for the health check to withdraw its request").Assuming(requestIsWithdrawn)
}
