package teardown

import (
	"bytes"
	"fmt"
	"slices"
)

// AdoptRecord returns the inventory with which a pass over an existing Machine begins. known is the run's own, from
// Temporal. Whoever may edit the Machine can forge the record, and whoever may write to Temporal can forge known, so
// the instance is kept only if the two agree. Otherwise it must be located again from the Machine's own objects.
//
// The result has the InfraMachine's UID only if this run saw that object name the instance.
func AdoptRecord(m Machine, known Inventory) (_ Inventory, agreed bool) {
	inventory := m.Record.Inventory
	inventory.ClusterUID, inventory.ControlPlane, inventory.NodeName = m.Cluster.UID, m.ControlPlane, m.NodeName
	inventory.Infra = m.Infra.Ref
	if !inventory.Instance.sameAs(known.Instance) {
		inventory.Instance = Instance{}
		return inventory, false
	}
	inventory.Instance.Observed = inventory.Instance.ObservedBy(known.Instance)
	unidentified := known.Infra
	unidentified.UID = ""
	if m.Infra.Gone && known.Instance.ID != "" && known.Infra == m.Record.Inventory.Infra && unidentified == m.Infra.Ref {
		inventory.Infra = known.Infra
	}
	return inventory, true
}

// sameAs compares all that chooses a target or a credential.
func (i Instance) sameAs(other Instance) bool {
	return i.ID == other.ID && i.Scope == other.Scope && i.OwnDisk == other.OwnDisk &&
		slices.Equal(i.Balancers, other.Balancers) && bytes.Equal(i.Detail, other.Detail)
}

// ObservedBy returns the observed state of a recorded instance, for a run that knows the instance as known.
func (i Instance) ObservedBy(known Instance) ObservedState {
	observed := i.Observed
	observed.Witnessed = nil
	if i.ID == known.ID {
		observed.Witnessed = known.Observed.Witnessed
	}
	return observed
}

// Witnessing returns the state once the cloud has shown these NICs or disks on the VM.
func (o ObservedState) Witnessing(ids ...string) ObservedState {
	o.Witnessed = slices.Compact(slices.Sorted(slices.Values(slices.Concat(o.Witnessed, ids))))
	return o
}

// WasAttached reports whether both the record and the run say that a NIC or disk was on the VM. A cloud forgets that
// when the VM ends, and either word alone can be forged.
func (o ObservedState) WasAttached(id string) bool {
	return slices.Contains(o.Witnessed, id) && (slices.Contains(o.NICs, id) || slices.Contains(o.Disks, id))
}

// OwnsNode reports whether the Node of the Machine's name, which has this provider ID, is the Machine's. A Node that
// has registered again has a new UID, and for a while no provider ID, so only another ID shows a newcomer.
func (m Machine) OwnsNode(providerID string) bool {
	return providerID == "" || m.ProviderID == "" || providerID == m.ProviderID
}

// MayOwnMember returns a blocker if the member whose ID is in the Machine's record matches another Machine, and not
// this one. A Machine that is gone has nothing left to compare.
func (m Machine) MayOwnMember(member Member) error {
	other := slices.IndexFunc(m.Peers, func(p Peer) bool { return p.Claims(member) })
	if m.Gone || other < 0 || m.AsPeer().Claims(member) {
		return nil
	}
	return Block(ReasonIdentity,
		fmt.Sprintf("the record of Machine %s names etcd member %s, which is that of Machine %s", m.Target, member.ID, m.Peers[other].Name),
		"remove the annotation decom.dev/record from the Machine")
}
