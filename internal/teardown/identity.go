package teardown

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
)

// Corroborated returns the inventory of a run that has no Authority: what the Machine's record and the run's own
// inventory, from Temporal, agree on. Whoever may edit the Machine can forge the one, and whoever may write to Temporal
// the other.
func Corroborated(m Machine, carried Inventory) Inventory {
	recorded, begun := m.Record.Inventory, m.Record.Open != ""
	inventory := Inventory{
		// These are written together with a hook's release, before Temporal hears of them. So once a run has begun, a
		// missing hook vouches too.
		DrainReleased: recorded.DrainReleased && (carried.DrainReleased || begun && !m.Holds.Drain),
		PastNoReturn:  recorded.PastNoReturn && (carried.PastNoReturn || begun && !m.Holds.Terminate),
		OrderLost:     recorded.OrderLost, Undrained: recorded.Undrained || carried.Undrained, DetachedAt: recorded.DetachedAt,
		// This holds times and counts. A helper's target and namespace come from the Node and the worker's settings.
		APIServerStop: cmp.Or(recorded.APIServerStop, carried.APIServerStop),
		// These two describe the machine, and choose no target.
		Cause: cmp.Or(carried.Cause, recorded.Cause), Addresses: recorded.Addresses,
	}
	if sameStep := func(a, b CustomStep) bool { return a.Name == b.Name && a.When == b.When }; slices.EqualFunc(recorded.CustomSteps, carried.CustomSteps, sameStep) {
		inventory.CustomSteps = recorded.CustomSteps
	}
	if recorded.EtcdCluster == carried.EtcdCluster && recorded.EtcdMember == carried.EtcdMember {
		inventory.EtcdCluster, inventory.EtcdMember = carried.EtcdCluster, carried.EtcdMember
	}
	// Without the InfraMachine's UID only the Machine has named the instance, so it can be located again.
	if recorded.Instance.sameAs(carried.Instance) && recorded.Infra == carried.Infra && carried.Infra.UID != "" {
		inventory.Infra, inventory.Instance = carried.Infra, recorded.Instance
		inventory.Instance.Observed.Witnessed = carried.Instance.Observed.Witnessed
	}
	return inventory
}

// Following returns the inventory with what the Machine's objects show now. It has the InfraMachine's UID only if a run
// has seen that object name the instance.
func (i Inventory) Following(m Machine) Inventory {
	i.ClusterUID, i.ControlPlane, i.NodeName, i.ProviderID = m.Cluster.UID, m.ControlPlane, m.NodeName, m.ProviderID
	if len(i.Addresses) == 0 {
		i.Addresses = m.Addresses
	}
	if !m.Infra.Gone || i.Instance.ID == "" || !i.Infra.SameName(m.Infra.Ref) {
		i.Infra = m.Infra.Ref
	}
	return i
}

// Remembering returns an instance that has just been located, with what the cloud showed of it earlier. One that has
// to be sought keeps the ID that was found then, since the adapter checks whose that VM is before any change.
func (i Instance) Remembering(earlier Instance) Instance {
	if i.ID == "" && i.Scope != (Scope{}) && earlier.ID != "" {
		i.ID, i.NoID = earlier.ID, ""
	}
	if i.ID == earlier.ID {
		i.Observed = earlier.Observed
	}
	return i
}

// sameAs compares all that chooses a target or a credential.
func (i Instance) sameAs(other Instance) bool {
	return i.ID == other.ID && i.Scope == other.Scope && i.OwnDisk == other.OwnDisk &&
		slices.Equal(i.Balancers, other.Balancers) && bytes.Equal(i.Detail, other.Detail)
}

// Witnessing returns the state once the cloud has shown these NICs or disks on the VM.
func (o ObservedState) Witnessing(ids ...string) ObservedState {
	o.Witnessed = union(o.Witnessed, ids)
	return o
}

// WasAttached reports whether a run has seen a recorded NIC or disk on the VM. A cloud forgets that when the VM ends.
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
		fmt.Sprintf("the run of Machine %s has recorded etcd member %s, which is that of Machine %s", m.Target, member.ID, m.Peers[other].Name),
		"correct the Machine's Node reference or addresses, or "+ReleaseHint(m.Target))
}
