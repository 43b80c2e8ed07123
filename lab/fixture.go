package lab

import (
	"context"
	"net/netip"
	"slices"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/provider"
)

// cloudFixture is what a cluster has in its simulated cloud: an account, load balancers and VMs.
type cloudFixture interface {
	// createInfra creates the InfraCluster, and the objects that it refers to.
	createInfra(ctx context.Context, endpoint clusterv1.APIEndpoint) error
	secret() client.ObjectKey
	// credentials are for the cloud's own clients. They always include a static AWS key.
	credentials() []Variable
	tenant() provider.Tenant
	// launch creates a machine's VM, and sets its VMID.
	launch(*Machine)
	// attach puts a control plane in the load balancers ahead of the provider.
	attach(*Machine)
	// backends names the VMs that are in the load balancers.
	backends() []string
	power(*Machine) Power
	setPower(*Machine, Power)
}

func (c *Cluster) newCloudFixture() cloudFixture {
	switch c.Provider {
	case AWS:
		return c.newAWSFixture()
	case Hetzner:
		return c.newHetznerFixture()
	case HetznerBareMetal:
		return bareMetalFixture{c.newHetznerFixture()}
	default:
		return c.newCloudStackFixture()
	}
}

// Power is the state of a VM, in words that fit every cloud.
type Power string

// A deprovisioned dedicated server counts as Gone.
const (
	On            Power = "on"
	Off           Power = "off"
	Gone          Power = "gone"
	Transitioning Power = "neither on, off nor gone"
)

// Power is the cloud's ground truth about the machine's first VM.
func (m *Machine) Power() Power { return m.cluster.cloudFixture.power(m) }

// powerOf looks a cloud's own state up in that cloud's table of states.
func powerOf[State comparable](states map[Power]State, state State) Power {
	for power, candidate := range states {
		if candidate == state {
			return power
		}
	}
	return Transitioning
}

// hasCloudBalancer reports whether the cloud decides which control planes get connections.
func (c *Cluster) hasCloudBalancer() bool {
	return c.RuleID != "" || !c.Provider.onCloudStack() && !c.Hosted
}

// applyCloudEvent applies a VM's change to its guest and to the balancer, and adds it to the journal. The cloud is locked
// meanwhile.
func (c *Cluster) applyCloudEvent(entry journal.Entry, vmID, ip string) {
	switch m := c.machineOn(vmID); {
	case entry.Kind == journal.JoinedRule:
		c.Balancer.Add(backend(entry.Node, netip.MustParseAddr(ip)))
	case entry.Kind == journal.LeftRule:
		c.Balancer.Remove(entry.Node)
	case m == nil:
	case entry.Kind == journal.VMStarted:
		m.powerOn()
	case entry.Kind == journal.VMRebooted:
		m.reboot(entry.Forced)
	case entry.Kind == journal.VMStopped, entry.Kind == journal.VMDestroyed:
		m.powerOff()
	}
	c.Journal.Add(entry)
}

// machineOn returns the machine that has a VM, or nil if no machine has it yet.
func (c *Cluster) machineOn(vmID string) *Machine {
	machines := c.Machines()
	if i := slices.IndexFunc(machines, func(m *Machine) bool { return m.VMID == vmID }); i >= 0 {
		return machines[i]
	}
	return nil
}
