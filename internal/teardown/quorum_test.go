package teardown

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// node is the truth about one machine, of which decom sees only a part.
type node struct {
	id                 string
	learner, unstarted bool
	// running is etcd's process, and cutOff decom's path to it. A node that is cut off still votes.
	running, cutOff bool
	vm              Power
	removed         bool
	deletedAt       time.Time
}

func (n *node) member() Member {
	member := Member{ID: n.id, Name: n.id, PeerHosts: []string{n.id}, Learner: n.learner, Health: Healthy}
	if n.unstarted {
		member.Name = ""
	}
	if !n.running || n.cutOff {
		member.Health = Unreachable
	}
	return member
}

func (n *node) peer() Peer {
	return Peer{Name: n.id, NodeName: n.id, Addresses: []string{n.id}, DeletedAt: n.deletedAt}
}

// world is a cluster that holds elections. Unlike etcd it refuses no removal, so only decom protects it.
type world []*node

// elects reports whether the voters that run outnumber those that do not.
func (w world) elects() bool {
	lead := 0
	for _, n := range w {
		switch {
		case n.removed || n.learner:
		case n.running:
			lead++
		default:
			lead--
		}
	}
	return lead > 0
}

func (w world) membership() (ms Membership) {
	for _, n := range w {
		if !n.removed {
			ms.Members = append(ms.Members, n.member())
		}
	}
	return ms
}

func drawWorld(t *rapid.T) world {
	w := make(world, rapid.IntRange(1, 7).Draw(t, "size"))
	for i := range w {
		n := &node{id: fmt.Sprint("m", i), running: true, vm: PowerOn}
		switch rapid.SampledFrom([]string{"", "", "", "", "", "", "crashed", "off", "cut off", "learner", "unstarted"}).Draw(t, n.id) {
		case "crashed":
			n.running = false
		case "off":
			n.running, n.vm = false, PowerOff
		case "cut off":
			n.cutOff, n.vm = true, rapid.SampledFrom([]Power{PowerOn, PowerUnknown, PowerUnlisted, ""}).Draw(t, "power")
		case "learner":
			n.learner = true
		case "unstarted":
			n.unstarted, n.running = true, false
		}
		w[i] = n
	}
	return w
}

// forAll tries ten times rapid's usual number of cases, since the clusters on the brink are few.
// A failure prints its seed.
func forAll(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	for range 10 {
		rapid.Check(t, property)
	}
}

func TestAnAllowedRemovalLeavesAClusterThatElects(t *testing.T) {
	forAll(t, func(t *rapid.T) {
		w := drawWorld(t)
		had, ms := w.elects(), w.membership()
		for _, target := range w {
			// An expendable member needs only the member list, which only a cluster with quorum gives.
			allowed := had
			if !Expendable(target.member(), target.vm) {
				allowed = GuardRemoval(ms, target.member(), nil) == nil
			}
			target.removed = true
			require.True(t, !allowed || w.elects(), "removing %s from %+v", target.id, ms.Members)
			target.removed = false
		}
	})
}

func TestTheGuardDoesNotCountOnMembersThatAreLeaving(t *testing.T) {
	forAll(t, func(t *rapid.T) {
		w := drawWorld(t)
		w[0].learner = false
		ms := w.membership()
		var leaving []string
		for _, n := range w[1:] {
			if rapid.Bool().Draw(t, n.id+" leaves") {
				leaving, n.running = append(leaving, n.id), false
			}
		}
		w[0].removed = true
		require.True(t, GuardRemoval(ms, w[0].member(), leaving) != nil || w.elects())
	})
}

func TestTheGuardAllowsEveryRemovalThatIsKnownToBeSafe(t *testing.T) {
	forAll(t, func(t *rapid.T) {
		w := drawWorld(t)
		for _, n := range w {
			n.learner, n.unstarted, n.cutOff = false, false, false
		}
		refusal := GuardRemoval(w.membership(), w[0].member(), nil)
		w[0].removed = true
		require.Equal(t, w.elects(), refusal == nil, "%v", refusal)
	})
}

func TestARefusalGivesTheNumbers(t *testing.T) {
	w := world{{id: "a", running: true}, {id: "b", running: true}, {id: "c"}}
	assert.ErrorContains(t, GuardRemoval(w.membership(), w[0].member(), nil),
		"etcd has 3 voters; removing this one needs 2 of the others healthy, and has 1; not healthy: c")
	assert.ErrorContains(t, GuardRemoval(w[:1].membership(), w[0].member(), nil), "last voter")
	w[2].learner = true
	assert.ErrorContains(t, GuardRemoval(w.membership(), w[0].member(), nil), "member c is still joining")
}

