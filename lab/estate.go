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

// estate is what a cluster has in its cloud: an account, load balancers and VMs.
type estate interface {
	// createInfra creates the InfraCluster, and what that refers to.
	createInfra(ctx context.Context, endpoint clusterv1.APIEndpoint) error
	secret() client.ObjectKey
	// credentials are for the cloud's own clients. They always include a static AWS key.
	credentials() []Variable
	tenant() provider.Tenant
	// launch creates a machine's VM, and sets its VMID.
	launch(*Machine)
	// attach puts a control plane in the load balancers ahead of the provider.
	attach(*Machine)
	// members names the VMs that the load balancers have.
	members() []string
	power(*Machine) Power
	setPower(*Machine, Power)
}

func (c *Cluster) newEstate() estate {
	switch c.Provider {
	case AWS:
		return c.joinAWS()
	case Hetzner:
		return c.joinHetzner()
	case HetznerBareMetal:
		return bareMetalEstate{c.joinHetzner()}
	default:
		return c.joinCloudStack()
	}
}

// Power is the state of a VM, in words that fit every cloud.
type Power string

// A deprovisioned dedicated server counts as Gone.
const (
	On      Power = "on"
	Off     Power = "off"
	Gone    Power = "gone"
	Between Power = "neither on, off nor gone"
)

// Power is the cloud's ground truth about the machine's first VM.
func (m *Machine) Power() Power { return m.cluster.estate.power(m) }

// powerOf looks a cloud's own state up in its table.
func powerOf[State comparable](states map[Power]State, state State) Power {
	for power, candidate := range states {
		if candidate == state {
			return power
		}
	}
	return Between
}

// balanced reports whether the cloud decides which control planes get connections.
func (c *Cluster) balanced() bool { return c.RuleID != "" || !c.Provider.onCloudStack() && !c.Hosted }

// enact makes a change to a VM true on its guest and in the balancer, and notes it. The cloud is locked meanwhile.
func (c *Cluster) enact(entry journal.Entry, vmID, ip string) {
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

// machineOn returns nil for a VM that is no machine's, or not yet.
func (c *Cluster) machineOn(vmID string) *Machine {
	machines := c.Machines()
	if i := slices.IndexFunc(machines, func(m *Machine) bool { return m.VMID == vmID }); i >= 0 {
		return machines[i]
	}
	return nil
}
