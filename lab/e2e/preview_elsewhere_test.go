//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/check"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab/gardener"
)

// These run inside the tests of the other machine APIs, whose clusters cost too much to start twice.

// testPlanAndCheck needs a shoot of its own, since the check asks the cloud about any one Machine.
func (s *shoot) testPlanAndCheck(t *testing.T) {
	m := s.add(t, gardener.MachineSpec{Name: "planned"})
	awaitPoller(t, s.seed.API.Client, s.Namespace)
	found := checkWith(t, s.seed.Decom, 0, "--service-accounts", "-n", s.Namespace, "--task-queue", s.Namespace)
	found.require(t, check.Cloud, check.Passed, "")
	plan := planWith(t, s.seed.Decom, m.run.target, 0)
	require.Equal(t, m.nics(), plan.VM.NICs)
	refused := decomWith(t, s.seed.Decom, "replace", "-n", s.Namespace, m.run.target.Name, "--yes")
	require.Equal(t, 1, refused.ExitCode)
	require.Contains(t, refused.Stderr, "works only on Cluster API")
	m.delete(t)
	requirePlanAgrees(t, plan, m.awaitRemoved(t, runs.Done))
	require.Empty(t, m.changed())
}

func (c openShiftCluster) testPlanAndCheck(t *testing.T) {
	awaitPoller(t, c.API.Client, c.Name)
	found := checkWith(t, c.Decom, 0, "--service-accounts", "--task-queue", c.Name)
	found.require(t, check.Etcd, check.Passed, "3 members")
	found.require(t, check.Cloud, check.Passed, "")

	m := c.masters(t)[0]
	plan := planWith(t, c.Decom, m.run.target, 3)
	blocked := plan.FirstBlocked()
	require.Equal(t, teardown.DetachLB, blocked.Step)
	require.Equal(t, teardown.ReasonEtcdOperator, blocked.Blocker.Reason)
	require.Contains(t, blocked.Blocker.What, "until a replacement votes")
	require.Contains(t, decomWith(t, c.Decom, "reboot", "-n", m.run.target.Namespace, m.run.target.Name, "--yes").Stderr, "works only on Cluster API")
	require.False(t, m.disrupted())
}
