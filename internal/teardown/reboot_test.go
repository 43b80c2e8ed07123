package teardown_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/decom/decom/internal/teardown"
)

func curableCase() teardown.RebootCase {
	return teardown.RebootCase{
		Machine: teardown.Machine{
			NodeName: "node",
			Health:   teardown.MachineHealth{Request: "r", Policy: teardown.Policy{MaxReboots: 2, Cooldown: 30 * time.Minute}},
		},
		Instance: teardown.Instance{ID: "vm"},
		VM:       teardown.PowerOn,
		Restarts: teardown.Restarts{Ways: []teardown.Restart{teardown.Soft, teardown.Hard}},
		Now:      time.Unix(100000, 0),
	}
}

func TestRebootIsSkippedWithAReason(t *testing.T) {
	noQuorum := teardown.Block(teardown.ReasonQuorum, "too few voters", "add one")
	for want, change := range map[string]func(*teardown.RebootCase){
		"the Machine is already deleting":                   func(c *teardown.RebootCase) { c.Machine.DeletedAt = c.Now },
		"annotation x asks for a replacement":               func(c *teardown.RebootCase) { c.Machine.Health.ReplacementAsked = "annotation x" },
		"annotation y forbids a reboot":                     func(c *teardown.RebootCase) { c.Machine.Health.RebootForbidden = "annotation y" },
		"the policy allows no reboot":                       func(c *teardown.RebootCase) { c.Machine.Health.Policy.MaxReboots = 0 },
		"the 2 reboots that the policy allows did not help": func(c *teardown.RebootCase) { c.Machine.Record.Remediation.Tries = 2 },
		"it failed again 29m0s after a reboot, within the cool-down of 30m0s": func(c *teardown.RebootCase) {
			c.Machine.Record.LastReboot = c.Now.Add(-29 * time.Minute)
		},
		"there is no VM: Kind name is deleted": func(c *teardown.RebootCase) {
			c.Machine.Infra = teardown.Infra{Ref: teardown.ObjectRef{Kind: "Kind", Name: "name"}, Gone: true}
		},
		"decom cannot reboot it: no adapter":                   func(c *teardown.RebootCase) { c.Instance = teardown.Instance{NoID: "no adapter"} },
		"it never got a Node, so nothing could prove a reboot": func(c *teardown.RebootCase) { c.Machine.NodeName = "" },
		"there is no VM: the cloud does not list vm":           func(c *teardown.RebootCase) { c.VM = teardown.PowerGone },
		"the host has a permanent error":                       func(c *teardown.RebootCase) { c.Restarts.Obstacle = "the host has a permanent error" },
		"the host is in maintenance mode": func(c *teardown.RebootCase) {
			c.VM, c.Restarts.Obstacle = teardown.PowerOff, "the host is in maintenance mode"
		},
		"a reboot could cost quorum: too few voters": func(c *teardown.RebootCase) { c.Quorum = noQuorum },
	} {
		c := curableCase()
		change(&c)
		assert.Equal(t, want, teardown.NoReboot(c))
	}
}

func TestRebootGoesAheadWhenItCanHelp(t *testing.T) {
	for name, change := range map[string]func(*teardown.RebootCase){
		"a first failure":     func(*teardown.RebootCase) {},
		"after the cool-down": func(c *teardown.RebootCase) { c.Machine.Record.LastReboot = c.Now.Add(-30 * time.Minute) },
		"a second try is no relapse": func(c *teardown.RebootCase) {
			c.Machine.Record.Remediation.Tries, c.Machine.Record.LastReboot = 1, c.Now.Add(-time.Minute)
		},
		"a stopped VM needs no quorum": func(c *teardown.RebootCase) {
			c.VM, c.Quorum = teardown.PowerOff, teardown.Block(teardown.ReasonQuorum, "too few voters", "add one")
		},
	} {
		c := curableCase()
		change(&c)
		assert.Empty(t, teardown.NoReboot(c), name)
	}
}

func TestAnAllowedRebootLeavesAMajorityRunning(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var ms teardown.Membership
		for _, id := range []string{"a", "b", "c", "d", "e", "f"}[:rapid.IntRange(1, 6).Draw(t, "members")] {
			ms.Members = append(ms.Members, teardown.Member{
				ID: id, Name: id, Learner: id != "a" && rapid.Bool().Draw(t, "learner"),
				Health: rapid.SampledFrom([]teardown.Health{teardown.Healthy, teardown.Healthy, teardown.Unhealthy, teardown.Unreachable}).Draw(t, "health"),
			})
		}
		ayes, noes := 0, 1
		for _, other := range ms.Members[1:] {
			switch {
			case other.Learner:
			case other.Health == teardown.Healthy:
				ayes++
			default:
				noes++
			}
		}
		assert.Equal(t, ayes > noes, teardown.GuardReboot(ms, ms.Members[0]) == nil)
	})
}

func TestOnlyAnUnprovenSoftRebootEscalates(t *testing.T) {
	both := curableCase().Restarts
	way, escalates := teardown.Escalation(teardown.RemediationState{Way: teardown.Soft}, both)
	assert.True(t, escalates)
	assert.Equal(t, teardown.Hard, way)
	for name, last := range map[string]teardown.RemediationState{
		"none yet": {}, "proven": {Way: teardown.Soft, Booted: true}, "hard": {Way: teardown.Hard}, "start": {Way: teardown.Start},
	} {
		_, escalates := teardown.Escalation(last, both)
		assert.False(t, escalates, name)
	}
}

func TestBreakerTripsOnAMajorityButNeverOnOneNode(t *testing.T) {
	for _, c := range []struct {
		unhealthy, total int
		trips            bool
	}{{1, 1, false}, {1, 2, false}, {2, 2, true}, {2, 3, true}, {2, 4, false}, {50, 100, false}, {51, 100, true}} {
		assert.Equal(t, c.trips, teardown.Breaker(c.unhealthy, c.total) != nil, "%d of %d", c.unhealthy, c.total)
	}
}

func TestJudgeNodeWaitsForTheHealthCheckButNotForEver(t *testing.T) {
	now := time.Unix(1000, 0)
	justReady := teardown.NodeState{Exists: true, Ready: true, ReadySince: now.Add(-time.Second)}
	longReady := teardown.NodeState{Exists: true, Ready: true, ReadySince: now.Add(-time.Hour)}
	failed := teardown.MachineHealth{Request: "r", CheckFailed: true}

	assert.Equal(t, teardown.NodeUnhealthy, teardown.JudgeNode(teardown.MachineHealth{Request: "r"}, teardown.NodeState{Exists: true}, now))
	assert.Equal(t, teardown.NodeRecovering, teardown.JudgeNode(failed, justReady, now))
	assert.Equal(t, teardown.NodeUnhealthy, teardown.JudgeNode(failed, longReady, now), "the check watches more than readiness")
	assert.Equal(t, teardown.NodeHealthy, teardown.JudgeNode(teardown.MachineHealth{Request: "r"}, justReady, now))
	assert.Equal(t, teardown.NodeHealthy, teardown.JudgeNode(teardown.MachineHealth{CheckFailed: true}, longReady, now), "a withdrawn request leaves a stale verdict")
	assert.Equal(t, teardown.NodeUnhealthy, teardown.JudgeNode(teardown.MachineHealth{Request: "r", ReplacementAsked: "x"}, justReady, now))
}
