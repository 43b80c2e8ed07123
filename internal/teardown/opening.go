package teardown

import (
	"fmt"
	"time"
)

// WorkflowTaskTimeout is how long a killed worker delays a workflow.
const WorkflowTaskTimeout = 5 * time.Second

// AboutMemo is the memo key under which a run has its About.
const AboutMemo = "about"

// About is what a Machine was when its run began. It is only for display, and a run of an older decom has none.
type About struct {
	Role string `json:"role,omitempty"`
	// Owner is the kind and name of the object that people edit to change the Machine.
	Owner string `json:"owner,omitempty"`
	// Rollout means that the Machine no longer matched that owner's template.
	Rollout bool `json:"rollout,omitempty"`
	// Node and ProviderID let a run be found before it has a receipt.
	Node       string `json:"node,omitempty"`
	ProviderID string `json:"providerID,omitempty"`
}

// About returns what the Machine is now.
func (m Machine) About() About {
	return About{Role: m.Role(), Owner: m.TopOwner, Rollout: m.Outdated, Node: Clip(m.NodeName, 253), ProviderID: Clip(m.ProviderID, 512)}
}

// Opening is all that it takes to start a Machine's run, whether the starter does that or a Maintenance.
type Opening struct {
	Request  Request `json:"request"`
	About    About   `json:"about"`
	Priority int     `json:"priority"`
	// Summary and Details are what the Temporal UI shows of the run even when no worker is alive.
	Summary string `json:"summary"`
	Details string `json:"details"`
}

var titles = map[Trigger]string{
	Deletion:      "Deletion",
	InfraDeletion: "Deletion of the infrastructure",
	Remediation:   "Remediation",
	PlannedReboot: "Planned reboot",
	Replacement:   "Replacement",
}

// Open returns the Opening of a Machine's run, given how many its cluster has open.
func Open(m Machine, request Request, open int) Opening {
	facts := fmt.Sprintf("Cluster `%s`", m.Target.Cluster)
	if m.NodeName != "" {
		facts += fmt.Sprintf(", Node `%s`", Clip(m.NodeName, 253))
	}
	if m.ProviderID != "" {
		facts += fmt.Sprintf(", instance `%s`", Clip(m.ProviderID, 253))
	}
	if request.Maintenance != "" {
		facts += fmt.Sprintf(", Maintenance `%s`", Clip(request.Maintenance, 253))
	}
	return Opening{
		Request: request, About: m.About(),
		Priority: Priority(m, request.Trigger, open), Summary: Headline(titles[request.Trigger], m),
		Details: Markdown(facts) + ".\n\nEach step that has work to do is an activity. Once the run has ended, its result lists what each step did and what was left over. " +
			Markdown(fmt.Sprintf("`%s` shows the same, and needs no worker.", m.Target.Command("status"))),
	}
}

// Memo returns the memo with which the run starts.
func (o Opening) Memo() map[string]any {
	return map[string]any{ReportMemo: NewReport(o.Request), AboutMemo: o.About}
}
