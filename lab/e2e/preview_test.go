//go:build e2e

package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
)

// The observing processes and every plan run under an account that may only read. The audit fails on any request
// that RBAC refused it.
func TestAClusterIsAdoptedStepByStep(t *testing.T) {
	parallel(t)
	c := newCluster(t, lab.ClusterSpec{Name: "adopt", ControlPlanes: 3, Mode: lab.Observe})

	inOrder(t, "observe records what would happen and writes nothing", c.testObserving)
	c.setModeLabel(t, lab.Enforce)
	c.start(t, "run")
	c.awaitHeld(t)
	inOrder(t, "check passes, and then names each thing that is broken", c.testChecking)
	together(t, subtests{
		"a worker's plan agrees with its run": c.testWorkersPlan,
		"a blocked worker's plan agrees too":  c.testBlockedWorkersPlan,
	})
	inOrder(t, "a control plane's plan agrees with its run, blocked and not", c.testControlPlanesPlan)
	inOrder(t, "going back to observe takes the holds off", func(t *testing.T) {
		c.setModeLabel(t, lab.Observe)
		for _, plane := range c.livePlanes(t) {
			eventually(t, "the holds come off", func() error {
				left := marks(plane.annotations(t))
				return expect(len(left) == 0, "%s has %v", plane.Name, left)
			})
		}
	})
}

func (c *cluster) setModeLabel(t *testing.T, mode lab.Mode) {
	patch(t, &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: c.Name}}, `{"metadata":{"labels":{%q:%q}}}`, lab.ModeLabel, mode)
}

// planWith runs `decom plan` with no Temporal.
func planWith(t *testing.T, decom lab.Decom, target teardown.Target, exitCode int) (plan teardown.Plan) {
	t.Helper()
	noTemporal := httptest.NewServer(http.NotFoundHandler())
	noTemporal.Close()
	viewer := decom.With("TEMPORAL_ADDRESS=" + noTemporal.Listener.Addr().String()).As(lab.Viewer)
	result := decomWith(t, viewer, "plan", "-n", target.Namespace, target.Name, "-o", "json")
	require.Equal(t, exitCode, result.ExitCode, result.Stdout+result.Stderr)
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &plan))
	return plan
}

func (m machine) plan(t *testing.T, exitCode int) teardown.Plan {
	t.Helper()
	plan := planWith(t, shared.DecomWith(), m.target, exitCode)
	require.False(t, m.touched())
	return plan
}

func requirePlanAgrees(t *testing.T, plan teardown.Plan, run runs.Run) {
	t.Helper()
	require.Len(t, plan.Steps, len(run.Steps))
	for i, foreseen := range plan.Steps {
		did := run.Steps[i]
		require.Equal(t, teardown.Outcome{Step: did.Step, State: did.State, Actor: did.Actor},
			teardown.Outcome{Step: foreseen.Step, State: foreseen.State, Actor: foreseen.Actor}, "%s; %s", foreseen.Summary, did.Summary)
	}
	if plan.Machine.API == teardown.ClusterAPI {
		require.Contains(t, run.Outcome(teardown.Drain).Summary, "evicted "+teardown.Count(plan.Drain.Evictions(), "Pod"))
	}
}

func plannedNames(pods ...*corev1.Pod) (names []string) {
	for _, pod := range pods {
		names = append(names, pod.Namespace+"/"+pod.Name)
	}
	return names
}

func (c *cluster) testWorkersPlan(t *testing.T) {
	m := c.add(t, lab.MachineSpec{Name: "planned", DataDisk: true})
	first, last := m.addPods(t, lab.PodSpec{Count: 2}), m.addPods(t, lab.PodSpec{App: "storage"})
	require.NoError(t, management.Create(t.Context(), &clusterv1.MachineDrainRule{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: "storage-last"},
		Spec: clusterv1.MachineDrainRuleSpec{
			Drain: clusterv1.MachineDrainRuleDrainConfig{Behavior: clusterv1.MachineDrainRuleDrainBehaviorDrain, Order: new(int32(10))},
			Pods:  []clusterv1.MachineDrainRulePodSelector{{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "storage"}}}},
		},
	}))
	plan := m.plan(t, 0)
	require.Equal(t, []teardown.Wave{{Evict: plannedNames(first...)}, {Evict: plannedNames(last...)}}, plan.Drain.Waves)
	require.Equal(t, m.VMID, plan.VM.ID)
	require.Equal(t, []string{m.VM().NICs[0].ID}, plan.VM.NICs)
	require.Len(t, plan.VM.Disks, 1)

	m.delete(t)
	requirePlanAgrees(t, plan, m.awaitRemoved(t))
	require.True(t, shared.Cloud.Volume(plan.VM.Disks[0]).Deleted)
	require.Len(t, m.events(journal.PodDeletionBegan), plan.Drain.Evictions())
}

func (c *cluster) testBlockedWorkersPlan(t *testing.T) {
	m := c.add(t, lab.MachineSpec{Name: "budgeted"})
	pod := plannedNames(m.addPods(t, lab.PodSpec{App: "ledger"})...)[0]
	budget, err := c.AddBudget(t.Context(), "ledger", 1)
	require.NoError(t, err)
	plan := m.plan(t, 3)
	require.Equal(t, []teardown.Budget{{Name: "default/ledger", Pods: []string{pod}, Healthy: 1, Needed: 1, Unowned: 1, Blocks: true}}, plan.Drain.Budgets)

	m.delete(t)
	foreseen := plan.FirstBlocked()
	m.awaitBlocked(t, foreseen.Step, foreseen.Blocker.Reason, pod, "budget ledger")
	require.NoError(t, c.Workload.Client.Delete(t.Context(), budget))
	foreseen.State = teardown.Done
	requirePlanAgrees(t, plan, m.awaitRemoved(t))
}

