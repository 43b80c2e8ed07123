//go:build e2e

package e2e

import (
	"cmp"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
)

// workerCases each get a worker of the MachineDeployment.
type workerCases map[string]func(machine, *testing.T)

// The storm's cluster shares this test's slot, since the other spends most of its time watching a cured machine.
func TestRemediatingWorkers(t *testing.T) {
	parallelIdle(t)
	together(t, subtests{
		"among healthy Nodes": testWorkersAmongHealthyNodes,
		"nothing starts while most Nodes are down, and then two reboots at a time": testStorm,
	})
}

func testWorkersAmongHealthyNodes(t *testing.T) {
	owned := workerCases{
		"a hung one is rebooted and kept":                     machine.testHungWorker,
		"a stopped one is started":                            machine.testStoppedWorker,
		"one that stays broken is rebooted and then replaced": machine.testStaysBroken,
		"a deletion takes over in mid-reboot":                 machine.testDeletionInMidReboot,
		"one that is deleting already is not rebooted":        machine.testRequestWhileDeleting,
		"a budget gives way only once the VM is off":          machine.testForcedDrain,
		"one whose request goes without a verdict is Ready":   machine.testVerdictLeftBehind,
	}
	maps.Copy(owned, skipCases())
	c := newCluster(t, lab.ClusterSpec{Name: "repair", Workers: len(owned), Owners: true, Mode: lab.Enforce})
	cases := subtests{
		"an ownerless one with no Node is deleted on request": c.testOwnerlessWithoutNode,
		"the only control plane is kept, as its KCP answers":  c.testOnlyControlPlane,
	}
	c.addHealthyNodes(t, len(owned)+len(cases))
	c.start(t, "run", "--max-concurrent-reboots", "100")
	c.awaitHeld(t)
	n := 0
	for name, test := range owned {
		n++
		worker := c.Worker(n)
		cases[name] = func(t *testing.T) { test(c.follow(t, worker), t) }
	}
	together(t, cases)
	c.awaitSettled(t)
}

func (m machine) testHungWorker(t *testing.T) {
	m.addPods(t, lab.PodSpec{})
	before := m.bootID(t)
	m.hang(t, lab.CuredByReboot)
	m.check(t, v1alpha1.Policy{})

	run := m.awaitKept(t)
	requireOutcome(t, run, teardown.Reboot, teardown.Done, "cured by 1 reboot")
	require.NotEqual(t, before, m.bootID(t))
	require.Equal(t, []string{rebootCommand}, m.changes())
	t.Logf("the run took %s", run.Finished.Sub(run.Started))
	recordHistory(t, "cured", run)
	m.requireStillKept(t, run)
}

func (m machine) testStoppedWorker(t *testing.T) {
	m.cluster.WatchHangAnnotations()
	patch(t, m.Object(), `{"metadata":{"annotations":{%q:"stopped"}}}`, lab.HangAnnotation)
	m.check(t, v1alpha1.Policy{})
	m.awaitKept(t)
	require.Equal(t, []string{startCommand}, m.changes())
}

// A health check takes its verdict back only in the pass that deletes the request, so it never does here.
func (m machine) testVerdictLeftBehind(t *testing.T) {
	m.reportNotReady(t)
	check := m.check(t, v1alpha1.Policy{RequireApproval: true})
	m.awaitBlocked(t, teardown.Assess, teardown.ReasonApproval)
	resume := pause(t, check)
	eventually(t, "the health check is paused", func() error {
		err := management.Get(t.Context(), client.ObjectKeyFromObject(check), check)
		return cmp.Or(err, expect(meta.IsStatusConditionTrue(check.Status.Conditions, clusterv1.PausedCondition), "it is not"))
	})
	require.NoError(t, m.SetReachable(t.Context(), true))
	m.awaitCondition(t, clusterv1.MachineNodeReadyCondition)

	require.NoError(t, management.Delete(t.Context(), m.request()))
	resume()
	m.awaitKept(t)
	m.awaitCondition(t, clusterv1.MachineReadyCondition)
	require.Empty(t, m.changes())
}

func (m machine) testStaysBroken(t *testing.T) {
	policy := shortTimeoutPolicy()
	policy.MaxReboots = new(int32(2))
	m.hang(t, lab.StaysBroken)
	m.check(t, policy)
	m.awaitPhase(t, "Rebooting")

	run := m.awaitReplaced(t)
	require.Equal(t, []string{rebootCommand, rebootCommand, destroyCommand}, m.changes())
	m.requireOrder(t, journal.VMRebooted, journal.NodeCordoned, journal.VMDestroyed)
	requireOutcome(t, remediationSteps(run), teardown.Reboot, teardown.Done, "not cured by 2 reboots")
	requireOutcome(t, run, teardown.HandOver, teardown.Done, "handed to MachineSet")
	require.Equal(t, teardown.ByHealthCheck, run.Receipt.Cause.Kind)
	recordHistory(t, "replaced", run)
}

func (m machine) testDeletionInMidReboot(t *testing.T) {
	m.hang(t, lab.IgnoresReboots)
	m.check(t, v1alpha1.Policy{})
	began := m.awaitStep(t, teardown.Reboot, "a new boot ID")
	m.recordOpen(t, "reboot")

	m.delete(t)
	run := m.awaitReplaced(t)
	require.Equal(t, began.RunID, run.RunID)
	requireOutcome(t, remediationSteps(run), teardown.Reboot, teardown.Skipped, "deletion takes over")
	require.Equal(t, teardown.ByDirectDeletion, run.Receipt.Cause.Kind)
	recordHistory(t, "taken-over", run)
	require.Equal(t, []string{rebootCommand, destroyCommand}, m.changes())
}

func (m machine) testRequestWhileDeleting(t *testing.T) {
	allowDrain := m.annotate(t, foreignDrainHook)
	m.delete(t)
	m.hang(t, lab.CuredByReboot)
	m.check(t, v1alpha1.Policy{})
	eventually(t, "the health check makes its request", func() error { return management.Get(t.Context(), m.Key(), m.request()) })
	never(t, "a reboot", func() bool { return len(m.changes()) > 0 })

	allowDrain()
	requireOutcome(t, m.awaitRemoved(t), teardown.Reboot, teardown.Skipped, "already deleting")
	require.Equal(t, []string{destroyCommand}, m.changes())
}

func (m machine) testForcedDrain(t *testing.T) {
	pod := m.addPods(t, lab.PodSpec{App: "forced"})[0]
	_, err := m.cluster.AddBudget(t.Context(), "forced", 1)
	require.NoError(t, err)
	m.annotate(t, skipRebootAnnotation)
	m.hang(t, lab.StaysBroken)
	m.check(t, v1alpha1.Policy{ForceDrainWhenOff: true})
	m.awaitTakeover(t)
	m.awaitBlocked(t, teardown.Drain, teardown.ReasonEviction, "default/"+pod.Name, "budget forced")
	never(t, "the Pod or the VM goes", func() bool { return len(m.events(journal.PodDeletionBegan, journal.VMDestroyed)) > 0 })

	require.NoError(t, m.StopVM(t.Context()))
	m.awaitReplaced(t)
	m.requireOrder(t, journal.VMStopped, journal.PodDeletionBegan)
}
