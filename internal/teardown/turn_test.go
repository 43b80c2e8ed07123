package teardown

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// plan is what a run has decided from its last look, and has yet to do.
type plan int

const (
	look plan = iota
	takeSlot
	remove
	reboot
	awaitBoot
)

// disruptions are concurrent deletions, reboots and a sweep. Each looks in one step and acts in a later one,
// on what it saw then.
type disruptions struct {
	world
	now time.Time
	// owned Machines carry the hook of a controller that removes members.
	owned bool
	slot  *node
	plans map[*node]plan
	sick  map[*node]bool
	// condemned is the member that the sweep is about to remove.
	condemned *node
}

func (d *disruptions) peers(except *node) (peers []Peer) {
	for _, n := range d.world {
		if n != except && !n.removed && !n.orphan {
			peers = append(peers, n.peer())
		}
	}
	return peers
}

func (d *disruptions) memberRemoval(n *node) MemberRemoval {
	m := Machine{Target: Target{Name: n.id}, NodeName: n.id, DeletedAt: n.deletedAt, Peers: d.peers(n)}
	if d.owned {
		m.Holds.OthersTerminate = []string{KubeadmCleanupHook}
	}
	return MemberRemoval{Machine: m, Membership: d.membership(), Member: n.member(), Silent: !n.running}
}

// step moves the run of one machine on. Without quorum it can neither list nor remove members.
func (d *disruptions) step(t *rapid.T, n *node) {
	deleting := !n.deletedAt.IsZero()
	switch {
	case n.removed || n.orphan || !deleting && !d.sick[n]:
	case d.plans[n] == awaitBoot:
		delete(d.sick, n)
		d.giveUp(n)
	case !d.elects():
		d.giveUp(n)
	case d.plans[n] == remove:
		n.removed = true
		require.True(t, d.elects(), "removing %s left %+v", n.id, d.membership().Members)
		d.giveUp(n)
	case d.plans[n] == reboot:
		n.running, d.plans[n] = false, awaitBoot
		require.True(t, d.elects(), "rebooting %s left %+v", n.id, d.membership().Members)
	case d.plans[n] == takeSlot:
		d.slot, d.plans[n] = cmp.Or(d.slot, n), look
	case !deleting:
		d.admit(n, GuardReboot(d.membership(), n.member()), reboot)
	case Expendable(n.member(), n.vm):
		d.plans[n] = remove
	default:
		memberRemoval := d.memberRemoval(n)
		d.admit(n, cmp.Or(memberRemoval.Guard(), memberRemoval.Turn(d.now)), remove)
	}
}

func (d *disruptions) admit(n *node, refusal error, act plan) {
	switch {
	case refusal != nil:
		d.giveUp(n)
	case d.slot == n:
		d.plans[n] = act
	default:
		d.plans[n] = takeSlot
	}
}

func (d *disruptions) giveUp(n *node) {
	if delete(d.plans, n); d.slot == n {
		d.slot = nil
	}
}

func (d *disruptions) sweep(t *rapid.T) {
	if !d.elects() {
		return
	}
	if n := d.condemned; n != nil {
		n.removed, d.condemned = true, nil
		require.True(t, d.elects(), "sweeping %s left %+v", n.id, d.membership().Members)
		d.giveUp(n)
		return
	}
	evidence := Evidence{Membership: d.membership(), Machines: d.peers(nil), ConnectionsKnown: true}
	for _, n := range d.world {
		if !n.removed && !n.noNode {
			evidence.Nodes = append(evidence.Nodes, Peer{NodeName: n.id, Addresses: []string{n.id}})
		}
		if !n.removed && n.running {
			evidence.Connected = append(evidence.Connected, n.id)
		}
	}
	for _, n := range d.world {
		if !n.removed && Judge(n.member(), evidence).Verdict == Dead {
			require.True(t, !n.running && n.noNode && (n.orphan || !n.deletedAt.IsZero()), "%+v is taken for dead", *n)
			d.condemned = n
		}
	}
}

// surprise voids the plans that the world has overtaken between a look and its act. No look can foresee that.
func (d *disruptions) surprise(nodes ...*node) {
	for _, n := range nodes {
		if d.plans[n] != awaitBoot {
			delete(d.plans, n)
		}
		if d.condemned == n {
			d.condemned = nil
		}
	}
}

func (d *disruptions) heal(n *node) {
	if !n.running {
		d.surprise(n)
	}
	n.running, n.cutOff, n.noNode, n.unstarted, n.vm = true, false, false, false, PowerOn
}

