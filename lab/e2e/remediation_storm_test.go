//go:build e2e

package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/api/v1alpha1"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
)

// checkAll adds the health checks side by side, since each takes up to a pass of its controller.
func checkAll(t *testing.T, machines []machine) {
	t.Helper()
	errs := make(chan error, len(machines))
	for _, m := range machines {
		go func() {
			_, err := m.cluster.AddHealthCheck(t.Context(), lab.HealthCheckSpec{Only: m.Machine, Policy: &v1alpha1.Policy{}})
			errs <- err
		}()
	}
	for range machines {
		require.NoError(t, <-errs)
	}
}

func testStorm(t *testing.T) {
	c := startCluster(t, lab.ClusterSpec{Name: "storm", Workers: 6, Owners: true})
	curable := []machine{c.follow(t, c.Worker(1)), c.follow(t, c.Worker(2)), c.follow(t, c.Worker(3))}
	doomed := c.follow(t, c.Worker(4))
	allowReboot := doomed.annotate(t, skipRebootAnnotation)
	all := append(slices.Clone(curable), doomed)
	for _, m := range all {
		m.hang(t, lab.CuredByReboot)
	}
	checkAll(t, all)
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
