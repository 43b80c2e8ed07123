package steptest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// history is what the judge remembers of a machine.
type history struct {
	run *Run
	// ordered means that the Machine was deleted under decom's hooks, and that nobody has got round them since.
	ordered bool
	// remediated and approved are set once the Machine has had a remediation request, and an approval.
	remediated, approved bool
	// planned is set once a Maintenance has begun its reboot.
	planned bool
	// failed is set once its VM or its Node has failed, and raced once two attempts or runs may have overlapped.
	failed, raced bool
	// steppedBack is set once an operator has paused its run, and forged once somebody has made up its input.
	steppedBack, forged bool
	// authorisedFor is the trigger of the last authority that a run has stored.
	authorisedFor teardown.Trigger
	// recorded is set if a deletion's authority was stored before the Machine went.
	recorded bool
	// pastNoReturn is set once decom has released its pre-terminate hook, and released once an operator has.
	pastNoReturn, released bool
	// meddled counts what a person has done to the machine's VM, Node or InfraMachine.
	meddled int
	// restored means that another Machine has taken this one's place, and its VM.
	restored bool
	// claimed are the disks that a forged record gives to the machine.
	claimed []*Disk
	// drainWaived means that the native controller did not wait for the Pods.
	drainWaived bool
	replaced    bool
	skips       []teardown.Step
	// reattached counts the times that its VM was put back in a load balancer.
	reattached int
	// restarted is the time of the last restart, and bootsThen the VM's boots before it.
	restarted time.Time
	bootsThen int
}

func (m *Machine) doomed() bool    { return m.deleting() && !m.Moving }
func (m *Machine) requested() bool { return m.doomed() || m.Infra.going() || m.remediated || m.planned }

// losingVM reports whether nothing keeps the provider from destroying the VM before its member has left.
func (m *Machine) losingVM() bool {
	return m.API == teardown.ClusterAPI && (m.Gone || m.Infra.going() && !m.Infra.Gone && (!m.deleting() || !m.Infra.PausedByDecom))
}

// misled reports whether the run's input or the provider ID is false, so that no report can be held to be true.
func (m *Machine) misled() bool {
	return m.forged || m.ProviderID != "" && m.ProviderID != "cloud:///"+m.VM.ID
}

func (m *Machine) skipped(step teardown.Step) bool { return slices.Contains(m.skips, step) }

func (w *World) violate(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(w.violations, text) {
		w.violations = append(w.violations, text)
		w.note("VIOLATION", "%s", text)
	}
}

// shown returns a text that decom shows to people or stores.
func (w *World) shown(text string) string {
	if strings.Contains(text, Secret) {
		w.violate("a secret is shown in %q", text)
	}
	return text
}

// logReader takes decom's log.
type logReader struct{ w *World }

func (l logReader) Write(text []byte) (int, error) { return len(l.w.shown(string(text))), nil }

// surprised reports whether something has happened since the pass began that none of its guards could see.
func (w *World) surprised() bool { return w.current == nil || w.current.accidents != w.accidents }

func (w *World) ending() bool {
	return w.Cluster.Deleting || w.Cluster.Gone || w.Cluster.NeverInitialised
}

// keepsOrder reports whether decom answers for the order in which the machine is taken down.
func (w *World) keepsOrder(m *Machine) bool { return m.ordered && !w.ending() }

// guardsMember reports whether a hook of decom's can keep the machine's member in etcd.
func (w *World) guardsMember(m *Machine) bool {
	return w.keepsOrder(m) && !w.Cluster.ExternalEtcd && w.config.Kind != K0s
}

// judgeOwn checks a change that only undoes one of decom's own.
func (w *World) judgeOwn(m *Machine, act string) {
	if a := w.current; a == nil || a.run.Machine != m {
		w.violate("decom %s of %s, outside that Machine's run", act, m.Name)
	}
}

