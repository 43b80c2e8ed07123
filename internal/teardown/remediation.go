package teardown

import "time"

// Policy is what a remediation request allows.
type Policy struct {
	MaxReboots        int
	RebootTimeout     time.Duration
	Cooldown          time.Duration
	DeleteOwnerless   bool
	ForceDrainWhenOff bool
	RequireApproval   bool
}

// MachineHealth is what Kubernetes says about a Machine's health.
type MachineHealth struct {
	// Request is the UID of the standing remediation request, or "".
	Request   string
	Requested time.Time
	Policy    Policy
	// CheckFailed is the health check's verdict. It lags the Node by some seconds.
	CheckFailed bool
	// Verdict is the condition that says so.
	Verdict Condition
	// ReplacementAsked and RebootForbidden name the annotation or condition that says so.
	ReplacementAsked, RebootForbidden string
	// BootID is the Node's, as the Machine last copied it.
	BootID string
	// Owner is the controller that would replace the Machine, or "".
	Owner string
	// OwnerAsked is set while the owner is asked to replace the Machine. OwnerRefuses then means that the owner will
	// not do so yet, and OwnerSays is its answer.
	OwnerAsked, OwnerRefuses bool
	OwnerSays                string
}

// Restart is a way to get a new boot out of a VM.
type Restart string

// Soft asks the operating system, Hard cuts the power, and Start is for a VM that is off.
const (
	Soft  Restart = "soft"
	Hard  Restart = "hard"
	Start Restart = "start"
)

// InWords names the restart in a sentence.
func (r Restart) InWords() string {
	if r == Start {
		return "a start of the stopped VM"
	}
	return "a " + string(r) + " reboot"
}

// Restarts is what a cloud offers for a VM.
type Restarts struct {
	// Ways are for a running VM, gentlest first.
	Ways []Restart
	// Obstacle says why a restart cannot help or would do harm, such as a permanent error or a disk that it wipes.
	Obstacle string
}

// RemediationState is the state of a remediation. It is kept on the Machine, since a request can be deleted and made
// again, and written before each restart, so that no crash repeats one.
type RemediationState struct {
	// Request is the UID of the request that began the remediation.
	Request string `json:"request"`
	// NoReboot is why there will be no further reboot.
	NoReboot string `json:"noReboot,omitempty"`
	// Tries counts the reboots begun; Proven, those that a new boot ID has shown.
	Tries  int `json:"tries,omitempty"`
	Proven int `json:"proven,omitempty"`
	// Way, Sent and BootID describe the latest restart request. BootID is the Node's boot ID from before that request.
	Way    Restart   `json:"way,omitempty"`
	Sent   time.Time `json:"sent,omitzero"`
	BootID string    `json:"bootID,omitempty"`
	// Timeout is the policy's reboot timeout at that time. It is copied, since the policy goes when the request is
	// withdrawn.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Booted is set once a new boot ID has shown that the latest restart took place.
	Booted bool `json:"booted,omitempty"`
	// Detached is set once decom may have taken the machine out of its load balancers.
	Detached   bool `json:"detached,omitempty"`
	Cured      bool `json:"cured,omitempty"`
	HandedOver bool `json:"handedOver,omitempty"`
}

// UnderWay reports whether a restart has been sent that may yet take the machine down.
func (s RemediationState) UnderWay(now time.Time) bool {
	return s.Tries > 0 && !s.Booted && now.Before(s.Sent.Add(s.Timeout))
}

// ProvenBy reports whether a reading of the Node is the first to show that the latest restart took place.
func (s RemediationState) ProvenBy(node NodeState) bool {
	return s.Tries > 0 && !s.Booted && s.BootID != "" && node.BootID != "" && node.BootID != s.BootID
}

// NodeState is one reading of a Machine's Node.
type NodeState struct {
	Exists, Ready bool
	ReadySince    time.Time
	BootID        string
}

// NodeHealth is whether a machine needs help.
type NodeHealth string

// NodeRecovering is a Node that has just turned Ready, and that the health check has yet to judge again.
const (
	NodeHealthy    NodeHealth = "fit"
	NodeRecovering NodeHealth = "settling"
	NodeUnhealthy  NodeHealth = "unfit"
)

// checkLag is twice the least time between two passes of a health check.
const checkLag = 30 * time.Second

// JudgeNode combines a fresh reading of the Node with the health check's verdict, which may cover more than readiness.
func JudgeNode(health MachineHealth, node NodeState, now time.Time) NodeHealth {
	switch {
	case !node.Ready:
		return NodeUnhealthy
	case health.Request == "":
		return NodeHealthy
	case health.ReplacementAsked != "":
		return NodeUnhealthy
	case !health.CheckFailed:
		return NodeHealthy
	case now.Sub(node.ReadySince) < checkLag:
		return NodeRecovering
	}
	return NodeUnhealthy
}
