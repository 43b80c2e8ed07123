package activities

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/slot"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

const inTreatment = "being remediated; `decom status` shows the steps"

// nodeState reads the Machine's Node.
func (a *attempt) nodeState(ctx context.Context) (teardown.NodeState, error) {
	if a.machine.NodeName == "" {
		return teardown.NodeState{}, nil
	}
	cluster, err := a.workloadCluster(ctx)
	if err != nil {
		return teardown.NodeState{}, err
	}
	node, err := cluster.Node(ctx, a.machine.NodeName)
	if node == nil || !a.machine.OwnsNode(node.Spec.ProviderID) {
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

// confirmNode looks at the Node again right before a disruption. Probes take seconds, and when a storm ends, the
// breaker closes at the very moment that Nodes recover.
func (a *attempt) confirmNode(ctx context.Context, was teardown.NodeState) error {
	now, err := a.nodeState(ctx)
	if err != nil {
		return a.unlessRescue(ctx, err)
	}
	if now.Ready != was.Ready || now.BootID != was.BootID {
		return teardown.ErrChanged
	}
	return nil
}

// breaker returns nil only if most of the cluster's Nodes are known to be healthy.
func (a *attempt) breaker(ctx context.Context) error {
	if a.machine.Cluster.NeverInitialised {
		return nil
	}
	cluster, err := a.workloadCluster(ctx)
	if err != nil {
		return err
	}
	var unhealthy, total int
	if err := cluster.EachNode(ctx, func(node *corev1.Node) {
		if total++; workload.Readiness(node) != corev1.ConditionTrue {
			unhealthy++
		}
	}); err != nil {
		return err
	}
	return teardown.Breaker(unhealthy, total)
}

// freeTurn gives up all that lets this run disrupt its cluster.
func (a *attempt) freeTurn(ctx context.Context) error {
	return errors.Join(a.freeSlot(ctx), slot.FreePermit(ctx, a.Management, a.input.Machine))
}

// informRequest shows the state after an attempt on the remediation request. It is news, and not needed to go on.
func (a *attempt) informRequest(ctx context.Context, outcome teardown.Outcome, err error) {
	m := a.machine
	if a.input.Trigger != teardown.Remediation || m.Health.Request == "" || m.Paused != "" || a.step == teardown.Finish ||
		err == nil && outcome.State == teardown.Skipped {
		return
	}
	t := m.Record.Remediation
	news := machines.RemediationStatus{Phase: machines.Waiting, Reboots: t.Proven, Message: outcome.Summary}
	if err != nil {
		news.Message = err.Error()
	}
	switch {
	case t.Cured:
		news.Phase = machines.Cured
	case t.HandedOver:
		news.Phase = machines.HandedOver
	case a.step == teardown.HandOver && m.Health.Owner == "":
		news.Phase = machines.NoOwner
	case t.Tries > 0 && t.NoReboot == "":
		news.Phase = machines.Rebooting
	}
	if news == a.informed {
		return
	}
	if err := a.Remedies.SetStatus(ctx, m, news); err != nil {
		a.log.Debug("Could not update the remediation request", "error", err.Error())
		return
	}
	a.informed = news
}

func whyReplace(t teardown.RemediationState) string {
	return cmp.Or(t.NoReboot, "it is still unhealthy")
}