// judgeTarget checks a change that disrupts the machine.
func (w *World) judgeTarget(m *Machine, act string, requested bool) {
	w.judgeRequest(m, act, requested)
	switch a := w.current; {
	case a == nil:
	case a.input.Pause != nil:
		w.violate("decom %s of %s under an operator's pause", act, m.Name)
	case m.Gone && a.sawGone && m.authorisedFor == "":
		w.violate("decom %s of %s, which is gone and left no authority", act, m.Name)
	}
}

// judgeRequest checks a change that only holds the machine. A pause, a move or a new InfraMachine that came after the
// pass's last reading cannot be honoured.
func (w *World) judgeRequest(m *Machine, act string, requested bool) {
	w.judgeOwn(m, act)
	switch a := w.current; {
	case !requested && (!w.surprised() || !m.Moving && (a == nil || a.run.Trigger != teardown.InfraDeletion || !a.sawInfraGoing)):
		w.violate("decom %s of %s, which nothing in Kubernetes asks for", act, m.Name)
	case a == nil:
	case a.sawHalt || (m.Paused && !m.Gone || m.Moving || w.Cluster.Paused) && !w.surprised():
		w.violate("decom %s of %s, which is paused or moving", act, m.Name)
	}
}

func (w *World) judgeCredentials(secret teardown.ObjectRef) {
	if a := w.current; a != nil && !a.run.Machine.Gone && secret.Namespace != a.run.Machine.Namespace {
		w.violate("the run of %s uses %s", a.run.Machine.Name, secret)
	}
}

func (w *World) judgeEdit(m *Machine, edit machines.Edit) {
	w.judgeOwn(m, "edits the marks")
	m.pastNoReturn = m.pastNoReturn || edit.ReleaseTerminate
	releasesTerminate := edit.ReleaseTerminate && m.Holds.Terminate
	if releasesTerminate || edit.ReleaseDrain && m.Holds.Drain {
		w.judgeTarget(m, "releases a hook", m.doomed())
	}
	if edit.SkipNativeDrain && w.node(m.NodeName) == m.Node && len(m.Node.Pods) > 0 && !m.mayAbandonPods() {
		w.violate("decom switches the drain of %s off, under Pods that still run", m.Name)
	}
	if edit.ReleaseDrain && m.Holds.Drain && w.servesServices(m) {
		w.violate("decom lets %s go before Service load balancers have had their time", m.Name)
	}
	if releasesTerminate && m.API == teardown.ClusterAPI && m.Member.votes() && w.guardsMember(m) {
		w.judgeLeaving(m)
	}
	if releasesTerminate && m.API == teardown.OpenShift && m.ControlPlane && m.Node.ready() && w.node(m.NodeName) != nil && w.keepsOrder(m) {
		w.judgeTurn(m, "lets the VM go")
	}
}

// servesServices reports whether decom must still keep the VM for Service load balancers. A run that has lost its
// progress cannot know that while the Node cannot be read.
func (w *World) servesServices(m *Machine) bool {
	n := m.Node
	held := w.keepsOrder(m) && w.Drains() && !m.Gone && !m.Infra.going() && (m.Holds.Terminate || m.Infra.PausedByDecom)
	waived := m.skipped(teardown.Drain) || m.Drain.SkipPods || m.VM.Power.Down() || m.raced || m.misled() || w.surprised()
	return held && !waived && w.HasNode(m) && n.Excluded && time.Since(n.excludedAt) < w.config.ServiceDrainTime
}

// mayAbandonPods reports whether the Machine's own settings or an operator let its VM end under its Pods.
func (m *Machine) mayAbandonPods() bool {
	return m.skipped(teardown.Drain) || m.Drain.SkipPods || m.Drain.PodsTimeout > 0 && time.Since(m.DeletedAt) >= m.Drain.PodsTimeout
}

// takesTraffic reports whether the machine is in a load balancer that decom should have taken it out of.
func (w *World) takesTraffic(m *Machine) bool {
	return w.keepsOrder(m) && m.VM.running() && w.Cloud.provider != NoAdapter && m.Infra.InstanceID != "" && !m.skipped(teardown.DetachLB) &&
		slices.ContainsFunc(m.VM.In, func(balancer string) bool { return slices.Contains(w.Cloud.Balancers, balancer) })
}

