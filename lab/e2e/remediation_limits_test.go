//go:build e2e

package e2e

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
)

func TestRemediationInHardTimes(t *testing.T) {
	parallel(t)
	together(t, subtests{
		"a storm, and then a killed worker":                    testStormAndCrashes,
		"a small cluster in a cloud with no adapter is mended": testCloudWithoutAdapter,
	})
}

func testStormAndCrashes(t *testing.T) {
	c := newCluster(t, lab.ClusterSpec{Name: "storm", Workers: 6, Owners: true, Mode: lab.Enforce})
	c.start(t, "starter")
	c.awaitHeld(t)
	inOrder(t, "nothing starts while most Nodes are down, and then two reboots at a time", c.testStorm)
	inOrder(t, "a worker killed around the reboot call causes exactly one reboot", c.testKilledAroundReboot)
}

// checkAll adds the health checks side by side, since each takes up to a pass of its controller.
func checkAll(t *testing.T, policy v1alpha1.Policy, machines ...machine) {
	t.Helper()
	errs := make(chan error, len(machines))
	for _, m := range machines {
		go func() {
			_, err := m.cluster.AddHealthCheck(t.Context(), lab.HealthCheckSpec{Only: m.Machine, Policy: &policy})
			errs <- err
		}()
	}
	for range machines {
		require.NoError(t, <-errs)
	}
}

func (c *cluster) testStorm(t *testing.T) {
	c.start(t, "worker")
	curable := []machine{c.follow(t, c.Worker(1)), c.follow(t, c.Worker(2)), c.follow(t, c.Worker(3))}
	doomed := c.follow(t, c.Worker(4))
	allowReboot := doomed.annotate(t, skipRebootAnnotation)
	all := append(slices.Clone(curable), doomed)
	for _, m := range all {
		m.hang(t, lab.CuredByReboot)
	}
	checkAll(t, v1alpha1.Policy{}, all...)
	for _, m := range curable {
		m.awaitBlocked(t, teardown.Assess, teardown.ReasonStorm, "4 of the cluster's 7 Nodes")
	}
	doomed.awaitBlocked(t, teardown.HandOver, teardown.ReasonStorm, "4 of the cluster's 7 Nodes")
	never(t, "a reboot or a hand-over", func() bool {
		return slices.ContainsFunc(all, func(m machine) bool { return m.touched() || m.handedOver(t) })
	})

	jobs := shared.Cloud.Inject(cloudstack.Fault{Account: c.Account.Name, Command: rebootCommand, Effect: cloudstack.HoldJob})
	defer jobs.Clear()
	allowReboot()
	require.NoError(t, doomed.Recover(t.Context()))
	eventually(t, "two reboots are under way", func() error { return expect(jobs.Hits() >= 2, "there are %d", jobs.Hits()) })
	third := slices.IndexFunc(curable, func(m machine) bool { return len(m.restarts()) == 0 })
	require.GreaterOrEqual(t, third, 0, "all three are rebooting")
	curable[third].awaitBlocked(t, teardown.Assess, teardown.ReasonStorm, "2 reboots under way")
	never(t, "a third reboot", func() bool { return jobs.Hits() > 2 })

	jobs.Clear()
	for _, m := range curable {
		m.awaitKept(t)
		require.Equal(t, []string{rebootCommand}, m.changes())
	}
	doomed.awaitKept(t)
	require.Empty(t, doomed.changes())
}

func (c *cluster) testKilledAroundReboot(t *testing.T) {
	served, lost := c.follow(t, c.Worker(5)), c.follow(t, c.Worker(6))
	// The worker dies waiting for both replies. One call is carried out after that, and the other never.
	calls := map[machine]*cloudstack.InjectedFault{
		served: served.inject(t, cloudstack.Fault{Command: rebootCommand, Delay: 8 * time.Second, Effect: cloudstack.DropReply, Times: 1}),
		lost:   lost.inject(t, cloudstack.Fault{Command: rebootCommand, Delay: 8 * time.Second, Effect: cloudstack.Fail, Times: 1}),
	}
	machines := slices.Collect(maps.Keys(calls))
	for _, m := range machines {
		m.hang(t, lab.CuredByReboot)
	}
	policy := shortTimeoutPolicy()
	policy.RebootTimeout.Duration *= 2
	checkAll(t, policy, machines...)
	for _, m := range machines {
		m.awaitRun(t, "is open", runs.Run.Open)
	}

	worker := c.start(t, "worker")
	for _, call := range calls {
		awaitSignal(t, "the reboot call arrives", call.Hit())
	}
	worker.Kill()
	c.start(t, "worker")
	for _, m := range machines {
		run := m.awaitKept(t)
		require.Equal(t, 1, m.VM().Reboots)
		requireOutcome(t, run, teardown.Reboot, teardown.Done, "cured by 1 reboot")
	}
	require.Equal(t, []string{rebootCommand}, served.restarts())
	require.Equal(t, []string{rebootCommand, hardReboot}, lost.restarts())
}