func (d *disruptions) events() map[string]func(*rapid.T) {
	on := func(change func(*rapid.T, *node)) func(*rapid.T) {
		return func(t *rapid.T) { change(t, d.world[rapid.IntRange(0, len(d.world)-1).Draw(t, "node")]) }
	}
	steps := on(func(t *rapid.T, n *node) {
		for range rapid.IntRange(1, 4).Draw(t, "steps") {
			d.step(t, n)
		}
	})
	return map[string]func(*rapid.T){
		"run": steps, "run again": steps, "run once more": steps, "run on": steps, "sweep": d.sweep,
		"tick":      func(*rapid.T) { d.now = d.now.Add(time.Second) },
		"recover":   on(func(_ *rapid.T, n *node) { d.heal(n) }),
		"remediate": on(func(_ *rapid.T, n *node) { d.sick[n] = true }),
		"delete": on(func(_ *rapid.T, n *node) {
			if n.deletedAt.IsZero() {
				n.deletedAt = d.now
				d.giveUp(n)
			}
		}),
		"fail": on(func(t *rapid.T, n *node) {
			switch fault := rapid.SampledFrom([]string{"crash", "power", "Node", "Node and Machine"}).Draw(t, "fault"); fault {
			case "crash":
				n.running = false
			case "power":
				n.running, n.vm = false, PowerOff
			default:
				n.noNode, n.cutOff, n.running = true, true, n.running && rapid.Bool().Draw(t, "lives on")
				if n.orphan = n.orphan || fault != "Node"; n.orphan {
					d.giveUp(n)
				}
			}
			d.surprise(d.world...)
		}),
	}
}

func TestConcurrentDisruptionsNeverCostQuorumAndFinishWhenTheyCan(t *testing.T) {
	forAll(t, func(t *rapid.T) {
		d := &disruptions{world: drawWorld(t), now: noon, owned: rapid.Bool().Draw(t, "owned"), plans: map[*node]plan{}, sick: map[*node]bool{}}
		d.world[0].learner = false
		for _, n := range d.world {
			d.sick[n] = rapid.Bool().Draw(t, n.id+" is sick")
		}
		t.Repeat(d.events())

		// Everything recovers, every learner is promoted, and an operator lifts the owner's hooks.
		d.surprise(d.world...)
		d.now, d.owned = d.now.Add(time.Second), false
		for range 8 * len(d.world) {
			for _, n := range d.world {
				d.heal(n)
				n.learner = false
			}
			for _, n := range d.world {
				d.step(t, n)
			}
		}
		left := slices.DeleteFunc(slices.Clone(d.world), func(n *node) bool { return n.removed })
		require.NotEmpty(t, left)
		for _, n := range left {
			require.True(t, n.deletedAt.IsZero() || n.orphan || len(left) == 1, "%s is stuck in a healthy cluster", n.id)
		}
	})
}

func TestTheSweepRemovesEveryOrphanWhileAQuorumIsHealthy(t *testing.T) {
	forAll(t, func(t *rapid.T) {
		d := &disruptions{world: drawWorld(t)}
		for _, n := range d.world {
			n.cutOff = false
			n.orphan, n.noNode = !n.running, !n.running
		}
		had := d.elects()
		for range 2 * len(d.world) {
			d.sweep(t)
		}
		for _, n := range d.world {
			require.Equal(t, had && n.orphan, n.removed, n.id)
		}
	})
}

func TestAServedDeletionThatLingersDelaysOnlyAMachineWhoseOwnerWaitsForIt(t *testing.T) {
	m := Machine{Target: Target{Name: "b"}, DeletedAt: noon, Peers: []Peer{{Name: "a", DeletedAt: noon, Served: true}}}
	assert.NoError(t, Turn(m, noon))
	m.Holds.OthersTerminate = []string{KubeadmCleanupHook}
	assert.ErrorContains(t, Turn(m, noon), "Machine a is being deleted first")
}

func TestAChangeIsDecidedAgainOnceTheOwnerHasRemovedTheMember(t *testing.T) {
	var was Machine
	was.Cluster.ControlPlaneKind, was.Holds.OthersTerminate = "KubeadmControlPlane", []string{KubeadmCleanupHook}
	now := was
	assert.False(t, Overtaken(was, now, Deletion))
	now.Holds.OthersTerminate = nil
	assert.True(t, Overtaken(was, now, Deletion))
}

func TestTheOwnerIsLeftOnlyTheMembersThatItCanRemove(t *testing.T) {
	for name, change := range map[string]func(*MemberRemoval){
		"no hook":                   func(d *MemberRemoval) { d.Machine.Holds.OthersTerminate = nil },
		"no Node":                   func(d *MemberRemoval) { d.Machine.NodeName = "" },
		"another name":              func(d *MemberRemoval) { d.Member.Name = "other" },
		"silent":                    func(d *MemberRemoval) { d.Silent = true },
		"a leader nobody can reach": func(d *MemberRemoval) { d.Member.Leader, d.Member.Health = true, Unreachable },
	} {
		w := world{{id: "a", running: true, deletedAt: noon}, {id: "b", running: true, deletedAt: noon}, {id: "c", running: true}}
		memberRemoval := (&disruptions{world: w, owned: true}).memberRemoval(w[0])
		assert.True(t, memberRemoval.OwnerRemoves())
		assert.ErrorContains(t, memberRemoval.Guard(), "also being deleted: b. Fix: the control plane's controller adds no machine")
		change(&memberRemoval)
		assert.False(t, memberRemoval.OwnerRemoves(), name)
		assert.NoError(t, memberRemoval.Guard(), name)
	}
}