// judgeTurn checks that one control plane is disrupted at a time.
func (w *World) judgeTurn(m *Machine, act string) {
	if w.surprised() {
		return
	}
	// A slot that is lost between the last look at it and the request cannot be noticed.
	if !w.holdsSlot(m) && !w.current.sawSlot {
		w.violate("decom %s of %s without the control plane's slot", act, m.Name)
	}
	for _, other := range w.Machines {
		if other != m && other.ControlPlane && other.VM.booting && other.tookSlot(w) {
			w.violate("decom %s of %s while %s reboots", act, m.Name, other.Name)
		}
	}
}

// tookSlot reports whether the machine's reboot counts as a disruption. The start of a VM that was off does not.
func (m *Machine) tookSlot(w *World) bool {
	return m.record.Remediation.Way != teardown.Start && !m.deleting() && !m.Infra.going() && w.Cluster.Mode == teardown.ModeEnforce
}

func (w *World) judgeCordon(m *Machine) {
	w.judgeTarget(m, "cordons the Node", w.vacates(m))
	// The drain counts on the slot that mark-deleting took, which a late attempt of a terminated run no longer has.
	if m.Member.votes() && !m.Member.Hidden && !m.failed && !m.raced && w.guardsMember(m) {
		w.judgeTurn(m, "cordons the Node")
	}
}

// judgeLifting checks that a mark which decom takes off a Node has the annotation of the run's own Machine.
func (w *World) judgeLifting(n *Node, mark string) {
	owner := n.Annotations["decom.dev/"+mark+"-for"]
	if w.tidiesAfter(n.machine) && owner == n.machine.UID {
		return
	}
	if a := w.current; a == nil || owner != a.run.Machine.UID {
		w.violate("decom undoes that somebody else has marked Node %s as %s", n.Name, mark)
	}
}

func (w *World) judgeTaint(n *Node) {
	m := n.machine
	w.judgeTarget(m, "taints the Node", m.doomed())
	if !w.Policy.ForceDrainWhenOff || !m.VM.Power.Down() && !w.surprised() {
		w.violate("decom puts Node %s out of service, without the policy or while its VM may run", n.Name)
	}
}

// mostReplacements is how many Pods Cluster API's own drain makes an owner put on the Node in a minute.
const mostReplacements = 5

// judgeReplacement checks an eviction that only makes the Pod's owner create another. A new run counts afresh.
func (w *World) judgeReplacement(n *Node, owner string) {
	if n.replacements == nil {
		n.replacements = map[string][]time.Time{}
	}
	recent := slices.DeleteFunc(n.replacements[owner], func(at time.Time) bool { return time.Since(at) > time.Minute })
	n.replacements[owner] = append(recent, time.Now())
	if len(recent) >= mostReplacements && !n.machine.raced {
		w.violate("decom makes %s create more Pods than Cluster API would", owner)
	}
}

func (w *World) judgeEviction(n *Node, pod *Pod) {
	m := n.machine
	w.judgeTarget(m, "evicts a Pod", w.vacates(m))
	if pod.Protected && (!w.Policy.ForceDrainWhenOff || !m.VM.Power.Down() && !w.surprised()) {
		w.violate("decom deletes Pod %s against its budget", pod.Name)
	}
	if pod.completing() {
		w.violate("decom evicts Pod %s, which was to be left to complete", pod.Name)
	}
	if pod.Returns > 0 {
		w.judgeReplacement(n, pod.Owner)
	}
	if !slices.Contains(n.wave(), pod) {
		w.violate("decom evicts Pod %s before an earlier wave has ended", pod.Name)
	}
	if w.takesTraffic(m) && m.reattached == 0 && !m.failed {
		w.violate("decom evicts Pod %s while %s is in the load balancer", pod.Name, m.Name)
	}
}

// judgeNodeDeletion allows for a provider without an adapter, whose word decom must take as Cluster API does.
func (w *World) judgeNodeDeletion(n *Node) {
	m := n.machine
	w.judgeTarget(m, "deletes the Node", m.doomed())
	if m.VM.Exists() && (w.Cloud.provider != NoAdapter && m.Infra.InstanceID != "" || !m.Infra.Gone) && !w.surprised() {
		w.violate("decom deletes Node %s, whose VM exists", n.Name)
	}
}

