package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// MaintenanceFinalizer keeps a Maintenance until its marks are gone.
const MaintenanceFinalizer = "decom.dev/maintenance"

// MaintenanceAction is what a Maintenance does to each of its machines.
// +kubebuilder:validation:Enum=Replace;Reboot
type MaintenanceAction string

// The actions.
const (
	Replace MaintenanceAction = "Replace"
	Reboot  MaintenanceAction = "Reboot"
)

// Past returns the word for a machine to which the action has been done.
func (a MaintenanceAction) Past() string {
	if a == Replace {
		return "replaced"
	}
	return "rebooted"
}

// MaintenanceSpec says what to do to which machines, and when. A machine is selected if it meets every criterion that is
// set.
//
// +kubebuilder:validation:XValidation:rule="has(self.machines) || has(self.selector) || has(self.failureDomain) || has(self.olderThan)",message="the selection is empty: set machines, selector, failureDomain or olderThan; selector: {} selects the whole cluster"
// +kubebuilder:validation:XValidation:rule="has(self.machines) == has(oldSelf.machines) && has(self.selector) == has(oldSelf.selector) && has(self.failureDomain) == has(oldSelf.failureDomain) && has(self.olderThan) == has(oldSelf.olderThan)",message="the selection cannot change: create another Maintenance"
type MaintenanceSpec struct {
	// clusterName is the Cluster, in this namespace, that has the machines.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot change: create another Maintenance"
	ClusterName string `json:"clusterName"`

	// action is Replace or Reboot.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot change: create another Maintenance"
	Action MaintenanceAction `json:"action"`

	// machines are the names of Machines, each of which must exist.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=5000
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot change: create another Maintenance"
	// +listType=atomic
	// +optional
	Machines []string `json:"machines,omitempty"`

	// selector selects Machines by their labels. An empty one selects all of them.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot change: create another Maintenance"
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// failureDomain selects the Machines in one failure domain.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot change: create another Maintenance"
	// +optional
	FailureDomain string `json:"failureDomain,omitempty"`

	// olderThan selects the Machines of at least this age, such as 720h.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=20
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}[smh])+$`
	// +kubebuilder:validation:XValidation:rule="duration(self) == duration(oldSelf)",message="cannot change: create another Maintenance"
	// +optional
	OlderThan *metav1.Duration `json:"olderThan,omitempty"`

	// maxUnavailable is how many of the cluster's machines may be under way, unhealthy or deleting at once. Control planes
	// always go one at a time.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=500
	// +optional
	MaxUnavailable int32 `json:"maxUnavailable,omitempty"`

	// machineTimeout is how long a machine gets to come back from its reboot, or a replacement to become available.
	// +kubebuilder:default="20m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=20
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}[smh])+$`
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('24h')",message="must be a duration from 1s to 24h"
	// +optional
	MachineTimeout *metav1.Duration `json:"machineTimeout,omitempty"`

	// maxFailures is how many machines may fail without stopping the rest. Raising it lets a failed Maintenance go on.
	// +kubebuilder:validation:Minimum=0
	// +optional
	MaxFailures int32 `json:"maxFailures,omitempty"`

	// windows are the times in which a machine may be begun. With none, any time will do.
	// +kubebuilder:validation:MaxItems=20
	// +listType=atomic
	// +optional
	Windows []Window `json:"windows,omitempty"`

	// reason is shown to whoever meets this Maintenance's work.
	// +kubebuilder:validation:MaxLength=500
	// +optional
	Reason string `json:"reason,omitempty"`

	// paused keeps further machines from being begun.
	// +optional
	Paused bool `json:"paused,omitempty"`
}

// Window is a recurring span of time.
type Window struct {
	// cron says when the window opens, in five fields, such as "0 2 * * 6".
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=200
	Cron string `json:"cron"`

	// duration is how long it stays open, such as 4h.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=20
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}[smh])+$`
	Duration metav1.Duration `json:"duration"`

	// timeZone is a name such as Europe/Berlin. The default is UTC.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	TimeZone string `json:"timeZone,omitempty"`
}

// Maintenance asks decom to replace or reboot a set of a Cluster's machines, at a safe pace.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=cluster-api
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.spec.clusterName`
// +kubebuilder:printcolumn:name="Action",type=string,JSONPath=`.spec.action`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Done",type=integer,JSONPath=`.status.done`
// +kubebuilder:printcolumn:name="Total",type=integer,JSONPath=`.status.total`
// +kubebuilder:printcolumn:name="Next window",type=string,JSONPath=`.status.nextWindow`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.spec.reason`,priority=1
type Maintenance struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec MaintenanceSpec `json:"spec"`
	// +optional
	Status MaintenanceStatus `json:"status,omitzero"`
}

// MaintenanceList is a list of Maintenances.
//
// +kubebuilder:object:root=true
type MaintenanceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Maintenance `json:"items"`
}
