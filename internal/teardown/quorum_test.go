package teardown

import (
	"fmt"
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
	// An orphan has lost its Machine.
	noNode, orphan bool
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
