package apiserver

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// OnNode is the API server of one Node, as a worker reaches it through the cluster's other API servers.
type OnNode struct {
	Cluster  *workload.Cluster
	NodeName string
}

// Describe reads the server's mirror Pod. It returns nil for a Node that has none.
func (n OnNode) Describe(ctx context.Context) (*Server, error) {
	pod, err := n.Cluster.APIServerPod(ctx, n.NodeName)
	if err != nil {
		return nil, n.Cluster.Failed("reading the API server's Pod on Node "+n.NodeName, client.IgnoreNotFound(err))
	}
	server := &Server{Pod: pod.Name, Port: workload.SecurePort(pod)}
	for _, container := range pod.Spec.Containers {
		if delay, err := time.ParseDuration(flagValue(slices.Concat(container.Command, container.Args), "shutdown-delay-duration")); err == nil {
			server.ShutdownDelay = delay
		}
	}
	return server, nil
}

// Accepts reports whether the server takes a new connection. It is false only if the kubelet was refused one.
func (n OnNode) Accepts(ctx context.Context, server Server) (bool, error) {
	return n.Cluster.PodAccepts(ctx, server.Pod, server.Port)
}

// HelperStatus returns what the kubelet has last said of a helper's Pod.
func (n OnNode) HelperStatus(ctx context.Context, ref teardown.ObjectRef) (HelperStatus, error) {
	pod, err := n.Cluster.Core.Pods(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return HelperStatus{}, n.Cluster.Failed("reading "+ref.String(), client.IgnoreNotFound(err))
	}
	return statusOf(pod), nil
}

// RefusedError means that the cluster will not have the helper's Pod.
type RefusedError struct{ workload.Failure }

func (r *RefusedError) Error() string { return r.Message }

// StartHelper creates the helper's Pod, unless it exists.
func (n OnNode) StartHelper(ctx context.Context, helper Helper) error {
	return n.create(ctx, helper, metav1.CreateOptions{})
}

// TryHelper passes the helper's Pod through authorisation and admission, and stores nothing.
func (n OnNode) TryHelper(ctx context.Context, helper Helper) error {
	return n.create(ctx, helper, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

func (n OnNode) create(ctx context.Context, helper Helper, options metav1.CreateOptions) error {
	_, err := n.Cluster.Core.Pods(helper.Pod.Namespace).Create(ctx, helper.object(), options)
	if err == nil || apierrors.IsAlreadyExists(err) {
		return nil
	}
	if failure := workload.Diagnose(err); failure.Cause != workload.Unavailable && failure.Cause != workload.Throttled {
		return &RefusedError{failure}
	}
	return n.Cluster.Failed("creating "+helper.Pod.String(), err)
}

// DeleteHelper deletes a helper's Pod with no grace period. One that does not exist is no fault.
func (n OnNode) DeleteHelper(ctx context.Context, ref teardown.ObjectRef) error {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}}
	return n.Cluster.Failed("deleting "+ref.String(), client.IgnoreNotFound(n.Cluster.Client.Delete(ctx, pod, client.GracePeriodSeconds(0))))
}
