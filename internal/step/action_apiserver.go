package step

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/apiserver"
	"github.com/decom/decom/internal/teardown"
)

// StartHelper creates the Pod that stops the API server on a Node that the View has read. The inventory must already name
// the Pod, so that none exists without a record that answers for it.
func StartHelper(pod teardown.ObjectRef, node *corev1.Node, order apiserver.Order) Action {
	return Action{
		describe: "stop its API server gracefully, by a Pod in namespace " + pod.Namespace,
		apply: confirmed(func(ctx context.Context, w writer) error {
			ctx, cancel := context.WithTimeout(ctx, workloadTimeout)
			defer cancel()
			helper := apiserver.Helper{Pod: pod, Image: w.runner().HelperImage, Node: node, Order: order}
			return w.workload.cluster.APIServer(node.Name).StartHelper(ctx, helper)
		}),
	}
}

// DeleteHelper deletes such a Pod, if it exists.
func DeleteHelper(pod teardown.ObjectRef) Action {
	return Action{
		describe: "delete the Pod that stopped its API server",
		apply: undoing(func(ctx context.Context, w writer) error {
			ctx, cancel := context.WithTimeout(ctx, workloadTimeout)
			defer cancel()
			cluster, err := w.cluster(ctx)
			if err != nil {
				return err
			}
			return cluster.APIServer(w.Machine.NodeName).DeleteHelper(ctx, pod)
		}),
	}
}
