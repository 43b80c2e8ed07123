package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// TemplateSpec has the shape that a MachineHealthCheck expects.
type TemplateSpec struct {
	// template becomes each MachineRemediation.
	// +kubebuilder:default={}
	// +optional
	Template Template `json:"template"`
}

// Template is the body of a MachineRemediation.
type Template struct {
	// +kubebuilder:default={}
	// +optional
	Spec Policy `json:"spec"`
}

// MachineRemediationTemplate is a remediation policy, for a MachineHealthCheck's spec.remediation.templateRef.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=cluster-api
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io="
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move="
// +kubebuilder:printcolumn:name="Reboots",type=integer,JSONPath=`.spec.template.spec.maxReboots`
// +kubebuilder:printcolumn:name="Timeout",type=string,JSONPath=`.spec.template.spec.rebootTimeout`
// +kubebuilder:printcolumn:name="Cooldown",type=string,JSONPath=`.spec.template.spec.cooldown`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type MachineRemediationTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	// +optional
	Spec TemplateSpec `json:"spec"`
}

// MachineRemediationTemplateList is a list of MachineRemediationTemplates.
//
// +kubebuilder:object:root=true
type MachineRemediationTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []MachineRemediationTemplate `json:"items"`
}
