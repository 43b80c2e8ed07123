package teardown

import (
	"fmt"
	"slices"
	"time"
)

// OnlyClusterAPI is why a Maintenance is refused on the other machine APIs.
const OnlyClusterAPI = "a Maintenance works only on Cluster API, whose owners and health checks decom knows how to steer"

// Assignment is what a Maintenance asks for one Machine, while its status lists that Machine's UID as begun.
type Assignment struct {
	AssignmentID
	Trigger Trigger
	// Timeout is how long the machine gets to come back, or its replacement to become available.
	Timeout time.Duration
	Reason  string
}

// AssignmentID tells one try of a Maintenance's at a Machine from any other.
type AssignmentID struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
	Try  int32  `json:"try"`
}

// Result is how a planned run leaves its machine.
type Result string

// Records store these values.
const (
	// ResultServed means that the machine is back from a proven reboot.
	ResultServed Result = "served"
	// ResultPostponed means that the run gave way, and that the machine is to be begun again.
	ResultPostponed Result = "postponed"
	// ResultNeedless means that the machine is on its way out for another reason.
	ResultNeedless Result = "needless"
	ResultFailed   Result = "failed"
)

// MaintenanceState is the state of a planned run. That of its restart is in the record's Remediation, where the runs of other
// control planes look for one.
type MaintenanceState struct {
	AssignmentID
	// LeftSet is when the run first asked for a replacement.
	LeftSet time.Time `json:"leftSet,omitzero"`
	// Result and Why are set once the run has nothing left to do but to put the machine back.
	Result Result `json:"result,omitempty"`
	Why    string `json:"why,omitempty"`
}

// GivesWay says why a planned run is not to disrupt its machine any further, or returns an empty Result. Such a run can wait,
// so it never keeps a deletion or a repair from the machine or from the control plane's slot.
func (m Machine) GivesWay() (Result, string) {
	troubled := slices.IndexFunc(m.Peers, func(p Peer) bool { return p.Deleting() || p.CheckFailed })
	switch {
	case m.Infra.Going():
		return ResultNeedless, m.Infra.Ref.String() + " is deleted"
	case m.Assignment.AssignmentID != m.Record.Maintenance.AssignmentID || m.Assignment.Trigger != m.Record.Open:
		return ResultPostponed, "its Maintenance no longer asks for this"
	case m.ClusterEnding() != "":
		return ResultPostponed, m.ClusterEnding()
	case m.Health.CheckFailed || m.Health.Request != "":
		return ResultPostponed, "it has turned unhealthy, and is left to its health check"
	case m.ControlPlane && troubled >= 0:
		return ResultPostponed, fmt.Sprintf("control-plane Machine %s is deleting or unhealthy", m.Peers[troubled].Name)
	}
	return "", ""
}

// leastVoters is how many healthy voters must stay when a control plane is deleted before its replacement exists.
const leastVoters = 2

// GuardReplacement is GuardRemoval for a healthy control plane that nothing forces to go. It asks for more: that etcd has
// a healthy voter for each other machine that the owner wants, and at least two.
func GuardReplacement(ms Membership, target Member, replicas int) error {
	if t, needed := count(ms, target.ID, nil), max(replicas-1, leastVoters); len(t.healthy) < needed {
		return t.shortfall("replacing this one", needed)
	}
	return GuardRemoval(ms, target, nil)
}

// NoReplacement says why the Machine cannot be replaced on request, or returns "". group is its owner's.
func NoReplacement(m Machine, group Group) string {
	switch {
	case m.Health.Owner == "":
		return "it has no owner, so nothing would replace it"
	case group.Obstacle != "":
		return group.Obstacle
	case m.ControlPlane && group.Replicas <= leastVoters:
		return fmt.Sprintf("%s deletes a machine before it replaces it, and with %s fewer than %d would stay; have it roll out instead, by spec.rollout.after",
			m.Health.Owner, Count(group.Replicas, "replica"), leastVoters)
	}
	return ""
}

// NoPlannedReboot says why the machine cannot be rebooted on request, or returns "". As for NoReboot, what the cloud reports
// may be left empty at first.
func NoPlannedReboot(c RebootCase) string {
	m, peersNeeded := c.Machine, leastVoters
	if m.Cluster.ExternalEtcd {
		peersNeeded = 1
	}
	if m.ControlPlane && len(m.Peers) < peersNeeded {
		return fmt.Sprintf("the cluster's API would be down meanwhile, since it has only %s", Count(len(m.Peers)+1, "control-plane machine"))
	}
	if m.Health.RebootForbidden != "" {
		return m.Health.RebootForbidden + " forbids a reboot"
	}
	return c.obstacle()
}
