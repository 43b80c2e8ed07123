package v1alpha1

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CompleteCondition is True once a Maintenance is Done.
const CompleteCondition = "Complete"

// MaintenancePhase sums up a Maintenance.
type MaintenancePhase string

// A Maintenance that is Waiting needs nobody, and one that is Blocked may need a person. The last four phases are ends.
const (
	MaintenanceRunning   MaintenancePhase = "Running"
	MaintenanceWaiting   MaintenancePhase = "Waiting"
	MaintenanceBlocked   MaintenancePhase = "Blocked"
	MaintenancePaused    MaintenancePhase = "Paused"
	MaintenanceDone      MaintenancePhase = "Done"
	MaintenanceFailed    MaintenancePhase = "Failed"
	MaintenanceRefused   MaintenancePhase = "Refused"
	MaintenanceCancelled MaintenancePhase = "Cancelled"
)

// Ended reports whether nothing more happens in this phase, unless the spec changes.
func (p MaintenancePhase) Ended() bool {
	return p == MaintenanceDone || p == MaintenanceFailed || p == MaintenanceRefused || p == MaintenanceCancelled
}

// MachinePhase says how far one machine of a Maintenance has come.
type MachinePhase string

// A Selected machine has yet to be checked, and one that is Skipped went or was released before its work was done. Only
// MachineBegun lets decom act on a machine.
const (
	MachineSelected MachinePhase = "Selected"
	MachineWaiting  MachinePhase = "Waiting"
	MachineBegun    MachinePhase = "Begun"
	MachineDone     MachinePhase = "Done"
	MachineSkipped  MachinePhase = "Skipped"
	MachineFailed   MachinePhase = "Failed"
)

// Ended reports whether the Maintenance has nothing more to do to a machine in this phase.
func (p MachinePhase) Ended() bool {
	return p == MachineDone || p == MachineSkipped || p == MachineFailed
}

// MaintenanceStatus is how far a Maintenance has come.
type MaintenanceStatus struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// phase is Running, Waiting, Blocked or Paused, and in the end Done, Failed, Refused or Cancelled.
	// +optional
	Phase MaintenancePhase `json:"phase,omitempty"`

	// message says what is under way, what blocks, or why the Maintenance has ended.
	// +optional
	Message string `json:"message,omitempty"`

	// total counts the selected machines.
	// +optional
	Total int32 `json:"total"`

	// done counts the machines that were replaced or rebooted.
	// +optional
	Done int32 `json:"done"`

	// skipped counts the machines that went, or were released, before that.
	// +optional
	Skipped int32 `json:"skipped,omitempty"`

	// failed counts the machines that did not come back, or got no replacement.
	// +optional
	Failed int32 `json:"failed,omitempty"`

	// underWay names the machines that have been begun.
	// +listType=atomic
	// +optional
	UnderWay []string `json:"underWay,omitempty"`

	// nextWindow is when the next window opens. It is unset while one is open.
	// +optional
	NextWindow *metav1.Time `json:"nextWindow,omitempty"`

	// waitingSince is when the Maintenance began to wait for a Machine that is missing or has no Node. The phase turns
	// Blocked once that wait has lasted for machineTimeout.
	// +optional
	WaitingSince *metav1.Time `json:"waitingSince,omitempty"`

	// completionTime is when the Maintenance came to one of its ends.
	// +optional
	CompletionTime *metav1.Time `json:"completionTime,omitempty"`
	// hasTurn is set while this Maintenance has or claims its cluster's turn. Only one at a time begins machines.
	// +optional
	HasTurn bool `json:"hasTurn,omitempty"`

	// conditions hold Complete, which is True once the phase is Done.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// machines is the selection, which is resolved once.
	// +listType=atomic
	// +optional
	Machines []MaintainedMachine `json:"machines,omitempty"`
}

// MaintainedMachine is one machine of a Maintenance.
type MaintainedMachine struct {
	Name string `json:"name"`
	UID  string `json:"uid"`

	// +optional
	ControlPlane bool `json:"controlPlane,omitempty"`

	// phase is Selected, Waiting or Begun, and in the end Done, Skipped or Failed.
	Phase MachinePhase `json:"phase"`

	// try counts how often the machine has been begun. One that had to give way, as to a rollout, is begun again.
	// +optional
	Try int32 `json:"try,omitempty"`

	// began is when the machine was begun, for as long as it is under way.
	// +optional
	Began *metav1.Time `json:"began,omitempty"`

	// gone is since when a replaced control plane's successor has been awaited.
	// +optional
	Gone *metav1.Time `json:"gone,omitempty"`

	// +optional
	Message string `json:"message,omitempty"`
}

// Move puts a machine that is not under way any more in another phase.
func (m *MaintainedMachine) Move(phase MachinePhase, message string) {
	m.Phase, m.Message, m.Began, m.Gone = phase, message, nil, nil
}

// Machine returns the entry with this UID, or nil.
func (s *MaintenanceStatus) Machine(uid string) *MaintainedMachine {
	if i := slices.IndexFunc(s.Machines, func(m MaintainedMachine) bool { return m.UID == uid }); i >= 0 {
		return &s.Machines[i]
	}
	return nil
}

// In returns the entries that are in one phase.
func (s *MaintenanceStatus) In(phase MachinePhase) (entries []*MaintainedMachine) {
	for i := range s.Machines {
		if s.Machines[i].Phase == phase {
			entries = append(entries, &s.Machines[i])
		}
	}
	return entries
}

// Settled reports whether decom has nothing left to do for the Maintenance as it is now.
func (m *Maintenance) Settled() bool {
	current := m.Status.Phase.Ended() && m.Status.ObservedGeneration == m.Generation
	return !slices.Contains(m.Finalizers, MaintenanceFinalizer) && (current || m.Status.Phase == MaintenanceCancelled || m.DeletionTimestamp != nil)
}
