package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RemediatedCondition is True only once a reboot has been proven to cure the machine.
const RemediatedCondition = "Remediated"

// Policy says what decom may do about an unhealthy machine.
type Policy struct {
	// maxReboots is how often the machine is rebooted before it is handed to its owner. 0 hands it over at once.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=10
	// +optional
	MaxReboots *int32 `json:"maxReboots,omitempty"`

	// rebootTimeout is how long each reboot gets to bring the machine back, such as 90s or 5m.
	// +kubebuilder:default="5m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=20
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}[smh])+$`
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('24h')",message="must be a duration from 1s to 24h"
	// +optional
	RebootTimeout *metav1.Duration `json:"rebootTimeout,omitempty"`

	// cooldown is how long after a reboot another failure counts as a relapse, for which the machine is
	// replaced. 0s turns that off.
	// +kubebuilder:default="30m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=20
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}[smh])+$`
	// +optional
	Cooldown *metav1.Duration `json:"cooldown,omitempty"`

	// deleteOwnerless lets decom delete an incurable Machine that no MachineSet or control plane owns.
	// Nothing replaces such a Machine.
	// +optional
	DeleteOwnerless bool `json:"deleteOwnerless,omitempty"`

	// forceDrainWhenOff lets the drain delete Pods that a disruption budget protects, but only while the Node
	// is unreachable and the cloud shows its VM off.
	// +optional
	ForceDrainWhenOff bool `json:"forceDrainWhenOff,omitempty"`

	// requireApproval makes each request wait for "decom approve" before its machine is detached, rebooted
	// or replaced.
	// +optional
	RequireApproval bool `json:"requireApproval,omitempty"`
}

// Status is how far a remediation has come.
type Status struct {
	// phase is Waiting, Rebooting, Cured, HandedOver or NoOwner.
	// +optional
	Phase string `json:"phase,omitempty"`

	// reboots counts the reboots that a new boot ID has proven.
	// +optional
	Reboots int32 `json:"reboots"`

	// conditions hold Remediated, which is True only once a reboot has cured the machine.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// MachineRemediation asks decom to repair the Machine of the same name, which must be its owner.
// A MachineHealthCheck creates it from a MachineRemediationTemplate, and deletes it when the Machine is healthy.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=cluster-api
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io="
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.metadata.labels.cluster\.x-k8s\.io/cluster-name`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Reboots",type=integer,JSONPath=`.status.reboots`
// +kubebuilder:printcolumn:name="Allowed",type=integer,JSONPath=`.spec.maxReboots`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Remediated")].message`
type MachineRemediation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	// +optional
	Spec Policy `json:"spec"`
	// +optional
	Status Status `json:"status,omitzero"`
}

// MachineRemediationList is a list of MachineRemediations.
//
// +kubebuilder:object:root=true
type MachineRemediationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []MachineRemediation `json:"items"`
}
