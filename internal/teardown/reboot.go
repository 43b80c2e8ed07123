package teardown

import (
	"fmt"
	"slices"
	"time"
)

// RebootCase is all that the choice between reboot and replacement depends on.
type RebootCase struct {
	Machine  Machine
	Instance Instance
	// VM and Restarts are what the cloud reports, and Quorum is the result of GuardReboot. Each may be left empty at
	// first, so that a reason that needs no remote call is found without one.
	VM       Power
	Restarts Restarts
	Quorum   error
	Now      time.Time
}

// NoReboot says why the machine is to be replaced without a further reboot, or returns "".
func NoReboot(c RebootCase) string {
	m := c.Machine
	policy, tries, sinceLast := m.Health.Policy, m.Record.Remediation.Tries, c.Now.Sub(m.Record.LastReboot)
	switch {
	case m.Deleting():
		return "the Machine is already deleting"
	case m.Health.ReplacementAsked != "":
		return m.Health.ReplacementAsked + " asks for a replacement"
	case m.Health.RebootForbidden != "":
		return m.Health.RebootForbidden + " forbids a reboot"
	case policy.MaxReboots == 0:
		return "the policy allows no reboot"
	case tries >= policy.MaxReboots:
		return fmt.Sprintf("the %s that the policy allows did not help", Count(policy.MaxReboots, "reboot"))
	case tries == 0 && !m.Record.LastReboot.IsZero() && sinceLast < policy.Cooldown:
		return fmt.Sprintf("it failed again %s after a reboot, within the cool-down of %s", sinceLast.Round(time.Second), policy.Cooldown)
	case c.obstacle() != "":
		return c.obstacle()
	case c.Quorum != nil && c.VM != PowerOff:
		return "a reboot could cost quorum: " + Cause(c.Quorum)
	}
	return ""
}

// obstacle says why decom cannot carry out a reboot of the machine, or prove one, or returns "".
func (c RebootCase) obstacle() string {
	switch m := c.Machine; {
	case m.Infra.Going():
		return "there is no VM: " + m.Infra.Ref.String() + " is deleted"
	case c.Instance.ID == "":
		return "decom cannot reboot it: " + c.Instance.NoID
	case m.NodeName == "":
		return "it never got a Node, so nothing could prove a reboot"
	case NoVM(c.VM):
		return "there is no VM: the cloud does not list " + c.Instance.ID
	}
	return c.Restarts.Obstacle
}

// NoVM reports whether the cloud shows nothing that could be restarted.
func NoVM(vm Power) bool { return vm.Removed() || vm == PowerUnlisted || vm == PowerEnding }

// GuardReboot returns nil if etcd keeps its quorum while the target is down. The member stays, and so counts.
func GuardReboot(ms Membership, target Member) error {
	if t := count(ms, target.ID, nil); !target.Learner && len(t.healthy) < Quorum(t.voters) {
		return t.shortfall("rebooting this one", Quorum(t.voters))
	}
	return nil
}

// Escalation returns the next kind of restart to try when the last request brought no new boot. It does not count as a
// second reboot, since nothing shows that there was a first.
func Escalation(state RemediationState, offered Restarts) (Restart, bool) {
	i := slices.Index(offered.Ways, state.Way)
	if state.Booted || i < 0 || i+1 == len(offered.Ways) {
		return "", false
	}
	return offered.Ways[i+1], true
}

// Breaker returns nil unless so many Nodes are unhealthy that they probably share a cause which no reboot cures. One
// Node alone never trips it, so that the smallest cluster can repair a machine.
func Breaker(unhealthy, total int) error {
	if unhealthy < 2 || unhealthy*2 <= total {
		return nil
	}
	return Block(ReasonStorm, fmt.Sprintf("%d of the cluster's %d Nodes are unhealthy, so no reboot or hand-over starts", unhealthy, total),
		"look for a common cause, such as the network or the API servers; to replace a machine anyway, delete it")
}
