//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
)

func TestOnAProviderWithNoAdapter(t *testing.T) {
	parallel(t)
	c := startCloudCluster(t, lab.Plain, 2, func(machine) []string { return nil })
	refused := decom(t, "reboot", "-n", c.Namespace, c.Worker(1).Name, "--yes")
	require.Equal(t, 1, refused.ExitCode)
	require.Contains(t, refused.Stderr, "cannot reboot Machine "+c.Worker(1).Name+": decom cannot reboot it")
	c.runEveryCloudsCases(t, everyCloud{
		remediateWorker: c.requireReplacedWithoutReboot,
		remediatePlane:  c.requireReplacedWithoutReboot,
		deletePlane:     c.testPlainControlPlane,
	}, subtests{})
	require.Empty(t, c.wireCalls(func(cloudstack.Call) bool { return true }))
}

// requireReplacedWithoutReboot is all that a remediation can do without an adapter. The control planes have no owner.
func (c *cloudCluster) requireReplacedWithoutReboot(t *testing.T, m machine) {
	m.hang(t, lab.CuredByReboot)
	m.check(t, v1alpha1.Policy{DeleteOwnerless: m.ControlPlane})
	requireOutcome(t, c.awaitEnded(t, m), teardown.Assess, teardown.Done, "decom cannot reboot it")
	m.requireDestroyedBy(t, journal.Provider)
	require.Empty(t, m.rebootsByForce())
}

func (c *cloudCluster) testPlainControlPlane(t *testing.T) {
	m := c.follow(t, c.ControlPlane(2))
	m.addPods(t, lab.PodSpec{})
	m.delete(t)
	run := c.awaitEnded(t, m)
	m.requireOrder(t, journal.PodDeletionBegan, journal.MemberRemoved, journal.VMStopped)
	m.requireDestroyedBy(t, journal.Provider)
	c.requireFirstMembers(t, 1)
	for _, step := range []teardown.Step{teardown.DetachLB, teardown.DestroyVM, teardown.DeleteNICs} {
		requireOutcome(t, run, step, teardown.Skipped, "left to the provider")
	}
}
