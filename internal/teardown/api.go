package teardown

// MachineAPI names a family of Machine objects. Only the choice of an adapter depends on it.
type MachineAPI string

// Histories store these values.
const (
	ClusterAPI MachineAPI = ""
	OpenShift  MachineAPI = "openshift"
	Gardener   MachineAPI = "gardener"
)

// Part is the share of a removal that a machine API leaves to decom.
type Part int

const (
	// Leads means that decom holds the native controller and does the steps itself.
	Leads Part = iota
	// Gates means that decom's hooks order the steps, while the native controller drains and terminates.
	Gates
	// Follows means that nothing holds the native controller: decom keeps the object, and finishes what is left.
	Follows
)

// FullyHeld reports whether every hold that the machine API allows is on the Machine.
func (m Machine) FullyHeld() bool {
	hooks := m.Holds.Drain && m.Holds.Terminate
	switch m.Part {
	case Gates:
		return hooks && m.Holds.Finalizer
	case Follows:
		return m.Holds.Finalizer
	default:
		return hooks
	}
}
