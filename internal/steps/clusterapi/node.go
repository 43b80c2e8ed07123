package clusterapi

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// nodeTimeout is how long a Node that cannot be deleted delays the run. It holds up no Machine meanwhile.
const nodeTimeout = time.Minute

// endWithoutNode ends destroy-vm with an outcome once the Node of the VM that is gone has gone too. Cluster API makes
// one attempt at that, since its timeout counts from the Machine's deletion.
func endWithoutNode(ctx context.Context, v *step.View, outcome teardown.Outcome) step.Decision {
	m := v.Machine
	if v.Trigger != teardown.Deletion || m.LeavesNode() != "" {
		return step.End(outcome)
	}
	remains := func(why error) step.Decision {
		if errors.Is(why, teardown.ErrChanged) || errors.As(why, new(*teardown.Stop)) || teardown.HasReason(why, teardown.ReasonPaused) {
			return step.Wait(why)
		}
		waiting := v.Obstacle(&teardown.Waiting{For: "Node " + m.NodeName + " to be deleted", Cause: teardown.Cause(why)})
		if waiting != nil && teardown.Elapsed(&v.Clocks.NodeRemains) < nodeTimeout {
			return step.Wait(waiting)
		}
		return step.End(withNode(outcome, m.NodeName, teardown.Cause(why)))
	}
	node, err := remainingNode(ctx, v)
	switch {
	case err != nil:
		return remains(err)
	case node == nil:
		return step.End(outcome)
	case m.Gone && !v.Authorised():
		return step.End(withNode(outcome, m.NodeName, "the run has no authority to delete it"))
	case m.Gone && !v.HasAdapter() && v.Inventory.Infra.UID == "":
		return step.End(withNode(outcome, m.NodeName, "the run has seen neither its VM nor its InfraMachine go"))
	case node.DeletionTimestamp != nil:
		return remains(errors.New("it keeps finalizer " + teardown.Some(node.Finalizers)))
	}
	return step.Do(step.DeleteNode(node)).Catch(remains)
}

// remainingNode returns the Node of the Machine's name if something ties it to this machine. With the VM gone, one that
// merely has no provider ID yet may be a newcomer's.
func remainingNode(ctx context.Context, v *step.View) (*corev1.Node, error) {
	m := v.Machine
	node, err := v.Node(ctx, m.NodeName)
	if node == nil {
		return nil, err
	}
	sameVM := m.ProviderID != "" && node.Spec.ProviderID == m.ProviderID
	if !sameVM && (node.Spec.ProviderID != "" || v.OwnMarks(node) == 0) {
		return nil, nil
	}
	if m.Gone || !namedByInfra(v) {
		// A rented server keeps its provider ID when the next Machine gets it.
		if other, err := v.Claimant(ctx); other != nil || err != nil {
			return nil, err
		}
	}
	return node, nil
}

func withNode(outcome teardown.Outcome, name, why string) teardown.Outcome {
	outcome.State, outcome.Leftovers = teardown.LeftOver, append(outcome.Leftovers, "node/"+name)
	outcome.Summary += "; its Node may remain (" + why + "), so run `kubectl delete node " + name + "` in the workload cluster"
	return outcome
}
