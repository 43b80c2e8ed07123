package openshift

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// drain is one pass of the drain controller over a deleting Machine. A drain that fails leaves no condition.
func (c *Cluster) drain(ctx context.Context, o *Object) error {
	// A Machine that is excluded from draining, or has no Node, gets past every pre-drain hook, the etcd operator's too.
	if _, excluded := o.Annotations[ExcludeDrainAnnotation]; !excluded && o.Status.NodeRef != nil {
		if len(o.Spec.Hooks.PreDrain) > 0 {
			return nil
		}
		if done, err := c.drainNode(ctx, o.Status.NodeRef.Name); !done {
			return err
		}
	}
	return o.editStatus(ctx, c.API.Client, func() { o.Status.setCondition("Drained", true, "") })
}

func (c *Cluster) drainNode(ctx context.Context, name string) (done bool, _ error) {
	node := &corev1.Node{}
	if err := c.API.Client.Get(ctx, client.ObjectKey{Name: name}, node); err != nil {
		return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
	}
	if !node.Spec.Unschedulable {
		return false, c.cordon(ctx, node)
	}
	var pods corev1.PodList
	if err := c.API.Client.List(ctx, &pods, client.MatchingFields{"spec.nodeName": name}); err != nil {
		return false, err
	}
	unreachable := slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionUnknown
	})
	left := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		owner := metav1.GetControllerOf(&pod)
		return owner != nil && owner.Kind == "DaemonSet" || unreachable && pod.DeletionTimestamp != nil
	})
	var errs []error
	for _, pod := range left {
		if pod.DeletionTimestamp == nil {
			errs = append(errs, c.API.Client.SubResource("eviction").Create(ctx, &pod, &policyv1.Eviction{}))
		}
	}
	return len(left) == 0, errors.Join(errs...)
}

// cordon leaves a master alone while another is cordoned, whoever did that.
func (c *Cluster) cordon(ctx context.Context, node *corev1.Node) error {
	if _, isMaster := node.Labels[masterNodeLabel]; isMaster {
		masters, err := c.masterNodes(ctx)
		if err != nil || slices.ContainsFunc(masters, func(other corev1.Node) bool { return other.Spec.Unschedulable }) {
			return err
		}
	}
	before := client.MergeFrom(node.DeepCopy())
	node.Spec.Unschedulable = true
	return c.API.Client.Patch(ctx, node, before)
}
