package steps

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// NodeState reads the Machine's Node.
func NodeState(ctx context.Context, v *step.View) (teardown.NodeState, error) {
	return ReadNodeState(ctx, v, v.Node)
}

// ReadNodeState is NodeState through another of the View's readings.
func ReadNodeState(ctx context.Context, v *step.View, read func(context.Context, string) (*corev1.Node, error)) (teardown.NodeState, error) {
	if v.Machine.NodeName == "" {
		return teardown.NodeState{}, nil
	}
	node, err := read(ctx, v.Machine.NodeName)
	if node == nil || !v.Machine.OwnsNode(node.Spec.ProviderID) {
		return teardown.NodeState{}, err
	}
	state := teardown.NodeState{Exists: true, BootID: node.Status.NodeInfo.BootID}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
			state.Ready, state.ReadySince = true, condition.LastTransitionTime.Time
		}
	}
	return state, nil
}

// SaveReboot stores the state of a run that may reboot its machine.
func SaveReboot(v *step.View, state teardown.RemediationState) step.Action {
	return step.Mark(v, func(record *teardown.Record) { record.Remediation = state })
}

// ProveBoot lets its caller go on unless the Node's boot ID is the first to show the latest restart, which it then records.
func ProveBoot(v *step.View, node teardown.NodeState) step.Decision {
	state := v.Machine.Record.Remediation
	if !state.ProvenBy(node) {
		return step.Decision{}
	}
	state.Booted = true
	state.Proven++
	return step.Do(SaveReboot(v, state))
}

// AwaitRestart waits, until a deadline, for what the latest restart is to bring.
func AwaitRestart(v *step.View, awaited string, deadline time.Time) step.Decision {
	state := v.Machine.Record.Remediation
	v.LookAgainBy(deadline)
	until := deadline.UTC().Round(time.Second).Format(time.TimeOnly + " MST")
	// This wait ends at its deadline, however long the request has made it.
	d := step.Wait(&teardown.Waiting{
		For:         fmt.Sprintf("%s after %s (try %d), until %s", awaited, state.Way.InWords(), state.Tries, until),
		StallsAfter: deadline.Sub(state.Sent) + time.Minute,
	}).Assuming((*step.Assumptions).RebootCures)
	if v.HasJob(teardown.Reboot) {
		return d.After(step.PollRestart(state.Way))
	}
	return d
}

// RestartUnderWay is the KeepsLeases of a run that may reboot its machine.
func RestartUnderWay(_ context.Context, v *step.View) bool {
	return v.Machine.Record.Remediation.UnderWay(time.Now())
}

// KeepPause puts back the pause that keeps the provider from attaching a machine that is being rebooted. The starter
// puts back the hooks of a live Machine.
func KeepPause(v *step.View) step.Decision {
	m := v.Machine
	if !m.Record.Remediation.Detached || m.Infra.PausedByDecom || m.Infra.Going() {
		return step.Decision{}
	}
	return step.Do(step.Pause(m.Infra.Ref), step.Note("decom's pause was missing from "+m.Infra.Ref.String()+", and is back"))
}

// WaitWithoutLeases lets other machines be repaired while this one waits.
func WaitWithoutLeases(why error) step.Decision { return step.Do(step.ReleaseLeases()).AndWait(why) }