func (c *cluster) testControlPlanesPlan(t *testing.T) {
	planes := c.livePlanes(t)
	down, m := planes[1], planes[2]
	require.NoError(t, planes[0].Lead(t.Context()))
	plan := m.plan(t, 0)
	require.Equal(t, []teardown.PoolFacts{{ID: c.RuleID, Attached: true, Others: 2}}, plan.Balancers)
	require.Equal(t, []int{3, 2, 2}, []int{plan.Etcd.Voters, plan.Etcd.Needed, plan.Etcd.HealthyOthers})

	down.loseMember(t)
	blocked := m.plan(t, 3)
	require.Equal(t, 1, blocked.Etcd.HealthyOthers)
	c.requireMembersOf(t, planes...)
	m.delete(t)
	foreseen := blocked.FirstBlocked()
	require.Equal(t, teardown.ReasonQuorum, foreseen.Blocker.Reason)
	m.awaitBlocked(t, foreseen.Step, foreseen.Blocker.Reason, foreseen.Blocker.What)

	require.NoError(t, down.StartEtcd(t.Context()))
	run := m.awaitRemoved(t)
	requirePlanAgrees(t, plan, run)
	requireOutcome(t, run, teardown.LeaveEtcd, teardown.Done, plan.Etcd.Member)
	c.requireMembersOf(t, planes[:2]...)
}

func (c *cluster) addUnheld(t *testing.T, name string) machine {
	added, err := c.AddMachine(t.Context(), lab.MachineSpec{Name: name})
	require.NoError(t, err)
	return c.follow(t, added)
}

// awaitObserved waits until the machine has one run, which only observed, and which passes check.
func (m machine) awaitObserved(t *testing.T, check func(runs.Run) bool) (run runs.Run) {
	t.Helper()
	eventually(t, "an observed run of "+m.Name+" is recorded", func() error {
		all, err := runs.List(t.Context(), temporal, runs.Filter{IDPrefix: m.target.WorkflowID(), Closed: 10})
		if err != nil || len(all) == 0 {
			return expect(false, "there is none (%v)", err)
		}
		require.Len(t, all, 1)
		run = all[0]
		return expect(check(run), "it is %+v", run)
	})
	require.True(t, run.Observed)
	require.NotEqual(t, m.target.WorkflowID(), run.WorkflowID)
	return run
}

func (c *cluster) testObserving(t *testing.T) {
	viewer, ended := shared.DecomWith().As(lab.Viewer), func(run runs.Run) bool { return !run.Open() }
	starter := c.startWith(t, viewer, "starter")
	late, stuck, hung := c.addUnheld(t, "late"), c.addUnheld(t, "stuck"), c.addUnheld(t, "hung")
	awaitLog(t, starter, "Starter is watching Machines")
	late.delete(t)
	// The hook keeps Cluster API from acting, so that any disruption would be decom's.
	stuck.addPods(t, lab.PodSpec{})
	letGo := stuck.annotate(t, foreignDrainHook)
	require.Contains(t, stuck.plan(t, 3).Notes[0], "decom.dev/mode=enforce")

	// No worker looks before this Machine is gone.
	late.awaitObserved(t, runs.Run.Open)
	late.requireGone(t)
	c.startWith(t, viewer, "worker")
	run := late.awaitObserved(t, ended)
	require.Contains(t, run.Stopped, "seen too late")
	requireOutcome(t, run, teardown.Drain, teardown.Skipped, "not seen")

	stuck.delete(t)
	hung.hang(t, lab.CuredByReboot)
	withdraw := hung.askByHand(t)
	first := stuck.awaitObserved(t, ended)
	require.Equal(t, runs.Observed, first.State)
	recordHistory(t, "observed", first)
	requireOutcome(t, first, teardown.Drain, teardown.Blocked, "evict 1 Pod")
	require.Contains(t, first.Outcome(teardown.Drain).Blocker.What, foreignDrainHook)
	requireOutcome(t, first, teardown.DestroyVM, teardown.Done, "would destroy VM "+stuck.VMID)
	requireOutcome(t, hung.awaitObserved(t, ended), teardown.Reboot, teardown.Done, "would try a soft reboot")
	require.Contains(t, decom(t, "status", "-n", c.Namespace, stuck.Name).Stdout, "would destroy VM "+stuck.VMID)

	// A new starter meets both triggers again as it starts, and so before the third.
	starter.Kill()
	starter = c.startWith(t, viewer, "starter")
	last := c.addUnheld(t, "last")
	awaitLog(t, starter, "Starter is watching Machines")
	last.delete(t)
	last.awaitObserved(t, ended)
	require.Equal(t, first.RunID, stuck.awaitObserved(t, ended).RunID)
	hung.awaitObserved(t, ended)

	require.Empty(t, c.wireCalls(cloudstack.Call.Changes))
	require.True(t, slices.ContainsFunc(c.wireCalls(func(cloudstack.Call) bool { return true }), func(call cloudstack.Call) bool { return call.Mentions(hung.VMID) }))
	require.Empty(t, marks(stuck.annotations(t)))
	require.False(t, stuck.touched())
	withdraw()
	// Cluster API's own drain would take 20 s.
	stuck.annotate(t, clusterv1.ExcludeNodeDrainingAnnotation)
	letGo()
	stuck.requireGone(t)
	stuck.requireDestroyedBy(t, journal.Provider)
	after := stuck.awaitAftermath(t)
	require.Equal(t, teardown.Resource{ID: stuck.VMID, State: teardown.Gone, RemovedBy: teardown.Native, SeenGone: after.Read}, *after.VM)
	require.Empty(t, after.Leftovers)
}
