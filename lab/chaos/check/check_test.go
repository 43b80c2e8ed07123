package check

import (
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
)

const victim, keeper, pod = "victim", "keeper", "default/web"

// fixture is a run with its world. The victim's events come a second apart.
type fixture struct {
	Run
	World
}

func nodeOf(name string) string { return "node-" + name }

func voters(names ...string) (all []Voter) {
	for _, name := range names {
		all = append(all, Voter{Member: nodeOf(name), VMName: name})
	}
	return all
}

func (s *fixture) listVoters() {
	s.Members = nil
	for _, voter := range s.Voters {
		s.Members = append(s.Members, voter.Member)
	}
}

func machine(name string, controlPlane bool) Machine {
	return Machine{Name: name, UID: "uid-" + name, VMName: name, NodeName: nodeOf(name), VMID: "vm-" + name, ControlPlane: controlPlane, OwnDisks: []string{"disk-" + name}}
}

func newFixture(goal Goal, controlPlane bool) *fixture {
	s := &fixture{Run: Run{
		Machine: machine(victim, controlPlane), Goal: goal, Asked: time.Unix(1000, 0),
		Voters: voters(keeper), Bystanders: []Machine{machine(keeper, true)}, Targets: []string{"vm-victim"},
	}}
	s.Pods, s.ForeignDisks, s.Members, s.Balanced = []string{pod}, []string{"volume"}, []string{nodeOf(keeper)}, []string{"vm-keeper"}
	s.serve(keeper)
	s.addLease(claimPrefix+"demo", "decom-system")
	return s
}

func (s *fixture) serve(name string) {
	holds := map[string]string{drainHook: "held", terminateHook: "held", record: "{}"}
	s.Machines = append(s.Machines, clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: holds}})
	s.Infras = append(s.Infras, object(name))
	s.Nodes = append(s.Nodes, corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: nodeOf(name)},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	})
	s.VMs = append(s.VMs, cloudstack.VM{ID: "vm-" + name, Name: name, State: cloudstack.Running})
}

