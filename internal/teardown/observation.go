package teardown

import "slices"

// Look is the one activity of an observed run.
const Look = "look"

// Observation starts an observed run.
type Observation struct {
	Request
	// Snapshot is used only if the Machine is gone when the run reads it, which can happen since nothing holds it.
	Snapshot Snapshot `json:"glimpse"`
}

// Snapshot is what the starter saw of a Machine.
type Snapshot struct {
	ControlPlane  bool      `json:"controlPlane,omitempty"`
	NodeName      string    `json:"nodeName,omitempty"`
	ProviderID    string    `json:"providerID,omitempty"`
	FailureDomain string    `json:"failureDomain,omitempty"`
	Addresses     []string  `json:"addresses,omitempty"`
	Infra         ObjectRef `json:"infra,omitzero"`
}

// Observe returns the observed run that a Machine is due, if any. Its workflow ID is never a real run's, and is
// the same for as long as the trigger stands, so that Temporal remembers what has been observed.
func Observe(m Machine) (_ Observation, workflowID string, due bool) {
	if m.Mode != ModeObserve || m.Gone || m.Moving || m.Pooled || m.OptedIn() ||
		!m.Record.Released.IsZero() || slices.Contains(m.Record.Served, Deletion) {
		return Observation{}, "", false
	}
	observation := Observation{Request: Request{Machine: m.Target}, Snapshot: Snapshot{
		ControlPlane: m.ControlPlane, NodeName: m.NodeName, ProviderID: m.ProviderID,
		FailureDomain: m.FailureDomain, Addresses: m.Addresses, Infra: m.Infra.Ref,
	}}
	switch prefix := m.Target.WorkflowID() + ":observed-"; {
	case m.Deleting():
		observation.Trigger = Deletion
		return observation, prefix + string(Deletion), true
	case m.Health.Request != "":
		observation.Trigger = Remediation
		return observation, prefix + string(Remediation) + "-" + m.Health.Request, true
	}
	return Observation{}, "", false
}

// Restore fills in the reading of a Machine that is gone, so that its VM, Node and etcd member can still be found.
func (s Snapshot) Restore(m Machine) Machine {
	m.Gone, m.Infra = false, Infra{Ref: s.Infra, Gone: true}
	m.ControlPlane, m.NodeName, m.ProviderID, m.FailureDomain, m.Addresses = s.ControlPlane, s.NodeName, s.ProviderID, s.FailureDomain, s.Addresses
	return m
}
