package workload

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Readiness returns the status of a Node's Ready condition, or "" if it has none.
func Readiness(node *corev1.Node) corev1.ConditionStatus {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status
		}
	}
	return ""
}

// ServesAPI reports whether a control-plane Node is Ready, and its API server's Pod too where it has one.
func (c *Cluster) ServesAPI(ctx context.Context, nodeName string) (bool, error) {
	node, err := c.Node(ctx, nodeName)
	if err != nil || node == nil || Readiness(node) != corev1.ConditionTrue {
		return false, err
	}
	var pod corev1.Pod
	err = c.Client.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "kube-apiserver-" + nodeName}, &pod)
	if apierrors.IsNotFound(err) {
		return true, nil
	}
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	}), c.Failed("reading the API server's Pod on Node "+nodeName, err)
}
