package teardown

// MachineAPI names a family of Machine objects. It chooses the adapter and the set of steps.
type MachineAPI string

// Histories store these values.
const (
	// On ClusterAPI, decom holds the native controller and does the steps itself.
	ClusterAPI MachineAPI = ""
	// On OpenShift, decom's hooks order the steps, while the native controller drains and terminates.
	OpenShift MachineAPI = "openshift"
	// On Gardener, nothing holds the native controller. decom keeps the Machine with a finalizer, and cleans up what
	// the controller leaves.
	Gardener MachineAPI = "gardener"
)

// FullyHeld reports whether every hold that the machine API allows is on the Machine.
func (m Machine) FullyHeld() bool {
	hooks := m.Holds.Drain && m.Holds.Terminate
	switch m.Target.API {
	case OpenShift:
		return hooks && m.Holds.Finalizer
	case Gardener:
		return m.Holds.Finalizer
	default:
		return hooks
	}
}
