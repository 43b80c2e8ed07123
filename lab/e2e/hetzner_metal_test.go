//go:build e2e

package e2e

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/hetzner"
	"github.com/decom/decom/lab/provider"
)

func TestOnHetznerBareMetal(t *testing.T) {
	parallelIdle(t)
	// Five machines hang at once, which may not be most of the Nodes. With no grace, any wish to destroy would show.
	c := startCloudCluster(t, lab.HetznerBareMetal, 8, hostLeftovers, "--hetzner-drain-time", hetznerDrainTime.String(), "--provider-grace", "1ms")
	tenant := c.Hetzner()
	c.requireHetznerReattaches(t, func(m *lab.Machine) hetzner.Target { return hetzner.Target{IP: m.IP.String()} })
	// Each has the number of a dedicated server, and all the labels that would make it that machine's.
	var namesakes []hetzner.Server
	for _, m := range c.Machines() {
		namesakes = append(namesakes, shared.Hetzner.AddServer(hetzner.Server{
			ID: m.HetznerNumber(), Account: tenant.Account.Name, Name: "namesake", IP: "192.0.2.1",
			Labels: map[string]string{"caph-cluster-" + c.Name: "owned", "machine.caph-name": m.VMName},
		}))
	}

	reset := c.curedBy(lab.CuredByForcedReboot, waitTimeout, true)
	c.runEveryCloudsCases(t, everyCloud{remediateWorker: reset, remediatePlane: reset, deletePlane: c.testHetznerControlPlane}, subtests{
		"an incurable worker is replaced": c.testReplacement,
		"a permanent error skips the reboot": func(t *testing.T) {
			c.requireHostSkipsReboot(t, c.Worker(3), `{"status":{"errorType":"permanent error"}}`, "permanent error")
		},
		"maintenance mode skips the reboot": func(t *testing.T) {
			c.requireHostSkipsReboot(t, c.Worker(4), `{"maintenanceMode":true}`, "maintenance mode")
		},
	})

	t.Run("no cloud server of the same number is touched", func(t *testing.T) {
		for _, server := range namesakes {
			require.Equal(t, server, shared.Hetzner.Server(server.ID))
			require.False(t, slices.ContainsFunc(c.hetznerCalls(), func(call hetzner.Call) bool {
				return call.Source == hetzner.FromWire && call.Mentions(server.ID)
			}), "the Cloud API was asked about server %d", server.ID)
		}
		require.Len(t, c.hetznerCalls(hetzner.RemoveTarget), 4, "two control planes each leave with both addresses")
		require.Len(t, c.hetznerCalls(hetzner.RobotReset), 3)
	})
	require.Empty(t, shared.Hetzner.Violations())
	require.False(t, shared.Hetzner.RobotBlocked())
}

// hostLeftovers are the machine's IP targets, and its claim on the host.
func hostLeftovers(m machine) (left []string) {
	listed := shared.Hetzner.Balancer(m.cluster.Hetzner().Balancer).Targets
	for _, target := range provider.HostTargets(shared.Hetzner.Metal(m.HetznerNumber())) {
		if slices.Contains(listed, target) {
			left = append(left, target.IP)
		}
	}
	host := m.HostObject()
	if err := management.Get(context.Background(), client.ObjectKeyFromObject(host), host); err != nil {
		return append(left, err.Error())
	}
	if _, claimed, _ := unstructured.NestedMap(host.Object, "spec", "consumerRef"); claimed {
		left = append(left, host.GetName())
	}
	return left
}

func (c *cloudCluster) requireHostSkipsReboot(t *testing.T, worker *lab.Machine, hostSpec, reason string) {
	m := c.follow(t, worker)
	patch(t, m.HostObject(), `{"spec":%s}`, hostSpec)
	c.hangUnderCheck(t, m, lab.CuredByReboot, waitTimeout)
	requireOutcome(t, c.awaitSuccessor(t, m), teardown.Assess, teardown.Done, reason)
	require.Empty(t, m.rebootsByForce())
}
