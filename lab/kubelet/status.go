package kubelet

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	// maxMessage is how much of a container's log a kubelet puts in its termination message.
	maxMessage = 2048
	// startErrorCode is the exit code that containerd reports for a command which it could not start.
	startErrorCode = 128
)

// setStatus gives a Pod a phase, and every container in it the same state.
func setStatus(pod *corev1.Pod, host Host, started time.Time, phase corev1.PodPhase, state corev1.ContainerState) {
	now, status, running := metav1.Now(), &pod.Status, state.Running != nil
	status.Phase, status.StartTime, status.HostIP = phase, &metav1.Time{Time: started}, host.IP.String()
	ready := corev1.ConditionFalse
	if running {
		ready = corev1.ConditionTrue
	}
	status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: now},
		{Type: corev1.PodInitialized, Status: corev1.ConditionTrue, LastTransitionTime: now},
		{Type: corev1.ContainersReady, Status: ready, LastTransitionTime: now},
		{Type: corev1.PodReady, Status: ready, LastTransitionTime: now},
	}
	status.ContainerStatuses = nil
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: running, Started: new(running), State: state,
		})
	}
}

func markReady(pod *corev1.Pod, host Host, started time.Time) {
	setStatus(pod, host, started, corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(started)}})
}

// markExited takes an ExitCodeAnnotation that is no number for a failure.
func markExited(pod *corev1.Pod, host Host) {
	phase, state := corev1.PodSucceeded, &corev1.ContainerStateTerminated{Reason: "Completed", FinishedAt: metav1.Now()}
	if code, err := strconv.ParseInt(pod.Annotations[ExitCodeAnnotation], 10, 32); err != nil || code != 0 {
		phase, state.Reason, state.ExitCode = corev1.PodFailed, "Error", cmp.Or(int32(code), 1)
	}
	setStatus(pod, host, ptr.Deref(pod.Status.StartTime, state.FinishedAt).Time, phase, corev1.ContainerState{Terminated: state})
}

// report puts the container's state in its Pod's status, and says whether that is news.
func (c *container) report(pod *corev1.Pod) (changed bool) {
	host, ended, before := c.kubelet.host, c.ended(), pod.Status
	switch {
	case errors.Is(c.startErr, errNoImage):
		setStatus(pod, host, c.started, corev1.PodPending, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{
			Reason: "ImagePullBackOff", Message: fmt.Sprintf("Back-off pulling image %q", pod.Spec.Containers[0].Image),
		}})
	case ended:
		phase, state := c.outcome()
		setStatus(pod, host, c.started, phase, corev1.ContainerState{Terminated: state})
	case c.startErr == nil:
		markReady(pod, host, c.started)
	}
	if ended && c.expired {
		pod.Status.Phase, pod.Status.Reason = corev1.PodFailed, "DeadlineExceeded"
		pod.Status.Message = "Pod was active on the node longer than the specified deadline"
	}
	return pod.Status.Phase != before.Phase || len(pod.Status.ContainerStatuses) != len(before.ContainerStatuses)
}

// outcome describes a container that has ended.
func (c *container) outcome() (corev1.PodPhase, *corev1.ContainerStateTerminated) {
	state := &corev1.ContainerStateTerminated{StartedAt: metav1.NewTime(c.started), FinishedAt: metav1.NewTime(c.finished)}
	if c.startErr != nil {
		state.ExitCode, state.Reason, state.Message = startErrorCode, "StartError", c.startErr.Error()
		return corev1.PodFailed, state
	}
	log := c.process.Log()
	state.ExitCode, state.Message = int32(c.process.ExitCode()), strings.ToValidUTF8(log[max(0, len(log)-maxMessage):], "")
	if state.ExitCode != 0 {
		state.Reason = "Error"
		return corev1.PodFailed, state
	}
	state.Reason = "Completed"
	return corev1.PodSucceeded, state
}
