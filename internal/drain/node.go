// Package drain empties a Node by Cluster API's rules, one pass at a time.
package drain

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// cordonAnnotation holds the UID of the Machine for which decom cordoned the Node.
const cordonAnnotation = "decom.dev/cordoned-for"

// Node is one reading of the Node that a Machine runs.
type Node struct {
	// Management is where the MachineDrainRules are.
	Management client.Client
	Cluster    *workload.Cluster
	Machine    teardown.Machine
	Object     *corev1.Node
	// Force deletes the Pods that a disruption budget will not let go. It is only for a VM that is off.
	Force bool
}

// Unreachable reports whether the kubelet is silent, so that it will confirm nothing.
func (n Node) Unreachable() bool { return workload.Readiness(n.Object) == corev1.ConditionUnknown }

// Cordon keeps new Pods away. A cordon that was there before stays somebody else's.
func (n Node) Cordon(ctx context.Context) error {
	if n.Object.Spec.Unschedulable {
		return nil
	}
	before := n.Object.DeepCopy()
	n.Object.Spec.Unschedulable = true
	metav1.SetMetaDataAnnotation(&n.Object.ObjectMeta, cordonAnnotation, n.Machine.Target.UID)
	return n.patch(ctx, "cordoning", before)
}

// Uncordon lifts the cordon that decom set for this Machine, and no other.
func (n Node) Uncordon(ctx context.Context) error {
	if n.Object.Annotations[cordonAnnotation] != n.Machine.Target.UID {
		return nil
	}
	before := n.Object.DeepCopy()
	n.Object.Spec.Unschedulable = false
	delete(n.Object.Annotations, cordonAnnotation)
	return n.patch(ctx, "uncordoning", before)
}

// patch is refused if the Node changed, as when a newcomer took its name.
func (n Node) patch(ctx context.Context, action string, before *corev1.Node) error {
	err := n.Cluster.Client.Patch(ctx, n.Object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	return n.Cluster.Failed(action+" Node "+n.Object.Name, err)
}

// Watch calls changed whenever the Node or one of its Pods changes, until ctx ends.
func Watch(ctx context.Context, cluster *workload.Cluster, nodeName string, changed func()) {
	core := cluster.Core
	selecting := func(field string) metav1.ListOptions {
		return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(field, nodeName).String()}
	}
	go kube.Notify(ctx, func(ctx context.Context) (watch.Interface, error) {
		return core.Pods(metav1.NamespaceAll).Watch(ctx, selecting("spec.nodeName"))
	}, changed)
	go kube.Notify(ctx, func(ctx context.Context) (watch.Interface, error) {
		return core.Nodes().Watch(ctx, selecting("metadata.name"))
	}, changed)
}
