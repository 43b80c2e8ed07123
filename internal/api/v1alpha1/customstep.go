package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// FailurePolicy says what a run does when a custom step fails or is overdue.
// +kubebuilder:validation:Enum=Block;Continue
type FailurePolicy string

// The policies.
const (
	Block    FailurePolicy = "Block"
	Continue FailurePolicy = "Continue"
)

// CustomStepSpec says what to do, when, and for which machines. A machine is selected if it meets every selector that is set.
//
// +kubebuilder:validation:XValidation:rule="[has(self.http), has(self.job), has(self.workflow)].filter(set, set).size() == 1",message="set exactly one of http, job and workflow"
// +kubebuilder:validation:XValidation:rule="self.when != 'AfterDestroy' || !has(self.job) || !has(self.job.onNode) || !self.job.onNode",message="the Node is gone at AfterDestroy: drop job.onNode, or use AfterDrain"
type CustomStepSpec struct {
	// when is BeforeDrain (the Node is cordoned), AfterDrain (the VM still runs) or AfterDestroy.
	// +kubebuilder:validation:Enum=BeforeDrain;AfterDrain;AfterDestroy
	When string `json:"when"`

	// namespaceSelector selects by the labels of the Machine's Namespace.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// clusterSelector selects by the labels of the Machine's Cluster.
	// +optional
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`

	// machineSelector selects by the labels of the Machine.
	// +optional
	MachineSelector *metav1.LabelSelector `json:"machineSelector,omitempty"`

	// http posts the machine's description to a URL.
	// +optional
	HTTP *HTTPStep `json:"http,omitempty"`

	// job runs a Job in the machine's own cluster.
	// +optional
	Job *JobStep `json:"job,omitempty"`

	// workflow runs a child workflow on a task queue of your own.
	// +optional
	Workflow *WorkflowStep `json:"workflow,omitempty"`

	// timeout is how long the step may take before onFailure applies.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=20
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}[smh])+$`
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('720h')",message="must be a duration from 1s to 720h"
	// +optional
	Timeout *metav1.Duration `json:"timeout,omitempty"`

	// onFailure is Block, which waits for a person, or Continue, which reports the step as left over and goes on.
	// +kubebuilder:default=Block
	// +optional
	OnFailure FailurePolicy `json:"onFailure,omitempty"`
}

// HTTPStep is a POST. The answer 202 means that decom is to ask again, and any other 2xx that the step is done.
type HTTPStep struct {
	// url is where the request goes. Redirects are not followed.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self.matches('^https?://[^/?#@\\\\s]+([/?]\\\\S*)?$')",message="must begin with https:// or http://, and have no user, password or space; put a token in tokenSecretRef"
	URL string `json:"url"`

	// signingKeySecretRef is the key with which each request is signed, as Standard Webhooks specifies.
	// +optional
	SigningKeySecretRef *SecretKeyRef `json:"signingKeySecretRef,omitempty"`

	// tokenSecretRef is sent as a bearer token.
	// +optional
	TokenSecretRef *SecretKeyRef `json:"tokenSecretRef,omitempty"`
}

// SecretKeyRef names a value of a Secret in decom's own namespace.
type SecretKeyRef struct {
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	Key string `json:"key"`
}

// JobStep is a Job, whose containers get the machine's description in their environment.
type JobStep struct {
	// namespace is the Job's, in the workload cluster.
	// +kubebuilder:default=default
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// onNode runs the Job's Pods on the departing Node.
	// +optional
	OnNode bool `json:"onNode,omitempty"`

	// backoffLimit is how often a Pod that fails is replaced. The default is that of Kubernetes.
	// +kubebuilder:validation:Minimum=0
	// +optional
	BackoffLimit *int32 `json:"backoffLimit,omitempty"`

	// template is a Pod template. Its schema would make this CRD too large for kubectl apply, so `decom check` reads it.
	// +kubebuilder:pruning:PreserveUnknownFields
	Template runtime.RawExtension `json:"template"`
}

// WorkflowStep is a child workflow, whose one argument is the machine's description.
type WorkflowStep struct {
	// type is the workflow's registered name.
	// +kubebuilder:validation:MaxLength=200
	// +kubebuilder:validation:Pattern=`^[!-~]+$`
	Type string `json:"type"`

	// taskQueue is the one that your worker polls, in decom's Temporal namespace.
	// +kubebuilder:validation:MaxLength=200
	// +kubebuilder:validation:Pattern=`^[a-zA-Z0-9][!-~]*$`
	TaskQueue string `json:"taskQueue"`
}

// CustomStep adds a step of your own to the removal of machines. It has no namespace, so that only administrators can aim a
// worker at an address.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="the name may have at most 63 characters"
// +kubebuilder:printcolumn:name="When",type=string,JSONPath=`.spec.when`
// +kubebuilder:printcolumn:name="Timeout",type=string,JSONPath=`.spec.timeout`
// +kubebuilder:printcolumn:name="On failure",type=string,JSONPath=`.spec.onFailure`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type CustomStep struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec CustomStepSpec `json:"spec"`
}

// CustomStepList is a list of CustomSteps.
//
// +kubebuilder:object:root=true
type CustomStepList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []CustomStep `json:"items"`
}
