//go:build e2e

package e2e

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
)

// workerCases each get a worker of the MachineDeployment.
type workerCases map[string]func(machine, *testing.T)

func TestRemediatingWorkers(t *testing.T) {
	parallel(t)
	owned := workerCases{
		"a hung one is rebooted and kept":                       machine.testHungWorker,
		"a stopped one is started":                              machine.testStoppedWorker,
		"one that ignores a soft reboot gets a hard one":        machine.testHardReboot,
		"one that stays broken is rebooted and then replaced":   machine.testStaysBroken,
		"a reboot with no new boot ID does not count":           machine.testUnprovenReboot,
		"one that relapses is replaced":                         machine.testRelapse,
		"one that the cloud refuses to reboot is replaced":      machine.testRefusedReboot,
		"a deletion takes over in mid-reboot":                   machine.testDeletionInMidReboot,
		"one that is deleting already is not rebooted":          machine.testRequestWhileDeleting,
		"a budget holds on a VM that is off without the opt-in": machine.testBudgetWithoutOptIn,
		"a budget gives way only once the VM is off":            machine.testForcedDrain,
		"none is handed over without a health check's verdict":  machine.testRequestWithoutCheck,
	}
	maps.Copy(owned, skipCases())
	c := newCluster(t, lab.ClusterSpec{Name: "repair", Workers: len(owned), Owners: true, Mode: lab.Enforce})
	cases := subtests{
		"an ownerless one is reported and kept":               c.testOwnerless,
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

func (m machine) testHardReboot(t *testing.T) {
	m.hang(t, lab.CuredByForcedReboot)
	m.check(t, shortTimeoutPolicy())
	requireOutcome(t, m.awaitKept(t), teardown.Reboot, teardown.Done, "cured by 1 reboot, the last of them a hard reboot")
	require.Equal(t, []string{rebootCommand, hardReboot}, m.restarts())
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
	recordHistory(t, "replaced", run)
}

func (m machine) testUnprovenReboot(t *testing.T) {
	m.hang(t, lab.IgnoresReboots)
	m.check(t, shortTimeoutPolicy())
	eventually(t, "the hard reboot is done", func() error { return expect(m.VM().Reboots == 2, "the cloud did %d", m.VM().Reboots) })
	require.Zero(t, m.awaitPhase(t, "Rebooting").Reboots)

	requireOutcome(t, remediationSteps(m.awaitReplaced(t)), teardown.Reboot, teardown.Skipped, "no new boot ID")
	require.Equal(t, []string{rebootCommand, hardReboot}, m.restarts())
}

func (m machine) testRelapse(t *testing.T) {
	m.hang(t, lab.CuredByReboot)
	m.check(t, v1alpha1.Policy{MaxReboots: new(int32(3))})
	m.awaitKept(t)

	m.hang(t, lab.CuredByReboot)
	requireOutcome(t, m.awaitReplaced(t), teardown.Assess, teardown.Done, "within the cool-down of 30m")
	require.Equal(t, []string{rebootCommand, destroyCommand}, m.changes())
}

func (m machine) testRefusedReboot(t *testing.T) {
	m.inject(t, cloudstack.Fault{Command: rebootCommand, Effect: cloudstack.Deny})
	m.hang(t, lab.CuredByReboot)
	m.check(t, shortTimeoutPolicy())
	refused := remediationSteps(m.awaitReplaced(t))
	requireOutcome(t, refused, teardown.Reboot, teardown.Skipped, "the cloud refuses to reboot it")
	require.NotContains(t, m.restarts(), hardReboot)
	require.Zero(t, m.VM().Reboots)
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

// failUnderBudget has a hung machine replaced whose Pod may not be evicted, and returns once that blocks the drain.
func (m machine) failUnderBudget(t *testing.T, app string, policy v1alpha1.Policy, vm cloudstack.State) (relax func()) {
	t.Helper()
	pod := m.addPods(t, lab.PodSpec{App: app})[0]
	budget, err := m.cluster.AddBudget(t.Context(), app, 1)
	require.NoError(t, err)
	m.annotate(t, skipRebootAnnotation)
	m.hang(t, lab.StaysBroken)
	shared.Cloud.SetState(m.VMID, vm)
	m.check(t, policy)
	m.awaitTakeover(t)
	m.awaitBlocked(t, teardown.Drain, teardown.ReasonEviction, "default/"+pod.Name, "budget "+app)
	return func() { require.NoError(t, m.cluster.Workload.Client.Delete(t.Context(), budget)) }
}

func (m machine) requirePodStays(t *testing.T) {
	t.Helper()
	never(t, "the Pod or the VM goes", func() bool { return len(m.events(journal.PodDeletionBegan, journal.VMDestroyed)) > 0 })
}

func (m machine) testBudgetWithoutOptIn(t *testing.T) {
	relax := m.failUnderBudget(t, "guarded", v1alpha1.Policy{}, cloudstack.Stopped)
	m.requirePodStays(t)
	relax()
	m.awaitReplaced(t)
}

func (m machine) testForcedDrain(t *testing.T) {
	m.failUnderBudget(t, "forced", v1alpha1.Policy{ForceDrainWhenOff: true}, cloudstack.Running)
	m.requirePodStays(t)
	require.NoError(t, m.StopVM(t.Context()))
	m.awaitReplaced(t)
	m.requireOrder(t, journal.VMStopped, journal.PodDeletionBegan)
}

func (m machine) testRequestWithoutCheck(t *testing.T) {
	// It keeps the other cases from taking this one's marks for strays.
	patch(t, m.Object(), `{"metadata":{"labels":{%q:"none"}}}`, lab.OwnCheckLabel)
	m.annotate(t, skipRebootAnnotation)
	m.hang(t, lab.StaysBroken)
	withdraw := m.askByHand(t)
	m.awaitBlocked(t, teardown.HandOver, teardown.ReasonOwner, "no health check has marked")
	require.False(t, m.handedOver(t))

	patch(t, m.Object(), `{"metadata":{"annotations":{%q:null}}}`, skipRebootAnnotation)
	require.NoError(t, m.Recover(t.Context()))
	withdraw()
	require.Equal(t, runs.Done, m.awaitKept(t).State)
}
