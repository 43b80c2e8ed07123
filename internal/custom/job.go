package custom

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	strictjson "sigs.k8s.io/json"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/teardown"
)

const (
	stepLabel     = "decom.dev/custom-step"
	tryAnnotation = "decom.dev/try"
	// jobLife is how long a Job that has ended stays, for its log, and so that a worker which was away does not create it again.
	jobLife = 7 * 24 * time.Hour
)

// JobOf names the one Job of a step for a Machine. The name comes from the Machine's UID, so that no record can aim a
// deletion at another Job.
func JobOf(step teardown.CustomStep, machine teardown.Target) teardown.ObjectRef {
	// A Job's name becomes a label's value, which has at most 63 characters.
	short := strings.ReplaceAll(step.Name[:min(len(step.Name), 36)], ".", "-")
	return teardown.ObjectRef{Group: batchv1.GroupName, Kind: "Job", Namespace: step.JobNamespace, Name: "decom-" + short + "-" + step.Key(machine)[:16]}
}

// podTemplate refuses a field that it does not know, which the API server would have refused in a Job.
func podTemplate(step v1alpha1.JobStep) (template corev1.PodTemplateSpec, _ error) {
	unknown, err := strictjson.UnmarshalStrict(step.Template.Raw, &template)
	if err = errors.Join(append(unknown, err)...); err == nil && len(template.Spec.Containers) == 0 {
		err = errors.New("it has no spec.containers")
	}
	return template, err
}

// JobOrder is all that a step's Job is made from.
type JobOrder struct {
	Ref     teardown.ObjectRef
	Step    v1alpha1.JobStep
	Request teardown.CustomRequest
	Try     string
	// Node is set if the Job is to run there.
	Node *corev1.Node
}

// Job returns the object to create.
func (o JobOrder) Job() (*batchv1.Job, error) {
	template, templateErr := podTemplate(o.Step)
	request, requestErr := json.Marshal(o.Request)
	if err := cmp.Or(templateErr, requestErr); err != nil {
		return nil, err
	}
	machine, pod := o.Request.Machine, &template.Spec
	describe(&template, "DECOM_VM_ID", "decom.dev/vm-id", machine.VMID)
	describe(&template, "DECOM_NODE", "decom.dev/node", machine.Node)
	describe(&template, "DECOM_MACHINE", "decom.dev/machine", machine.Name)
	describe(&template, "DECOM_REQUEST", "decom.dev/request", string(request))
	metav1.SetMetaDataLabel(&template.ObjectMeta, stepLabel, o.Request.Step)
	pod.RestartPolicy = cmp.Or(pod.RestartPolicy, corev1.RestartPolicyNever)
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{
		Namespace: o.Ref.Namespace, Name: o.Ref.Name, Annotations: map[string]string{tryAnnotation: o.Try},
		Labels: map[string]string{"app.kubernetes.io/managed-by": "decom", stepLabel: o.Request.Step},
	}}
	if node := o.Node; node != nil {
		pod.NodeName, pod.Tolerations = node.Name, append(pod.Tolerations, corev1.Toleration{Operator: corev1.TolerationOpExists})
		// Cluster API follows decom's drain with one of its own, which must not evict the Pod.
		metav1.SetMetaDataLabel(&template.ObjectMeta, clusterv1.PodDrainLabel, "skip")
		// The Job goes with its Node, so that it never runs on a newcomer of the same name.
		job.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
	}
	job.Spec = batchv1.JobSpec{Template: template, BackoffLimit: o.Step.BackoffLimit, TTLSecondsAfterFinished: new(int32(jobLife.Seconds()))}
	return job, nil
}

// describe gives every container a variable. It comes by way of an annotation, since the kubelet would expand $(NAME) in a
// literal value.
func describe(template *corev1.PodTemplateSpec, variable, annotation, value string) {
	metav1.SetMetaDataAnnotation(&template.ObjectMeta, annotation, value)
	env := corev1.EnvVar{Name: variable, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + annotation + "']"}}}
	for _, containers := range [][]corev1.Container{template.Spec.InitContainers, template.Spec.Containers} {
		for i := range containers {
			containers[i].Env = slices.Insert(containers[i].Env, 0, env)
		}
	}
}

// JobState is one reading of a step's Job. The zero value is a Job that does not exist.
type JobState struct {
	UID string
	// Try is that of the JobOrder.
	Try                string
	Deleting, Complete bool
	// Failure is set once the Job has failed for good.
	Failure                string
	ActivePods, FailedPods int
}

// Runs reports whether the Job exists, and has yet to end.
func (s JobState) Runs() bool { return s.UID != "" && !s.Complete && s.Failure == "" }

// StateOf reads a Job.
func StateOf(job *batchv1.Job) JobState {
	state := JobState{
		UID: string(job.UID), Try: job.Annotations[tryAnnotation], Deleting: job.DeletionTimestamp != nil,
		ActivePods: int(job.Status.Active), FailedPods: int(job.Status.Failed),
	}
	for _, condition := range job.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete:
			state.Complete = true
		case condition.Type == batchv1.JobFailed:
			state.Failure = teardown.Clip(teardown.OneLine(cmp.Or(condition.Message, condition.Reason, "it gives no reason")), 300)
		}
	}
	return state
}
