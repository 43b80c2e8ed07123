package steptest

import (
	"slices"
	"strconv"
	"time"

	"github.com/decom/decom/internal/teardown"
)

// Event tells the transcript of something that the scenario has done to the world's exported state.
func (w *World) Event(text string) {
	w.accidents++
	w.change(scenario, "%s", text)
}

// Delete deletes the Machine.
func (w *World) Delete(m *Machine) { w.delete(scenario, m) }

// DeleteInfra deletes only the Machine's InfraMachine.
func (w *World) DeleteInfra(m *Machine) {
	m.Infra.DeletedAt, m.ordered = time.Now().Truncate(time.Second), false
	m.meddled++
	w.Event("deletes InfraMachine " + m.Name)
}

// DeleteCluster deletes the Cluster with all its Machines.
func (w *World) DeleteCluster() {
	w.Cluster.Deleting = true
	w.Event("deletes the Cluster")
	for _, m := range w.Machines {
		m.Holds.OthersTerminate = without(m.Holds.OthersTerminate, w.ownersHook())
		w.Delete(m)
	}
}

// DeleteNode deletes the Machine's Node.
func (w *World) DeleteNode(m *Machine) {
	w.accidents++
	m.meddled++
	w.deleteNode(scenario, m.NodeName)
}

// Hang stops the Machine's VM from answering, and lets a health check watch it.
func (w *World) Hang(m *Machine) {
	m.VM.Hung, m.checked, m.failed = true, true, true
	w.Event(m.VM.ID + " hangs")
}

// Sicken makes the Machine's Node NotReady, and lets a health check watch it. Its etcd member goes on.
func (w *World) Sicken(m *Machine) {
	m.VM.Sick, m.checked, m.failed = true, true, true
	w.Event("Node " + m.NodeName + " turns NotReady")
}

// PowerOff turns the Machine's VM off.
func (w *World) PowerOff(m *Machine) {
	m.VM.Power, m.failed = teardown.PowerOff, true
	w.Event(m.VM.ID + " is powered off")
}

// CrashMember stops the Machine's etcd member, and nothing else.
func (w *World) CrashMember(m *Machine) {
	m.Member.Crashed, m.failed = true, true
	w.Event("the member of " + m.Name + " crashes")
}

// Vanish destroys the Machine's VM behind everybody's back.
func (w *World) Vanish(m *Machine) {
	w.end(m.VM, teardown.PowerGone)
	m.failed = true
	m.meddled++
	w.Event(m.VM.ID + " is destroyed by hand")
}

// Recover makes the Machine's VM healthy without a new boot.
func (w *World) Recover(m *Machine) {
	vm := m.VM
	vm.Hung, vm.Sick, vm.upSince = false, false, time.Now()
	if m.Member != nil {
		m.Member.Crashed = false
	}
	if vm.Power == teardown.PowerOff {
		vm.Power = teardown.PowerOn
	}
	w.Event(vm.ID + " recovers")
}

// Watch lets a health check watch the Machine.
func (w *World) Watch(m *Machine) { m.checked = true }

// Request makes a remediation request by hand. No health check withdraws it.
func (w *World) Request(m *Machine) { w.request(scenario, m) }

// Withdraw deletes the Machine's remediation request, and its health check with it.
func (w *World) Withdraw(m *Machine) {
	m.checked = false
	m.Health.Request, m.Health.Requested, m.Health.Policy, m.Health.CheckFailed = "", time.Time{}, teardown.Policy{}, false
	w.Event("withdraws the request for " + m.Name)
}

// DeleteRequest is Withdraw, except that the health check's verdict stays on the Machine.
func (w *World) DeleteRequest(m *Machine) {
	m.checked = false
	m.Health.Request, m.Health.Requested, m.Health.Policy = "", time.Time{}, teardown.Policy{}
	w.Event("deletes the request for " + m.Name + ", and leaves the verdict")
}

// Reattach puts the Machine's VM back in its load balancers, as a pass of the provider's does that began before
// the pause.
func (w *World) Reattach(m *Machine) { w.register(ProviderController, m.VM) }

// RemoveMember removes the Machine's member, as a person does with etcdctl.
func (w *World) RemoveMember(m *Machine) {
	w.accidents++
	w.removeMember(scenario, m.Member)
}

// HideEtcd deletes the Pods that lead to etcd.
func (w *World) HideEtcd() {
	w.config.NoEtcdPods = true
	w.Event("deletes etcd's Pods")
}

// Disown leaves the Machine's member with a name and an address that are no Machine's.
func (w *World) Disown(m *Machine) {
	m.Member.Name, m.Member.machine = "etcd-a", &Machine{Address: "10.9.9.9", VM: m.VM}
	m.Member = nil
	w.Event("no member has the name or the address of " + m.Name)
}

// Create adds a Machine. On Cluster API, the member of a control plane joins as a learner.
func (w *World) Create(controlPlane bool) *Machine { return w.createMachine(scenario, controlPlane) }

// Stranger adds a worker machine of another namespace, whose Node is in another cluster.
func (w *World) Stranger() *Machine {
	m := w.addMachine(false)
	m.Namespace, m.Health.Owner = "other", ""
	w.Nodes = w.Nodes[:len(w.Nodes)-1]
	w.hold(m)
	return m
}

// TakeName adds a worker machine whose Node replaces that of another Machine.
func (w *World) TakeName(old *Machine) *Machine {
	w.DeleteNode(old)
	m := w.Create(old.ControlPlane)
	m.NodeName, m.Node.Name, m.Address = old.NodeName, old.NodeName, old.Address
	if m.Member != nil {
		m.Member.Name = old.NodeName
	}
	w.Event(m.Name + " takes the Node name and the address of " + old.Name)
	return m
}

// Register replaces the Machine's Node object, as a kubelet does that registers again. Its Pods still run.
func (w *World) Register(m *Machine, providerID string) {
	w.DeleteNode(m)
	m.Node = &Node{Name: m.NodeName, ProviderID: providerID, Pods: m.Node.Pods, machine: m, version: m.Node.version + 1, generation: m.Node.generation + 1}
	w.Nodes = append(w.Nodes, m.Node)
	w.Event("Node " + m.NodeName + " registers again, with provider ID " + strconv.Quote(providerID))
}

// Break makes a call fail for the given reason.
func (w *World) Break(call Call, reason teardown.Reason) {
	w.broken[call] = reason
	w.Event(string(call) + " begins to fail")
}

// Outage takes a system down.
func (w *World) Outage(system Call) { w.Break(system, system.unavailable()) }

// Mend undoes Break and Outage.
func (w *World) Mend(call Call) {
	delete(w.broken, call)
	w.Event(string(call) + " works again")
}

// LoseReply loses the reply to the next such call that has an effect.
func (w *World) LoseReply(call Call) { w.goal.loseReply = call }

// Sleep stops a controller.
func (w *World) Sleep(who Actor) {
	w.asleep = append(w.asleep, who)
	w.Event(string(who) + " stops")
}

// Wake starts a controller again.
func (w *World) Wake(who Actor) {
	w.asleep = slices.DeleteFunc(w.asleep, func(other Actor) bool { return other == who })
	w.Event(string(who) + " goes on")
}
