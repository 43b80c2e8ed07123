package maintenance

import (
	"fmt"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/assignment"
	"github.com/decom/decom/internal/teardown"
)

// follow brings each machine's entry in line with what has become of it, where no run of its own will answer.
func (p *pass) follow(deleted bool) {
	for i := range p.status.Machines {
		entry := &p.status.Machines[i]
		if entry.Phase.Ended() {
			continue
		}
		m, exists := p.machines[entry.UID]
		begun := entry.Phase == v1alpha1.MachineBegun
		switch going := !exists || m.Deleting(); {
		case going && begun && p.object.Spec.Action == v1alpha1.Replace:
			p.followRemoval(entry, m, exists, deleted)
		case going:
			entry.Move(v1alpha1.MachineSkipped, "somebody else deleted it")
		case !m.Record.Released.IsZero():
			entry.Move(v1alpha1.MachineSkipped, "an operator released it")
		case begun && p.runs(m):
			entry.Message = shown(m)
		case begun && (deleted || p.fleet.Mode != teardown.ModeEnforce || m.Record.Open != "" || m.Health.CheckFailed):
			// No run has touched it, and none would now.
			entry.Move(v1alpha1.MachineWaiting, "")
		}
	}
}

// followRemoval sees a replaced Machine gone, and a control plane's successor available.
func (p *pass) followRemoval(entry *v1alpha1.MaintainedMachine, m teardown.Machine, exists, deleted bool) {
	switch timeout := assignment.Of(p.object).Timeout; {
	case deleted:
		entry.Move(v1alpha1.MachineSkipped, "its deletion cannot be taken back, and goes on without this Maintenance")
	case exists:
		entry.Message = shown(m)
	case !entry.ControlPlane || p.controlPlaneIsWhole():
		entry.Move(v1alpha1.MachineDone, "replaced")
	case entry.Gone == nil:
		entry.Gone, entry.Message = stamp(), "waiting for its replacement to be available"
	case p.now.Sub(entry.Gone.Time) >= timeout:
		entry.Move(v1alpha1.MachineFailed, fmt.Sprintf("it is gone, and the control plane did not have all its replicas available within %s", timeout))
	}
}

// controlPlaneIsWhole goes by Cluster API's word that a Machine is available, which under KubeadmControlPlane includes
// its etcd member's health.
func (p *pass) controlPlaneIsWhole() bool {
	for _, m := range p.fleet.Machines {
		if group := p.fleet.Groups[m.Health.Owner]; m.ControlPlane && group.Replicas > 0 {
			return group.Available() >= group.Replicas
		}
	}
	return false
}

// runs reports whether a run of this Maintenance's may have marks on a machine that stays.
func (p *pass) runs(m teardown.Machine) bool {
	return !m.Deleting() && m.Record.Open.Planned() && m.Record.Maintenance.UID == p.ref.UID
}

// busy returns the machines that are begun, or whose run has answered and has yet to take its last marks off.
func (p *pass) busy() (busy []*v1alpha1.MaintainedMachine) {
	for i := range p.status.Machines {
		if entry := &p.status.Machines[i]; entry.Phase == v1alpha1.MachineBegun || p.runs(p.machines[entry.UID]) {
			busy = append(busy, entry)
		}
	}
	return busy
}

func shown(m teardown.Machine) string { return teardown.Clip(teardown.OneLine(m.Status), 700) }
