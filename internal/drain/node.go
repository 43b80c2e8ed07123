// Package drain empties a Node by Cluster API's rules, one pass at a time.
package drain

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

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

// Refusal is the error of a change that the cluster's rules do not allow, so that trying again would not help.
type Refusal struct{ Err error }

func (r *Refusal) Error() string { return r.Err.Error() }
func (r *Refusal) Unwrap() error { return r.Err }

// Patch makes the Node what changed is, and updates changed from the reply. It fails if the Node has changed since it
// was read, as when a newcomer took its name.
func (n Node) Patch(ctx context.Context, changed *corev1.Node) error {
	err := n.Cluster.Client.Patch(ctx, changed, client.MergeFromWithOptions(n.Object, client.MergeFromWithOptimisticLock{}))
	if err == nil {
		return nil
	}
	failure := n.Cluster.Failed("patching Node "+n.Object.Name, err)
	if workload.Diagnose(err).Cause == workload.Admission || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		return &Refusal{Err: failure}
	}
	return failure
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
