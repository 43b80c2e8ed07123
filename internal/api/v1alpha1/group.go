// Package v1alpha1 holds decom's custom resources. `make generate` derives the CRDs and the deep copies.
//
// +kubebuilder:object:generate=true
// +groupName=decom.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of these kinds.
var GroupVersion = schema.GroupVersion{Group: "decom.dev", Version: "v1alpha1"}

// AddToScheme registers these kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&MachineRemediation{}, &MachineRemediationList{}, &MachineRemediationTemplate{}, &MachineRemediationTemplateList{},
		&Maintenance{}, &MaintenanceList{}, &CustomStep{}, &CustomStepList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