func object(name string) metav1.PartialObjectMetadata {
	return metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func (s *fixture) setJournal(kinds ...journal.Kind) {
	s.Journal = nil
	for i, kind := range kinds {
		s.Journal = append(s.Journal, journal.Entry{Time: s.Asked.Add(time.Duration(i+1) * time.Second), Kind: kind, Node: victim, Pod: pod})
	}
}

func (s *fixture) call(command, id string) {
	s.Changes = append(s.Changes, cloudstack.Call{Command: command, Params: cloudstack.Params{"id": id}})
}

func (s *fixture) destroy() {
	s.VMs = append(s.VMs, cloudstack.VM{ID: s.VMID, Name: victim, State: cloudstack.Expunged})
	s.DeletedDisks = s.OwnDisks
	s.call("destroyVirtualMachine", s.VMID)
}

const (
	joined, left, cordoned = journal.JoinedRule, journal.LeftRule, journal.NodeCordoned
	evicted, gone, removed = journal.PodDeletionBegan, journal.PodGone, journal.MemberRemoved
	stopped, deleted       = journal.VMStopped, journal.NodeDeleted
	rebooted               = journal.VMRebooted
	exited, restarted      = journal.APIServerExited, journal.APIServerRestarted
)

func deletion() *fixture {
	s := newFixture(Deletion, true)
	s.Voters = voters(keeper, victim)
	s.setJournal(left, cordoned, evicted, gone, removed, stopped, deleted)
	s.destroy()
	return s
}

func graceful() *fixture {
	s := deletion()
	s.StopsAPIServer, s.MustStop = true, true
	s.setJournal(left, cordoned, evicted, gone, exited, restarted, exited, removed, stopped, deleted)
	return s
}

// removeLate puts the member's removal, and what follows it, off for an hour.
func (s *fixture) removeLate() {
	for i := slices.IndexFunc(s.Journal, func(e journal.Entry) bool { return e.Kind == removed }); i < len(s.Journal); i++ {
		s.Journal[i].Time = s.Journal[i].Time.Add(time.Hour)
	}
}

func cure() *fixture {
	s := newFixture(Cure, false)
	s.MaxReboots = 1
	s.setJournal(rebooted)
	s.serve(victim)
	return s
}

func curedControlPlane() *fixture {
	s := cure()
	s.ControlPlane, s.Balanced = true, append(s.Balanced, s.VMID)
	s.Voters = voters(keeper, "third", victim)
	s.listVoters()
	s.setJournal(left, rebooted, joined)
	return s
}

func failedCure() *fixture {
	s := newFixture(Cure, false)
	s.MaxReboots = 1
	s.setJournal(cordoned, evicted, stopped, deleted)
	s.destroy()
	return s
}

// rollout has keeper as the successor, which joins in the first second.
func rollout() *fixture {
	s := deletion()
	s.Goal, s.Voters, s.Bystanders = Rollout, voters(victim), nil
	successor := &s.Machines[0]
	successor.Labels = map[string]string{clusterv1.MachineControlPlaneLabel: ""}
	successor.Spec.InfrastructureRef.Name, successor.Status.NodeRef.Name = keeper, nodeOf(keeper)
	s.joinSuccessor()
	return s
}

func (s *fixture) joinSuccessor() {
	s.Journal = slices.Insert(s.Journal, 0,
		journal.Entry{Time: s.Asked, Kind: joined, Node: keeper}, journal.Entry{Time: s.Asked, Kind: journal.MemberPromoted, Node: keeper})
}

func TestJudge(t *testing.T) {
	withJournal := func(kinds ...journal.Kind) func(*fixture) { return func(s *fixture) { s.setJournal(kinds...) } }
	withSuccessor := func(kinds ...journal.Kind) func(*fixture) {
		return func(s *fixture) {
			s.setJournal(kinds...)
			s.joinSuccessor()
		}
	}
	for name, test := range map[string]struct {
		base   func() *fixture
		change func(*fixture)
		broken []Rule
	}{
		"a sound deletion":               {base: deletion},
		"a sound stop of the API server": {base: graceful},
		"a stop before the drain":        {graceful, withJournal(left, cordoned, exited, evicted, gone, removed, stopped), []Rule{Order}},
		"no stop":                        {graceful, withJournal(left, cordoned, evicted, gone, removed, stopped), []Rule{Order}},
		"an API server that stays down":  {graceful, (*fixture).removeLate, []Rule{Serves}},
		"an API server that comes back": {graceful, func(s *fixture) {
			s.setJournal(left, cordoned, evicted, gone, exited, restarted, removed, stopped)
			s.removeLate()
		}, nil},
		"another machine's API server stopped": {graceful, func(s *fixture) {
			s.Journal = append(s.Journal, journal.Entry{Time: s.Asked.Add(time.Minute), Kind: exited, Node: keeper})
		}, []Rule{Target}},
		"a helper that remains":                {graceful, func(s *fixture) { s.HelperNodes = []string{s.NodeName} }, []Rule{Marks}},
		"a sound cure":                         {base: cure},
		"a replacement when no reboot came":    {base: failedCure},
		"a detach that the provider undid":     {deletion, withJournal(left, joined, left, cordoned, evicted, gone, removed, stopped), nil},
		"no detach":                            {deletion, withJournal(cordoned, evicted, gone, removed, stopped, left), []Rule{Order}},
		"back in the balancer as it leaves":    {deletion, withJournal(left, cordoned, evicted, gone, joined, removed, left, stopped), []Rule{Order}},
		"an eviction before the cordon":        {deletion, withJournal(left, evicted, cordoned, gone, removed, stopped), []Rule{Order}},
		"a member that leaves in mid-drain":    {deletion, withJournal(left, cordoned, evicted, removed, gone, stopped), []Rule{Order}},
		"a Node that goes before its VM":       {deletion, withJournal(left, cordoned, evicted, gone, removed, deleted, stopped), []Rule{Order}},
		"one of two voters destroyed":          {deletion, withJournal(left, cordoned, evicted, gone, stopped, removed), []Rule{Order, Quorum}},
		"a drain before the request":           {deletion, func(s *fixture) { s.Asked = s.Asked.Add(3 * time.Second) }, []Rule{Order}},
		"a reboot in a deletion":               {deletion, withJournal(left, cordoned, evicted, gone, removed, rebooted, stopped), []Rule{Order, Reboots}},
		"a sound cure of a control plane":      {base: curedControlPlane},
		"a reboot while in the balancer":       {curedControlPlane, withJournal(rebooted, left, joined), []Rule{Order}},
		"one of two voters rebooted":           {curedControlPlane, func(s *fixture) { s.Voters = voters(keeper, victim) }, []Rule{Quorum}},
		"a cured machine left detached":        {curedControlPlane, func(s *fixture) { s.Balanced = s.Balanced[:1] }, []Rule{Marks}},
		"a second reboot":                      {cure, withJournal(rebooted, rebooted), []Rule{Reboots}},
		"a cured machine that was drained":     {cure, withJournal(rebooted, cordoned, evicted), []Rule{Target}},
		"a cured machine that was removed":     {failedCure, withJournal(rebooted, cordoned, evicted, stopped), []Rule{Target}},
		"a request for an unknown VM":          {deletion, func(s *fixture) { s.call("stopVirtualMachine", "vm-other") }, []Rule{Target}},
		"a request for a bystander's disk":     {deletion, func(s *fixture) { s.call("deleteVolume", "disk-keeper") }, []Rule{Target}},
		"a request for a foreign disk":         {deletion, func(s *fixture) { s.call("deleteVolume", "volume") }, []Rule{Target}},
		"a foreign disk that is gone":          {deletion, func(s *fixture) { s.DeletedDisks = []string{"disk-victim", "volume"} }, []Rule{Target}},
		"a bystander that was cordoned":        {cure, func(s *fixture) { s.Journal = append(s.Journal, journal.Entry{Kind: cordoned, Node: keeper}) }, []Rule{Target}},
		"a bystander out of the balancer":      {deletion, func(s *fixture) { s.Balanced = nil }, []Rule{Target}},
		"a bystander with no Machine":          {deletion, func(s *fixture) { s.Machines = nil }, []Rule{Target}},
		"a bystander with no member":           {deletion, func(s *fixture) { s.Members = nil }, []Rule{Target}},
		"a VM that was deployed again":         {deletion, func(s *fixture) { s.VMs = append(s.VMs, cloudstack.VM{ID: "twin", Name: victim}) }, []Rule{Leaks}},
		"a VM that is not expunged":            {deletion, func(s *fixture) { s.VMs[1].State = cloudstack.Destroyed }, []Rule{Leaks}},
		"a disk that remains":                  {deletion, func(s *fixture) { s.DeletedDisks = nil }, []Rule{Leaks}},
		"a backend that remains":               {deletion, func(s *fixture) { s.Balanced = append(s.Balanced, s.VMID) }, []Rule{Leaks}},
		"a member that remains":                {deletion, (*fixture).listVoters, []Rule{Leaks}},
		"an InfraMachine that remains":         {deletion, func(s *fixture) { s.Infras = append(s.Infras, object(victim)) }, []Rule{Leaks}},
		"a Node that remains":                  {deletion, func(s *fixture) { s.Nodes = cure().Nodes }, []Rule{Leaks}},
		"a status that remains":                {cure, func(s *fixture) { s.Machines[1].Annotations["decom.dev/status"] = "x" }, []Rule{Marks}},
		"a pause that remains":                 {cure, func(s *fixture) { s.Infras[1].Annotations = map[string]string{"paused": "decom"} }, []Rule{Marks}},
		"a cordon that remains":                {cure, func(s *fixture) { s.Nodes[1].Spec.Unschedulable = true }, []Rule{Marks}},
		"a hold that is lost":                  {cure, func(s *fixture) { delete(s.Machines[1].Annotations, drainHook) }, []Rule{Marks}},
		"a hand-over that remains":             {cure, handOver, []Rule{Marks}},
		"a Lease that remains":                 {deletion, func(s *fixture) { s.addLease("slot", "x/"+s.UID) }, []Rule{Marks}},
		"an authority that remains":            {deletion, func(s *fixture) { s.addLease(authorityPrefix+s.UID, "") }, []Rule{Marks}},
		"another run's authority":              {deletion, func(s *fixture) { s.addLease(authorityPrefix+"another", "") }, nil},
		"a claim that is lost":                 {deletion, func(s *fixture) { s.Leases = nil }, []Rule{Marks}},
		"a Machine that remains":               {deletion, func(s *fixture) { s.Machines = cure().Machines }, []Rule{Finishes}},
		"a Node that stays unhealthy":          {cure, func(s *fixture) { s.Nodes[1].Status.Conditions = nil }, []Rule{Finishes}},
		"a request that remains":               {cure, func(s *fixture) { s.Requests = append(s.Requests, object(victim)) }, []Rule{Finishes}},
		"a workflow that stays open":           {deletion, func(s *fixture) { s.OpenRuns = []string{"x/" + s.UID} }, []Rule{Finishes}},
		"a sound rollout":                      {base: rollout},
		"a rollout that destroys a voter":      {rollout, withSuccessor(left, cordoned, evicted, gone, stopped, removed), []Rule{Order, Quorum}},
		"a rollout that kills a Pod":           {rollout, withSuccessor(left, cordoned, evicted, removed, stopped), []Rule{Order}},
		"a successor that is balanced late":    {rollout, func(s *fixture) { s.Journal[0].Time = s.Asked.Add(time.Minute) }, []Rule{Order}},
		"a successor that never voted":         {rollout, func(s *fixture) { s.Journal = slices.Delete(s.Journal, 1, 2) }, []Rule{Order, Quorum}},
		"a successor that was cordoned":        {rollout, func(s *fixture) { s.Journal = append(s.Journal, journal.Entry{Kind: cordoned, Node: keeper}) }, []Rule{Target}},
		"a successor that is not held":         {rollout, func(s *fixture) { delete(s.Machines[0].Annotations, terminateHook) }, []Rule{Marks}},
		"a successor with no Node":             {rollout, func(s *fixture) { s.Nodes = nil }, []Rule{Finishes}},
		"two successors":                       {rollout, func(s *fixture) { s.Machines = append(s.Machines, s.Machines[0]) }, []Rule{Leaks}},
		"a rollout that leaves a member":       {rollout, func(s *fixture) { s.Members = append(s.Members, "") }, []Rule{Leaks}},
		"a rollout that leaves a VM":           {rollout, func(s *fixture) { s.VMs = append(s.VMs, cloudstack.VM{ID: "stray", State: cloudstack.Running}) }, []Rule{Leaks}},
		"a cluster that cannot be read at all": {deletion, func(s *fixture) { s.World = World{Unreadable: errors.New("down")} }, []Rule{Finishes}},
	} {
		t.Run(name, func(t *testing.T) {
			s := test.base()
			if test.change != nil {
				test.change(s)
			}
			violations := Judge(s.Run, s.World)
			var broken []Rule
			for _, violation := range violations {
				if !slices.Contains(broken, violation.Rule) {
					broken = append(broken, violation.Rule)
				}
			}
			require.ElementsMatch(t, test.broken, broken, "%v", violations)
		})
	}
}

func handOver(s *fixture) {
	s.Machines[1].Status.Conditions = []metav1.Condition{{Type: clusterv1.MachineOwnerRemediatedCondition, Status: metav1.ConditionFalse}}
}

func (s *fixture) addLease(name, holder string) {
	s.Leases = append(s.Leases, coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder}})
}

func TestTheCheckerImportsNothingOfTheProduct(t *testing.T) {
	const module = "github.com/decom/decom/"
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	ours := slices.DeleteFunc(strings.Fields(string(output)), func(path string) bool { return !strings.HasPrefix(path, module) })
	require.ElementsMatch(t, []string{module + "lab/chaos/check", module + "lab/cloudstack", module + "lab/journal"}, ours)
}
