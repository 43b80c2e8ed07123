package teardown_test

import (
	"cmp"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/decom/decom/internal/teardown"
)

// operatedScene is three members under an etcd operator. The suspect is unreachable, and has no Node or Machine.
type operatedScene struct {
	teardown.Evidence
	operator teardown.EtcdOperator
	suspect  *teardown.Member
	// address is the suspect's, as Kubernetes spells it.
	address string
}

func operatedMember(id, address string) teardown.Member {
	return teardown.Member{ID: id, Name: "node-" + id, PeerHosts: []string{address}, Health: teardown.Healthy, Operated: true}
}

func newOperatedScene(inEtcd, inKubernetes string) *operatedScene {
	s := &operatedScene{address: inKubernetes, operator: teardown.EtcdOperator{Present: true, Size: 3}}
	s.Membership.Members = []teardown.Member{operatedMember("a", "192.0.2.1"), operatedMember("b", "192.0.2.2"), operatedMember("c", inEtcd)}
	for _, member := range s.Membership.Members {
		s.operator.Endpoints = append(s.operator.Endpoints, netip.MustParseAddr(member.PeerHosts[0]))
	}
	s.suspect = &s.Membership.Members[2]
	s.suspect.Health = teardown.Unreachable
	return s
}

// Neither object has the member's name, so that only the address can match.
func (s *operatedScene) addNode() {
	s.Nodes = append(s.Nodes, teardown.Peer{NodeName: "renamed", Addresses: []string{"198.51.100.7", s.address}})
}

func (s *operatedScene) addMachine() {
	s.Machines = append(s.Machines, teardown.Peer{Name: "master", Addresses: []string{s.address}})
}

func (s *operatedScene) addTombstone() {
	s.addMachine()
	s.Machines[len(s.Machines)-1].DeletedAt = time.Unix(1, 0)
}

func (s *operatedScene) heal()    { s.suspect.Health = teardown.Healthy }
func (s *operatedScene) demote()  { s.suspect.Learner = true }
func (s *operatedScene) rollOut() { s.operator.RollingOut = true }

func (s *operatedScene) sweep() string {
	controlPlane := teardown.ControlPlane{Mode: teardown.ModeEnforce, Machines: s.Machines, Operator: s.operator}
	if cmp.Or(controlPlane.NoSweep(), s.operator.Idle(s.Membership)) != "" {
		return "nothing"
	}
	switch finding := teardown.Judge(*s.suspect, s.Evidence); {
	case finding.Verdict == teardown.Dead:
		return "remove"
	case finding.NeedsPerson():
		return "report"
	}
	return "keep"
}

func TestSweepUnderAnOperatorRemovesOnlyOrphansAndHalfOrphans(t *testing.T) {
	type changes = []func(*operatedScene)
	node, machine, tombstone := (*operatedScene).addNode, (*operatedScene).addMachine, (*operatedScene).addTombstone
	healthy, learner, rollout := (*operatedScene).heal, (*operatedScene).demote, (*operatedScene).rollOut
	rows := []struct {
		name    string
		arrange changes
		want    string
	}{
		{"bootstrap incomplete", changes{func(s *operatedScene) { s.operator.Bootstrapping = true }}, "nothing"},
		{"the bootstrap member is listed", changes{func(s *operatedScene) { s.Membership.Members[0].Name = "etcd-bootstrap" }}, "nothing"},
		{"Pacemaker in charge", changes{func(s *operatedScene) { s.operator.HandedOver = true }}, "nothing"},
		{"Machine API not functional", changes{func(s *operatedScene) { s.operator.NoRunningMachine = true }}, "nothing"},
		{"orphan, gates open", nil, "remove"},
		{"orphan, revision rolling", changes{rollout}, "remove"},
		{"orphan, endpoints lag", changes{func(s *operatedScene) { s.operator.Endpoints = s.operator.Endpoints[:1] }}, "remove"},
		{"orphan that answers without a leader", changes{func(s *operatedScene) { s.suspect.Health = teardown.Unhealthy }}, "remove"},
		{"half-orphan", changes{tombstone}, "remove"},
		{"half-orphan, revision rolling", changes{tombstone, rollout}, "remove"},
		{"healthy but unbacked", changes{healthy}, "report"},
		{"healthy but unbacked, revision rolling", changes{healthy, rollout}, "report"},
		{"healthy half-orphan", changes{healthy, tombstone}, "report"},
		{"Node gone, Machine alive, unhealthy", changes{machine}, "keep"},
		{"Node gone, Machine alive, healthy", changes{machine, healthy}, "keep"},
		{"Node remains, Machine gone, unhealthy", changes{node}, "keep"},
		{"Node remains, Machine gone, healthy", changes{node, healthy}, "keep"},
		{"Node remains, Machine alive, restarting in a rollout", changes{node, machine, rollout}, "keep"},
		{"Node remains, Machine alive, healthy", changes{node, machine, healthy}, "keep"},
		{"unhealthy voter", changes{node, tombstone}, "keep"},
		{"healthy voter", changes{node, tombstone, healthy}, "keep"},
		{"learner with a Node", changes{learner, node, tombstone, healthy}, "keep"},
		{"learner without a Node, unhealthy", changes{learner, tombstone}, "keep"},
		{"orphan learner, unhealthy", changes{learner}, "report"},
		{"orphan learner, healthy", changes{learner, healthy}, "report"},

		{"an orphan that only its peers reach", changes{func(s *operatedScene) { s.Connected = []string{"c"} }}, "report"},
		{"an orphan without a healthy quorum of others", changes{func(s *operatedScene) { s.Membership.Members[0].Health = teardown.Unhealthy }}, "report"},
		{"an orphan that never started", changes{func(s *operatedScene) { s.suspect.Name = "" }}, "report"},
		{"a tombstone whose address a live Machine has too", changes{tombstone, machine}, "keep"},
		{"an orphan whose name a Node at another address has", changes{func(s *operatedScene) {
			s.Nodes = []teardown.Peer{{NodeName: "node-c", Addresses: []string{"192.0.2.9"}}}
		}}, "remove"},
		{"a Node of its name whose addresses are unknown", changes{func(s *operatedScene) { s.Nodes = []teardown.Peer{{NodeName: "node-c"}} }}, "keep"},
	}
	for inEtcd, inKubernetes := range map[string]string{
		"192.0.2.3":        "192.0.2.3",
		"::ffff:192.0.2.3": "192.0.2.3",
		"2001:db8::c":      "2001:0DB8:0000:0000:0000:0000:0000:000C",
		"fe80::c%eth0":     "fe80:0::c",
	} {
		for _, row := range rows {
			t.Run(inEtcd+"/"+row.name, func(t *testing.T) {
				s := newOperatedScene(inEtcd, inKubernetes)
				for _, change := range row.arrange {
					change(s)
				}
				assert.Equal(t, row.want, s.sweep())
			})
		}
	}
}
