package teardown

import (
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"time"
)

// Receipt says what a run did to a machine. It stands by itself, so that it can be kept beyond Temporal's retention.
type Receipt struct {
	Version    int         `json:"version"`
	WorkflowID string      `json:"workflowID"`
	RunID      string      `json:"runID"`
	Machine    Description `json:"machine"`
	Cause      RunCause    `json:"cause"`
	Started    time.Time   `json:"started"`
	Finished   time.Time   `json:"finished"`
	// Stopped is why the run ended early.
	Stopped string `json:"stopped,omitempty"`
	// Resources are empty unless the run was a removal.
	Resources
	// Leftovers are all that the steps have listed, also what is none of the Resources.
	Leftovers []string `json:"leftovers,omitempty"`
	// ForcedDrain means that a timeout or an operator ended the drain before it was complete.
	ForcedDrain bool        `json:"forcedDrain,omitempty"`
	ForcedPods  []ForcedPod `json:"forcedPods,omitempty"`
	// CustomSteps are the outcomes of the team's own steps.
	CustomSteps   []Outcome      `json:"customSteps,omitempty"`
	Interventions []Intervention `json:"interventions,omitempty"`
}

// LogValue makes a receipt one JSON value in a log of either format.
func (r Receipt) LogValue() slog.Value {
	text, err := json.Marshal(r)
	if err != nil {
		return slog.AnyValue(err)
	}
	return slog.AnyValue(json.RawMessage(text))
}

// ForcedPod is a Pod that went without its disruption budget's consent.
type ForcedPod struct {
	// Name is namespace/name.
	Name string `json:"name"`
	// Deleted means that decom deleted the Pod. Any other was left to end with the VM.
	Deleted bool `json:"deleted,omitempty"`
}

// PodID is how an outcome names a Pod, given as namespace/name, among IDs of other kinds.
func PodID(name string) string { return podPrefix + name }

const podPrefix = "pod/"

// Ending is what a run knows at its end, beside its report.
type Ending struct {
	WorkflowID, RunID string
	Started, Finished time.Time
	Inventory         Inventory
	// VM is what destroy-vm saw last.
	VM Power
	// Resumed means that an earlier run, which was lost, may have removed what this one found gone.
	Resumed bool
}

// NewReceipt sums up a run whose steps have ended.
func NewReceipt(report Report, end Ending) Receipt {
	receipt := Receipt{
		Version: DocumentVersion, WorkflowID: end.WorkflowID, RunID: end.RunID, Started: end.Started.UTC(), Finished: end.Finished.UTC(),
		Machine: end.Inventory.Describe(report.Machine), Cause: end.Inventory.KnownCause(),
		Stopped: report.Stopped, Leftovers: report.Leftovers(), Interventions: report.Interventions,
	}
	if report.Outcome(DestroyVM) != nil {
		receipt.Resources = account{report, end}.resources(receipt.Machine.VMID)
	}
	for _, outcome := range report.Steps {
		receipt.ForcedDrain = receipt.ForcedDrain || outcome.Forced
		for _, id := range outcome.Deleted {
			if name, isPod := strings.CutPrefix(id, podPrefix); isPod {
				receipt.ForcedPods = append(receipt.ForcedPods, ForcedPod{Name: name, Deleted: true})
			}
		}
		for _, name := range outcome.Abandoned {
			if !slices.Contains(outcome.Deleted, PodID(name)) {
				receipt.ForcedPods = append(receipt.ForcedPods, ForcedPod{Name: name})
			}
		}
		if outcome.Step.IsCustom() {
			receipt.CustomSteps = append(receipt.CustomSteps, outcome)
		}
	}
	return receipt
}

// account reads from a removal's outcomes what became of each resource.
type account struct {
	report Report
	Ending
}

func (a account) resources(vmID string) Resources {
	destroy, instance := *a.report.Outcome(DestroyVM), a.Inventory.Instance
	var all Resources
	if vmID != "" {
		vm := a.resource(vmID, destroy, a.VM.Removed() || destroy.State == Done, Native)
		if destroy.Actor == Decom && vm.RemovedBy != "" {
			// A step that began under an older worker has not listed what it deleted.
			vm.RemovedBy = Decom
		}
		all.VM = new(instance.vmIn(vm, a.VM))
		all.Disks = instance.Observed.disks(*all.VM, func(id string) Resource { return a.resource(id, destroy, a.VM.Removed(), vm.RemovedBy) })
		nics := *a.report.Outcome(DeleteNICs)
		for _, id := range instance.Observed.NICs {
			// A step that lists some as left over has seen the others gone.
			all.NICs = append(all.NICs, a.resource(id, nics, nics.State == Done || nics.State == LeftOver, vm.RemovedBy))
		}
	}
	if id := a.Inventory.EtcdMember; id != "" {
		left := *a.report.Outcome(LeaveEtcd)
		if left.State != Done {
			left = *a.report.Outcome(PruneEtcd)
		}
		all.EtcdMember = new(a.resource(id, left, left.State == Done, Native))
		if left.Step == LeaveEtcd && left.Actor == Decom {
			all.EtcdMember.RemovedBy = Decom
		}
	}
	return all
}

// resource takes the outcome of the step that looks for it. otherwise is who has removed it if decom did not ask for that.
func (a account) resource(id string, looked Outcome, gone bool, otherwise Actor) Resource {
	switch {
	case slices.Contains(looked.Leftovers, id) && (id != a.Inventory.Instance.ID || a.VM != PowerDestroyed):
		return Resource{ID: id, State: Remains}
	case !gone:
		return Resource{ID: id, State: Unverified}
	case slices.ContainsFunc(a.report.Steps, func(o Outcome) bool { return slices.Contains(o.Deleted, id) }):
		otherwise = Decom
	case otherwise != Decom && (a.Resumed || a.cameLate()):
		otherwise = ""
	}
	return Resource{ID: id, State: Gone, RemovedBy: otherwise, SeenGone: looked.Finished.UTC()}
}

// cameLate reports whether the run has neither held the Machine nor seen anything on its VM. An earlier run, whose
// record somebody has erased, may then have done the work.
func (a account) cameLate() bool {
	return a.Inventory.OrderLost && len(a.Inventory.Instance.Observed.Witnessed) == 0
}