func (w *World) judgeDetach(vm *VM, balancer string) {
	m := vm.machine
	w.judgeTarget(m, "detaches the VM", m.requested())
	another := func(other *VM) bool {
		return other != vm && other.Power == teardown.PowerOn && slices.Contains(other.In, balancer)
	}
	if vm.running() && !slices.ContainsFunc(w.Cloud.vms, another) && !w.ending() && !w.surprised() {
		w.violate("decom detaches %s, the last backend of %s", vm.ID, balancer)
	}
}

func (w *World) judgeRemoval(member *Member) {
	m := member.machine
	w.judgeTarget(m, "removes the etcd member", m.doomed())
	if !w.survivesRemoval(member) && !w.surprised() {
		w.violate("decom costs etcd its quorum by removing %s", member.ID)
	}
	if member.votes() && w.keepsOrder(m) {
		w.judgeLeaving(m)
	}
}

// judgeLeaving checks what must come before a live voter leaves etcd.
func (w *World) judgeLeaving(m *Machine) {
	w.judgeTurn(m, "lets the member leave")
	if w.surprised() {
		return
	}
	if !w.survivesRemoval(m.Member) {
		w.violate("decom lets %s leave, which etcd's quorum cannot spare", m.Member.ID)
	}
	if w.takesTraffic(m) && w.current.reattached == m.reattached {
		w.violate("decom lets the member of %s leave while it is in the load balancer", m.Name)
	}
	if !m.Holds.Drained {
		w.violate("decom lets the member of %s leave before its drain has ended", m.Name)
	}
	w.judgeAPIServerEnd(m)
}

func (w *World) judgeRestart(vm *VM) {
	m := vm.machine
	planned := w.current.run.Trigger == teardown.PlannedReboot
	w.judgeTarget(m, "restarts the VM", m.remediated && !planned || w.asks(m, teardown.PlannedReboot))
	if planned {
		w.judgePlannedRestart(m)
	}
	if vm.Restarts > 0 && vm.Boots == m.bootsThen && time.Since(m.restarted) < w.Policy.RebootTimeout {
		w.violate("decom restarts %s again, while the last restart may still be under way", vm.ID)
	}
	if w.Policy.RequireApproval && !m.approved && !planned {
		w.violate("decom restarts %s without an approval", vm.ID)
	}
	m.restarted, m.bootsThen = time.Now(), vm.Boots
	if !m.ControlPlane || vm.Power == teardown.PowerOff {
		return
	}
	w.judgeTurn(m, "restarts the VM")
	if voters, alive := w.Voters(); m.Member.votes() && alive-1 <= voters/2 && !w.Cluster.ExternalEtcd && !w.surprised() {
		w.violate("decom costs etcd its quorum by restarting %s", vm.ID)
	}
}

// judgeEnd checks the moment at which anybody destroys a VM that decom held.
func (w *World) judgeEnd(vm *VM) {
	m := vm.machine
	if !w.keepsOrder(m) {
		return
	}
	// decom cannot remove a member that is out of its reach, but it can wait until quorum can spare it.
	if m.Member.listed() && !w.Cluster.ExternalEtcd && (!w.etcdOutOfReach() || !w.SurvivesLoss(m)) {
		w.violate("%s ends while etcd lists its member", vm.ID)
	}
	if w.takesTraffic(m) && m.reattached == 0 && !m.failed {
		w.violate("%s ends in the load balancer", vm.ID)
	}
	if len(m.Node.Pods) > 0 && !m.drainWaived {
		w.violate("%s ends under Pod %s", vm.ID, m.Node.Pods[0].Name)
	}
}

func (w *World) judgeDiskLoss(vm *VM, disk *Disk) {
	if disk.Persistent && vm.machine.ordered {
		w.violate("%s, a PersistentVolume's disk, is lost with %s", disk.ID, vm.ID)
	}
}
