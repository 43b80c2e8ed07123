package apiserver

import (
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/decom/decom/internal/teardown"
)

// binary is decom's path in its image.
const binary = "/decom"

// Helper is a Pod that carries out an Order on one Node.
type Helper struct {
	Pod   teardown.ObjectRef
	Image string
	Node  *corev1.Node
	Order Order
}

// object returns the Pod. It may see and signal the Node's processes, and has no other privilege: no token, no volume,
// and not the Node's network.
func (h Helper) object() *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: h.Pod.Namespace, Name: h.Pod.Name,
			Labels: map[string]string{
				"app.kubernetes.io/name": "decom", "app.kubernetes.io/component": Command,
				clusterv1.PodDrainLabel: "skip",
			},
			// The Pod goes with its Node even if decom never comes back.
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: h.Node.Name, UID: h.Node.UID}},
		},
		Spec: corev1.PodSpec{
			NodeName: h.Node.Name, HostPID: true, RestartPolicy: corev1.RestartPolicyNever,
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			// No kubelet may be left to confirm the Pod's end.
			TerminationGracePeriodSeconds: new(int64(0)),
			// This ends the helper also on a Node whose clock is behind.
			ActiveDeadlineSeconds: new(max(int64(math.Ceil(time.Until(h.Order.Deadline).Seconds())), 1)),
			Tolerations:           []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			Containers: []corev1.Container{{
				Name: Command, Image: h.Image, ImagePullPolicy: corev1.PullIfNotPresent,
				Command:                  append([]string{binary}, h.Order.Args()...),
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
				Resources: corev1.ResourceRequirements{
					Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("32Mi")},
					Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("128Mi")},
				},
				SecurityContext: &corev1.SecurityContext{
					// Only root gets the capability, which the helper needs where the API server runs as another user.
					RunAsUser: new(int64(0)), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"KILL"}},
					AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
					SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
				},
			}},
		},
	}
}

// HelperStatus is what is known of a helper's Pod. A kubelet that talks only to its own API server reports nothing once
// that has stopped, so nothing may wait for a status.
type HelperStatus struct {
	Exists bool
	// Ended means that the Pod will not run, or no longer does.
	Ended bool
	// Says is the kubelet's last word, for a person.
	Says string
}

func statusOf(pod *corev1.Pod) HelperStatus {
	phase := pod.Status.Phase
	status := HelperStatus{Exists: true, Ended: phase == corev1.PodFailed || phase == corev1.PodSucceeded, Says: "is " + string(phase)}
	reason, message := pod.Status.Reason, pod.Status.Message
	for _, container := range pod.Status.ContainerStatuses {
		if waiting := container.State.Waiting; waiting != nil {
			reason, message = waiting.Reason, waiting.Message
		} else if ended := container.State.Terminated; ended != nil {
			reason, message = ended.Reason, ended.Message
		}
	}
	for _, detail := range []string{reason, message} {
		if detail != "" {
			status.Says += ": " + teardown.Clip(detail, 200)
		}
	}
	return status
}
