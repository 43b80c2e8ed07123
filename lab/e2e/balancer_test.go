//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
)

const detachCommand = "removeFromLoadBalancerRule"

func isBalancerCall(call cloudstack.Call) bool { return strings.Contains(call.Command, "LoadBalancer") }

// addPlane adds a control-plane Machine that is in the rule but never joins, and so costs no servers.
func (c *cluster) addPlane(t *testing.T, name string) machine {
	t.Helper()
	return c.add(t, lab.MachineSpec{Name: name, ControlPlane: true, Stage: lab.NoNode})
}

func (c *cluster) removeWithoutBalancerCall(t *testing.T, m machine, reason string) {
	t.Helper()
	before := len(c.wireCalls(isBalancerCall))
	m.delete(t)
	requireOutcome(t, m.awaitRemoved(t), teardown.DetachLB, teardown.Skipped, reason)
	require.Empty(t, c.wireCalls(isBalancerCall)[before:])
}

func TestANetworkWithNoLoadBalancerGetsNoBalancerCall(t *testing.T) {
	parallel(t)
	for network, reason := range map[lab.Network]string{lab.Shared: "is not isolated", lab.Routed: "is routed"} {
		t.Run(string(network), func(t *testing.T) {
			c := startCluster(t, lab.ClusterSpec{Name: string(network), Network: network})
			c.removeWithoutBalancerCall(t, c.addPlane(t, "plane"), reason)
		})
	}
}

func TestTheLoadBalancer(t *testing.T) {
	parallel(t)
	c := newCluster(t, lab.ClusterSpec{Name: "balancer", Mode: lab.Enforce})
	c.start(t, "starter")

	inOrder(t, "stays without a machine that the provider puts back", c.testProviderPutsBack)
	c.start(t, "worker", "--detach-settle", "200ms")
	inOrder(t, "is not asked to drop a VM that is no member", func(t *testing.T) {
		m := c.addPlane(t, "outsider")
		patch(t, m.InfraObject(), `{"metadata":{"annotations":{"lab.decom.dev/stuck":""}}}`)
		shared.Cloud.Detach(c.RuleID, m.VMID)
		m.delete(t)
		requireOutcome(t, m.awaitRemoved(t), teardown.DetachLB, teardown.Done, "was not in load balancer")
		require.Equal(t, []string{destroyCommand}, m.changes())
	})
	inOrder(t, "follows the label of a CloudStackMachine that is deleted alone", c.testRoleOfInfraMachine)
	inOrder(t, "is not called with an empty rule ID", func(t *testing.T) {
		m := c.addPlane(t, "ruleless")
		require.NoError(t, management.Status().Patch(t.Context(), c.IsolatedNetwork(), mergePatch(`{"status":{"loadBalancerRuleID":""}}`)))
		c.removeWithoutBalancerCall(t, m, "has no load-balancer rule")
	})
	inOrder(t, "is not called once the network object is gone", func(t *testing.T) {
		m := c.addPlane(t, "networkless")
		require.NoError(t, management.Delete(t.Context(), c.IsolatedNetwork()))
		c.removeWithoutBalancerCall(t, m, "is gone")
	})

	require.Equal(t, []string{"balancer-cp-1"}, c.RuleMembers())
	require.Empty(t, c.wireCalls(func(call cloudstack.Call) bool {
		return call.Mentions(c.RuleID) && !strings.HasPrefix(call.Command, "list") && call.Command != detachCommand
	}), "the rule itself is never changed or deleted")
}

// testProviderPutsBack lets one stale pass land while the step still watches, and another after it has ended.
func (c *cluster) testProviderPutsBack(t *testing.T) {
	c.start(t, "worker", "--detach-settle", "8s")
	stall := func(t *testing.T, name string) (m machine, putBack func()) {
		m = c.addPlane(t, name)
		pass := m.StallReconcile()
		t.Cleanup(pass.Release)
		awaitSignal(t, "a pass of the provider is under way", pass.Reached())
		return m, func() {
			pass.Release()
			awaitSignal(t, "the pass ends", pass.Passed())
			eventually(t, "the VM was put back and has left again", func() error {
				return expect(len(m.events(journal.LeftRule)) == 2, "the journal has %v", m.events())
			})
		}
	}

	together(t, subtests{
		"before the step ends": func(t *testing.T) {
			m, putBack := stall(t, "early")
			m.delete(t)
			m.awaitEvent(t, journal.LeftRule)
			putBack()
			run := m.awaitRemoved(t)
			reported := run.Outcome(teardown.DetachLB).Finished
			require.True(t, reported.After(m.events(journal.LeftRule)[1].Time), "the step reported a detach that did not hold")
		},
		"after the step has ended": func(t *testing.T) {
			m, putBack := stall(t, "late")
			allowDestroy := m.annotate(t, foreignTerminateHook)
			m.delete(t)
			m.awaitBlocked(t, teardown.DestroyVM, teardown.ReasonForeignHook)
			putBack()
			m.Reconcile()
			never(t, "a new pass puts it back", func() bool { return slices.Contains(c.RuleMembers(), m.VMName) })
			allowDestroy()
			m.awaitRemoved(t)
		},
	})
}

// testRoleOfInfraMachine makes the two objects disagree, so that only the right label gives the right answer.
func (c *cluster) testRoleOfInfraMachine(t *testing.T) {
	const unlabel = `{"metadata":{"labels":{"` + clusterv1.MachineControlPlaneLabel + `":null}}}`
	deleteInfra := func(t *testing.T, m machine) {
		provider := m.HoldDelete()
		defer provider.Release()
		require.NoError(t, management.Delete(t.Context(), m.InfraObject()))
		m.awaitStep(t, teardown.DestroyVM, m.VMID)
		provider.Release()
		require.Equal(t, runs.Done, m.awaitClosed(t).State)
		m.requireDestroyedBy(t, journal.Provider)
	}

	plane := c.addPlane(t, "labelled")
	patch(t, plane.Object(), unlabel)
	deleteInfra(t, plane)
	require.Equal(t, []string{detachCommand}, plane.changes())

	worker := c.addPlane(t, "unlabelled")
	patch(t, worker.InfraObject(), unlabel)
	before := len(c.wireCalls(isBalancerCall))
	deleteInfra(t, worker)
	require.Empty(t, c.wireCalls(isBalancerCall)[before:])

	plane.delete(t)
	worker.delete(t)
	plane.awaitRemoved(t)
	worker.awaitRemoved(t)
}
