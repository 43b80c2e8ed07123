package teardown

import "path"

// DocumentVersion is that of all that decom sends to other programs: requests of custom steps, receipts and
// notifications. Within a version, fields are only added.
const DocumentVersion = 1

// Description names a machine to another program.
type Description struct {
	Target
	ClusterUID string `json:"clusterUID,omitempty"`
	// Role is control-plane or worker. It is empty if the run never read the Machine.
	Role       string   `json:"role,omitempty"`
	Node       string   `json:"node,omitempty"`
	Addresses  []string `json:"addresses,omitempty"`
	ProviderID string   `json:"providerID,omitempty"`
	VMID       string   `json:"vmID,omitempty"`
}

// Describe returns what a run knows of its machine.
func (i Inventory) Describe(target Target) Description {
	described := Description{Target: target, ClusterUID: i.ClusterUID, Node: i.NodeName, Addresses: i.Addresses, ProviderID: i.ProviderID, VMID: i.Instance.ID}
	if described.VMID == "" && i.ProviderID != "" {
		described.VMID = path.Base(i.ProviderID)
	}
	if i.ClusterUID != "" {
		described.Role = Machine{ControlPlane: i.ControlPlane}.Role()
	}
	return described
}

// KnownCause returns the run's cause, which is unknown if it never read the Machine.
func (i Inventory) KnownCause() RunCause {
	if i.Cause.Kind == "" {
		return RunCause{Kind: ByUnknown}
	}
	return i.Cause
}
