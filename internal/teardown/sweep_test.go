package teardown_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/decom/decom/internal/teardown"
)

func TestSweepRemovesOnlyWhatIsProvenDead(t *testing.T) {
	deleting := time.Unix(1, 0)
	type scene struct {
		suspect *teardown.Member
		*teardown.Evidence
	}
	for name, c := range map[string]struct {
		arrange func(scene)
		want    teardown.Verdict
	}{
		"a full orphan": {func(scene) {}, teardown.Dead},
		"a half-orphan": {func(s scene) {
			s.Machines = []teardown.Peer{{Name: "m", NodeName: "c", DeletedAt: deleting}}
		}, teardown.Dead},
		"an orphan beside a provisioning Machine": {func(s scene) { s.Machines = []teardown.Peer{{Name: "new"}} }, teardown.Dead},
		"a restarting member":                     {func(s scene) { s.Nodes = []teardown.Peer{{NodeName: "c"}} }, teardown.HasNode},
		"a Node with its address but not its name": {func(s scene) {
			s.Nodes = []teardown.Peer{{NodeName: "other", Addresses: []string{"10.0.0.3"}}}
		}, teardown.Misnamed},
		"a live Machine by Node name": {func(s scene) { s.Machines = []teardown.Peer{{Name: "m", NodeName: "c"}} }, teardown.HasMachine},
		"a live Machine by own name":  {func(s scene) { s.Machines = []teardown.Peer{{Name: "c"}} }, teardown.HasMachine},
		"a nameless learner at a provisioning Machine's address": {func(s scene) {
			s.suspect.Name, s.suspect.Learner = "", true
			s.Machines = []teardown.Peer{{Name: "new", Addresses: []string{"10.0.0.3"}}}
		}, teardown.HasMachine},
		"a nameless learner beside a Machine with no address yet": {func(s scene) {
			s.suspect.Name, s.suspect.Learner = "", true
			s.Machines = []teardown.Peer{{Name: "new"}}
		}, teardown.MayBeJoining},
		"a stale learner that blocks a Machine at another address": {func(s scene) {
			s.suspect.Name, s.suspect.Learner = "", true
			s.Machines = []teardown.Peer{{Name: "new", Addresses: []string{"10.0.0.9"}}}
		}, teardown.Dead},
		"a member that only its peers can reach": {func(s scene) { s.Connected = []string{"3"} }, teardown.Unbacked},
		"a member that answers unwell":           {func(s scene) { s.suspect.Health = teardown.Unhealthy }, teardown.Unbacked},
		"a live member of a deleting Machine": {func(s scene) {
			s.Connected, s.Machines = []string{"3"}, []teardown.Peer{{Name: "m", NodeName: "c", DeletedAt: deleting}}
		}, teardown.StillLeaving},
		"metrics that cannot be read": {func(s scene) { s.ConnectionsKnown = false }, teardown.Unproven},
		"another voter down":          {func(s scene) { s.Membership.Members[1].Health = teardown.Unreachable }, teardown.NoQuorum},
	} {
		t.Run(name, func(t *testing.T) {
			evidence := teardown.Evidence{ConnectionsKnown: true, Membership: teardown.Membership{Members: []teardown.Member{
				{ID: "1", Name: "a", Health: teardown.Healthy},
				{ID: "2", Name: "b", Health: teardown.Healthy},
				{ID: "3", Name: "c", PeerHosts: []string{"10.0.0.3"}, Health: teardown.Unreachable},
			}}}
			suspect := &evidence.Membership.Members[2]
			c.arrange(scene{suspect, &evidence})
			finding := teardown.Judge(*suspect, evidence)
			assert.Equal(t, c.want, finding.Verdict, finding.Why)
			assert.NotContains(t, finding.Why, "10.0.0.3")
		})
	}
}

func TestSweepLeavesClustersAloneThatAreNotItsToTouch(t *testing.T) {
	for want, change := range map[string]func(*teardown.ControlPlane){
		"not opted in":  func(c *teardown.ControlPlane) { c.Mode = teardown.ModeOff },
		"is paused":     func(c *teardown.ControlPlane) { c.Paused = "Cluster a/b" },
		"being moved":   func(c *teardown.ControlPlane) { c.Moving = true },
		"is gone":       func(c *teardown.ControlPlane) { c.Cluster.Gone = true },
		"being deleted": func(c *teardown.ControlPlane) { c.Cluster.Deleting = true },
		"external":      func(c *teardown.ControlPlane) { c.Cluster.ExternalEtcd = true },
		"hosted":        func(c *teardown.ControlPlane) { c.Cluster.Hosted = true },
	} {
		controlPlane := teardown.ControlPlane{Mode: teardown.ModeEnforce}
		assert.Empty(t, controlPlane.NoSweep())
		change(&controlPlane)
		assert.Contains(t, controlPlane.NoSweep(), want)
	}
}
