//go:build e2e

package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/aws"
	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/openshift"
)

func TestOnOpenShift(t *testing.T) {
	parallel(t)
	together(t, subtests{"deletions": testOpenShiftDeletions, "in a rollout that never ends": testOpenShiftSweep})
}

func testOpenShiftDeletions(t *testing.T) {
	c := newOpenShift(t, openshift.Spec{Name: "shift", Masters: 3})
	backup := []openshift.Hook{backupLifecycleHook}
	added, err := c.AddMachine(t.Context(), openshift.MachineSpec{Name: c.Name + "-hooked", Hooks: openshift.Hooks{PreDrain: backup, PreTerminate: backup}})
	require.NoError(t, err)
	masters, hooked := c.masters(t), c.follow(t, added)
	live, deleting, invalid := c.addHeldByRelease(t, "live"), c.addHeldByRelease(t, "deleting"), c.addHeldByRelease(t, "stays-invalid")
	deleting.delete(t)
	mend := invalid.breakProviderSpec(t)
	require.NoError(t, c.API.InstallCRDs(t.Context(), lab.OldClusterAPICRDs()...))
	installCustomSteps(t, c.API)
	decom := c.startDecom(t)

	inOrder(t, "an old Cluster API is left out", func(t *testing.T) { awaitLog(t, decom, "WARN", "Cluster API is left out", "older than v1.11") })
	inOrder(t, "a live Machine changes to the new hooks", live.testChangeOfHooks)
	inOrder(t, "a deleting Machine is served under the former hooks", deleting.testDeletionUnderFormerHooks)
	inOrder(t, "hooks are placed beside other owners'", func(t *testing.T) {
		hooked.requireHeldBeside(t, backup, backup)
		for _, m := range masters {
			m.requireHeldBeside(t, []openshift.Hook{openshift.OperatorHook()}, nil)
		}
	})
	inOrder(t, "a plan and a check change nothing", c.testPlanAndCheck)
	together(t, subtests{
		"a worker waits for other owners' hooks":            hooked.testHookedWorker,
		"an instance that is gone is cleaned up after":      c.testInstanceAlreadyGone,
		"custom steps run at each point":                    c.testCustomSteps,
		"a master is replaced":                              func(t *testing.T) { c.testMasterReplacement(t, masters) },
		"an invalid providerSpec blocks until it is mended": c.testInvalidProviderSpec,
	})
	inOrder(t, "an uninstall names an invalid providerSpec, and clears the other Machines", func(t *testing.T) {
		c.testUninstall(t, decom, invalid, mend, live, masters[0], masters[1])
	})
}

func (m openShiftMachine) requireHeldBeside(t *testing.T, preDrain, preTerminate []openshift.Hook) {
	t.Helper()
	object := m.object(t)
	require.ElementsMatch(t, append(slices.Clone(preDrain), decomLifecycleHook), object.Spec.Hooks.PreDrain)
	require.ElementsMatch(t, append(slices.Clone(preTerminate), decomLifecycleHook), object.Spec.Hooks.PreTerminate)
	require.ElementsMatch(t, []string{"machine.machine.openshift.io", openShiftFinalizer}, object.Finalizers)
}

func (m openShiftMachine) testHookedWorker(t *testing.T) {
	m = m.cluster.follow(t, m.Machine)
	letStop := m.addSlowPod(t)
	m.attachENI(aws.Interface{Tags: map[string]string{cniTag: m.InstanceID}})

	m.delete(t)
	m.run.awaitBlocked(t, teardown.Drain, teardown.ReasonForeignHook, backupLifecycleHook.Name)
	require.False(t, m.disrupted())
	// This is why the hooks have to be there beforehand.
	require.ErrorContains(t, m.Edit(t.Context(), func(o *openshift.Object) {
		o.Spec.Hooks.PreTerminate = append(o.Spec.Hooks.PreTerminate, openshift.Hook{Name: "late", Owner: "test"})
	}), "cannot be added")

	m.edit(t, func(o *openshift.Object) { o.Spec.Hooks.PreDrain = withoutBackupHook(o.Spec.Hooks.PreDrain) })
	m.awaitEvent(t, journal.PodDeletionBegan)
	require.Contains(t, m.object(t).Spec.Hooks.PreTerminate, decomLifecycleHook)
	letStop()
	m.run.awaitBlocked(t, teardown.DestroyVM, teardown.ReasonForeignHook, backupLifecycleHook.Name)
	require.Equal(t, openshift.Hooks{PreTerminate: []openshift.Hook{backupLifecycleHook}}, m.object(t).Spec.Hooks)
	require.Equal(t, aws.Running, m.Instance().State)

	m.edit(t, func(o *openshift.Object) { o.Spec.Hooks.PreTerminate = nil })
	run := m.awaitRemoved(t)
	m.requireOrder(t, journal.NodeCordoned, journal.PodGone, journal.VMDestroyed)
	require.Equal(t, teardown.Skipped, run.Outcome(teardown.DetachLB).State)
	require.Equal(t, teardown.Native, run.Outcome(teardown.Drain).Actor)
	require.Equal(t, teardown.Native, run.Outcome(teardown.DestroyVM).Actor)
}

