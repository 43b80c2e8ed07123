package teardown

import (
	"fmt"
	"slices"
)

// Unserved returns the request in Kubernetes that no run has served yet, if there is one.
func (m Machine) Unserved() (Trigger, bool) {
	infraDeleted := !m.Infra.DeletedAt.IsZero() || m.Infra.Gone && m.Provisioned
	switch {
	case m.Deleting():
		// While a hook of ours remains the deletion is not served, whatever the record says.
		return Deletion, m.Held() || !slices.Contains(m.Record.Served, Deletion)
	case m.Record.Open.Planned():
		// Such a run gives way to any other by itself, once it has undone its marks.
		return m.Record.Open, true
	case infraDeleted && !slices.Contains(m.Record.Served, InfraDeletion):
		return InfraDeletion, true
	case m.Health.Request != "" || m.Record.Open == Remediation:
		// A run stays open for as long as its request stands, and after that until it has undone its marks.
		return Remediation, true
	case m.Assignment.Trigger != "":
		return m.Assignment.Trigger, true
	case infraDeleted:
		return InfraDeletion, false
	}
	return "", false
}

// OptedIn reports whether decom is in charge of the Machine. decom finishes a deletion that it holds, and a run that it
// has begun, even if the label is taken away.
func (m Machine) OptedIn() bool {
	return !m.Pooled && (m.Mode == ModeEnforce || m.Record.Open != "" || m.Deleting() && m.Held())
}

// Authorise decides from a fresh reading whether a run may act. It returns nil, a Stop or a Blocker. In a removal, a
// Machine that is gone passes, because each step decides for itself what it may still do then.
func Authorise(m Machine, trigger Trigger) error {
	if m.Gone && trigger.OfLiveMachine() {
		return &Stop{Why: "the Machine is gone"}
	}
	if m.Gone && m.Record.Open == Deletion && trigger != Deletion {
		// Such a run would lift the pause that protects the deletion's disks, and leave its member and its Node.
		return &Stop{Why: "the Machine is gone, and its deletion has a run of its own"}
	}
	if !m.Gone {
		if why := m.refusal(trigger); why != "" {
			return &Stop{Why: why, Takeover: trigger.OfLiveMachine() && m.refusal(Deletion) == ""}
		}
		if m.BadRecord != nil {
			return m.BadRecord
		}
		if m.Cluster.Gone {
			return Block(ReasonBadInput,
				fmt.Sprintf("Cluster %s/%s of Machine %s does not exist", m.Target.Namespace, m.Target.Cluster, m.Target.Name),
				"restore the Cluster, or "+ReleaseHint(m.Target))
		}
		if m.BorrowsInfra() {
			return Block(ReasonIdentity, fmt.Sprintf("Machine %s refers to %s, which belongs to Machine %s", m.Target, m.Infra.Ref, m.Infra.Owner.Name),
				"correct its spec.infrastructureRef; without decom's hooks Cluster API would delete that object, and with it the other Machine's VM")
		}
	}
	if m.Paused != "" {
		return Block(ReasonPaused, m.Paused+" is paused", m.unpauseHint())
	}
	return nil
}

// BorrowsInfra reports whether the Machine refers to another Machine's InfraMachine. The name decides, since objects
// that were restored keep the owner's old UID for a while.
func (m Machine) BorrowsInfra() bool {
	return m.Infra.Owner.Name != "" && m.Infra.Owner.Name != m.Target.Name
}

func (m Machine) unpauseHint() string {
	const lift = "lift the pause when the removal may go on"
	if !m.Cluster.Paused || !m.Marked {
		return lift
	}
	return fmt.Sprintf("%s. If `clusterctl move` set it, the move waits for this run and then fails: run "+
		"`kubectl patch cluster -n %s %s --type merge -p '{\"spec\":{\"paused\":false}}'`, unpause the other Clusters that it paused, "+
		"let the run end, and move again", lift, m.Target.Namespace, m.Target.Cluster)
}

func (m Machine) refusal(trigger Trigger) string {
	asked, unserved := m.Unserved()
	switch {
	case m.Moving:
		return "the Machine is being moved to another management cluster"
	case !m.Record.Released.IsZero():
		return "an operator released the Machine"
	case !m.OptedIn():
		return "the Machine's Cluster has not opted in"
	case asked == Deletion && trigger != Deletion:
		return "the Machine is deleting now, which gets a run of its own"
	case asked != trigger:
		return fmt.Sprintf("nothing in Kubernetes asks for this %s", trigger)
	case !unserved:
		return fmt.Sprintf("an earlier run has served this %s", trigger)
	}
	return ""
}

// Overtaken reports whether a change that was decided on one reading must be decided again on a later one.
func Overtaken(was, now Machine, trigger Trigger) bool {
	return now.Gone != was.Gone || now.Revision != was.Revision || now.ProviderID != was.ProviderID ||
		trigger.OfLiveMachine() && now.Health.Request != was.Health.Request || now.Assignment != was.Assignment ||
		now.Holds.Drain != was.Holds.Drain || now.Holds.Terminate != was.Holds.Terminate || now.HasOwnersHook() != was.HasOwnersHook() ||
		now.Infra.Ref != was.Infra.Ref || now.Infra.PausedByDecom != was.Infra.PausedByDecom ||
		len(now.Holds.OthersTerminate) > len(was.Holds.OthersTerminate) || now.deletingPeers() > was.deletingPeers()
}

func (m Machine) deletingPeers() (n int) {
	for _, peer := range m.Peers {
		if peer.Deleting() {
			n++
		}
	}
	return n
}

// ReleaseHint returns the advice to release the Machine, which is the way out of any blocker.
func ReleaseHint(t Target) string {
	return fmt.Sprintf("hand the Machine back with `decom release -n %s %s`, after which no guard of decom's protects etcd's quorum or attached disks",
		t.Namespace, t.Name)
}