func TestLeadershipGoesToAHealthyVoterThatStays(t *testing.T) {
	w := world{{id: "leader", running: true}, {id: "down"}, {id: "learner", running: true, learner: true},
		{id: "leaving", running: true, deletedAt: noon}, {id: "stays", running: true}}
	for size, want := range map[int]string{5: "stays", 4: "leaving", 3: ""} {
		ms := w[:size].membership()
		successor, found := Successor(ms, w[0].member(), Leaving(ms, []Peer{w[3].peer(), w[4].peer()}))
		assert.Equal(t, want, successor.ID)
		assert.Equal(t, want != "", found)
	}
}

// deletions are concurrent runs. Each checks in one step and acts in a later one, on what it saw then.
type deletions struct {
	world
	now     time.Time
	slot    *node
	cleared map[*node]bool
}

func (d *deletions) machine(n *node) Machine {
	m := Machine{Target: Target{Name: n.id}, DeletedAt: n.deletedAt}
	for _, other := range d.world {
		if other != n && !other.removed {
			m.Peers = append(m.Peers, other.peer())
		}
	}
	return m
}

func (d *deletions) step(t *rapid.T, n *node) {
	switch {
	case n.removed || n.deletedAt.IsZero() || !d.elects():
	case d.cleared[n]:
		n.removed = true
		require.True(t, d.elects(), "removing %s left %+v", n.id, d.membership().Members)
		d.giveUp(n)
	case Expendable(n.member(), n.vm):
		d.cleared[n] = true
	// A silent voter waits for no turn, since an earlier deletion may be waiting for it.
	case n.member().Health != Unreachable && Turn(d.machine(n), d.now) != nil, GuardRemoval(d.membership(), n.member(), nil) != nil:
		d.giveUp(n)
	case d.slot == nil || d.slot == n:
		d.slot, d.cleared[n] = n, true
	}
}

func (d *deletions) giveUp(n *node) {
	if delete(d.cleared, n); d.slot == n {
		d.slot = nil
	}
}

func TestConcurrentDeletionsNeverCostQuorumAndFinishWhenTheyCan(t *testing.T) {
	forAll(t, func(t *rapid.T) {
		d := &deletions{world: drawWorld(t), now: noon, cleared: map[*node]bool{}}
		d.world[0].learner = false
		pick := func(t *rapid.T) *node { return d.world[rapid.IntRange(0, len(d.world)-1).Draw(t, "node")] }
		step := func(t *rapid.T) { d.step(t, pick(t)) }
		heal := func(n *node) {
			// A voter cleared as dead that comes back is checked again: only etcd's own refusal covers that moment.
			if n.vm.Down() {
				delete(d.cleared, n)
			}
			n.running, n.cutOff, n.unstarted, n.vm = true, false, false, PowerOn
		}
		t.Repeat(map[string]func(*rapid.T){
			"step": step, "step again": step, "step once more": step,
			"tick":    func(*rapid.T) { d.now = d.now.Add(time.Second) },
			"recover": func(t *rapid.T) { heal(pick(t)) },
			"delete": func(t *rapid.T) {
				if n := pick(t); n.deletedAt.IsZero() {
					n.deletedAt = d.now
				}
			},
			"fail": func(t *rapid.T) {
				n := pick(t)
				n.running, n.vm = false, rapid.SampledFrom([]Power{PowerOn, PowerOff}).Draw(t, "power")
				// Likewise a failure between a check and its removal: no check can foresee it.
				clear(d.cleared)
			},
		})

		// Everything recovers and every learner is promoted, after which each run looks afresh.
		clear(d.cleared)
		for _, n := range d.world {
			heal(n)
			n.learner = false
		}
		d.now = d.now.Add(time.Second)
		for range 3 * len(d.world) {
			for _, n := range d.world {
				d.step(t, n)
			}
		}
		left := slices.DeleteFunc(slices.Clone(d.world), func(n *node) bool { return n.removed })
		require.NotEmpty(t, left)
		for _, n := range left {
			require.True(t, n.deletedAt.IsZero() || len(left) == 1, "%s is stuck in a healthy cluster", n.id)
		}
	})
}