func (c openShiftCluster) testInstanceAlreadyGone(t *testing.T) {
	m := c.add(t, openshift.MachineSpec{Name: c.Name + "-gone"})
	tags := map[string]string{cniTag: m.InstanceID}
	m.attachENI(aws.Interface{Tags: tags})
	managed := m.attachENI(aws.Interface{Tags: tags, RequesterManaged: true})
	require.NoError(t, m.Terminate(t.Context()))
	eventually(t, "the Machine has failed", func() error { return expect(m.object(t).Status.Phase == openshift.Failed, "not yet") })
	require.Len(t, m.interfaces(), 2)

	m.delete(t)
	run := m.awaitRemoved(t, managed)
	require.Equal(t, runs.LeftOver, run.State)
	require.Equal(t, []string{managed}, run.Outcome(teardown.DeleteNICs).Leftovers)
}

func (c openShiftCluster) testStockCredentials(t *testing.T) {
	m := c.add(t, openshift.MachineSpec{Name: c.Name + "-stock"})
	unseen := m.attachENI(aws.Interface{Tags: map[string]string{cniTag: m.InstanceID}})

	m.delete(t)
	run := m.awaitRemoved(t, unseen)
	outcome := run.Outcome(teardown.DeleteNICs)
	require.NotEqual(t, teardown.Done, outcome.State)
	require.Contains(t, outcome.Summary, "ec2:DescribeNetworkInterfaces")
}

func (c openShiftCluster) testMasterReplacement(t *testing.T, masters []openShiftMachine) {
	m := c.follow(t, masters[2].Machine)
	m.attachENI(aws.Interface{Tags: map[string]string{cniTag: m.InstanceID}})
	m.attachENI(aws.Interface{Tags: m.Instance().Tags})
	masters[0].attachENI(aws.Interface{Tags: masters[0].Instance().Tags})
	neighbours := masters[0].interfaces()
	m.addSlowPod(t)()

	m.delete(t)
	m.awaitReplacementWanted(t)
	spec := m.Replacement()
	spec.Annotations = map[string]string{openshift.HoldLearnerAnnotation: ""}
	replacement := c.add(t, spec)
	replacement.awaitEvent(t, journal.MemberAdded)
	never(t, "it is disrupted while its replacement is only a learner", m.disrupted)

	replacement.edit(t, func(o *openshift.Object) { delete(o.Annotations, openshift.HoldLearnerAnnotation) })
	run := m.awaitRemoved(t)
	require.True(t, replacement.awaitEvent(t, journal.MemberPromoted).Before(m.awaitEvent(t, journal.LeftRule)))
	m.requireOrder(t, journal.LeftRule, journal.NodeCordoned, journal.PodGone, journal.VMDestroyed)
	m.requireDetachedByDecom(t)
	m.requireLeftToOperator(t)
	require.Equal(t, neighbours, masters[0].interfaces())
	c.requireVoters(t, masters[0], masters[1], replacement)
	recordHistory(t, "openshift-master", run)
}

func (m openShiftMachine) awaitReplacementWanted(t *testing.T) {
	t.Helper()
	m.run.awaitBlocked(t, teardown.DetachLB, teardown.ReasonEtcdOperator, "replacement")
	require.Contains(t, m.object(t).Spec.Hooks.PreDrain, openshift.OperatorHook())
	require.False(t, m.disrupted())
}
