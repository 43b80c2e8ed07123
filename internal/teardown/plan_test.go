package teardown

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestAPlanTakesTheMachineAsEnforceWouldFindIt(t *testing.T) {
	for name, c := range map[string]struct {
		machine Machine
		want    string
		escaped bool
	}{
		"held":                       {machine(), goes, false},
		"not opted in":               {machine(optedOut, unheld), goes, false},
		"observed and deleting":      {machine(observed, unheld, deleting), goes, false},
		"past the holds in earnest":  {machine(unheld, deleting), goes, true},
		"paused":                     {machine(optedOut, unheld, paused), "Paused", false},
		"released":                   {machine(released, unheld), stops, true},
		"served, and then opted out": {machine(optedOut, unheld, deleting, served(Deletion)), stops, true},
	} {
		t.Run(name, func(t *testing.T) {
			m := c.machine.AsEnforced(Deletion, noon)
			assert.Equal(t, c.want, verdict(Authorise(m, Deletion)))
			assert.Equal(t, c.escaped, m.Escaped())
		})
	}
	for _, part := range []MachineAPI{ClusterAPI, OpenShift, Gardener} {
		m := machine(optedOut, unheld, func(m *Machine) { m.Target.API = part }).AsEnforced(Remediation, noon)
		assert.True(t, m.FullyHeld())
		assert.False(t, m.Deleting())
	}
}

func TestEachTriggerOfAnObservedMachineHasOneWorkflowID(t *testing.T) {
	asked := func(uid string) change { return func(m *Machine) { m.Health.Request = uid } }
	for name, c := range map[string]struct {
		machine Machine
		suffix  string
	}{
		"live":                  {machine(observed, unheld), ""},
		"deleting":              {machine(observed, unheld, deleting), ":observed-deletion"},
		"asked to be healed":    {machine(observed, unheld, asked("r1")), ":observed-remediation-r1"},
		"asked again":           {machine(observed, unheld, asked("r2")), ":observed-remediation-r2"},
		"asked, then deleted":   {machine(observed, unheld, asked("r1"), deleting), ":observed-deletion"},
		"enforced":              {machine(deleting), ""},
		"not opted in":          {machine(optedOut, unheld, deleting), ""},
		"still held":            {machine(observed, deleting), ""},
		"in a real run":         {machine(observed, unheld, deleting, open(Deletion)), ""},
		"served by a real run":  {machine(observed, unheld, deleting, served(Deletion)), ""},
		"moved, and not ending": {machine(observed, unheld, deleting, moving), ""},
		"released":              {machine(observed, unheld, deleting, released), ""},
		"a pool's machine":      {machine(observed, unheld, deleting, pooled), ""},
	} {
		t.Run(name, func(t *testing.T) {
			observation, id, due := Observe(c.machine)
			require.Equal(t, c.suffix != "", due)
			if due {
				assert.Equal(t, c.machine.Target.WorkflowID()+c.suffix, id)
				assert.Contains(t, id, string(observation.Trigger))
				assert.Empty(t, Triage(c.machine), "the starter would write")
			}
		})
	}
}

func TestAPlansNumbersAreTheGuards(t *testing.T) {
	forAll(t, func(t *rapid.T) {
		ms := drawWorld(t).membership()
		for _, member := range ms.Members {
			d := MemberRemoval{Machine: machine(), Membership: ms, Member: member}
			for trigger, refusal := range map[Trigger]error{Deletion: d.Guard(), Remediation: GuardReboot(ms, member)} {
				facts := d.Facts(trigger)
				switch {
				case member.Learner:
					require.Zero(t, facts.Needed)
				case refusal == nil:
					require.GreaterOrEqual(t, facts.HealthyOthers, facts.Needed)
				case strings.Contains(refusal.Error(), "of the others healthy"):
					require.ErrorContains(t, refusal, fmt.Sprintf("needs %d of the others healthy, and has %d", facts.Needed, facts.HealthyOthers))
				}
			}
		}
	})
}
