package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/lab/balancer"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/proc"
	"github.com/decom/decom/lab/server"
)

// onCloudEvent applies a CloudStack event to the guest, the balancer and the journal, before any client of the cloud can see
// the change.
func (c *Cluster) onCloudEvent(event cloudstack.Event) {
	vm := event.VM
	c.mu.Lock()
	if len(vm.NICs) > 0 && vm.NICs[0].NetworkID == c.networkID {
		c.vms[vm.ID] = true
	}
	ours := c.vms[vm.ID]
	var m *Machine
	if i := slices.IndexFunc(c.machines, func(m *Machine) bool { return m.VMID == vm.ID }); i >= 0 {
		m = c.machines[i]
	}
	c.mu.Unlock()
	if !ours {
		return
	}
	entry := journal.Entry{Node: vm.Name}
	switch event.Kind {
	case cloudstack.VMAttached:
		entry.Kind = journal.JoinedRule
		c.Balancer.Add(backend(vm.Name, netip.MustParseAddr(vm.NICs[0].IP)))
	case cloudstack.VMDetached:
		entry.Kind = journal.LeftRule
		c.Balancer.Remove(vm.Name)
	case cloudstack.VMStarted:
		entry.Kind = journal.VMStarted
		if m != nil {
			m.powerOn()
		}
	case cloudstack.VMStopped:
		entry.Kind = journal.VMStopped
		if m != nil {
			m.powerOff()
		}
	case cloudstack.VMRebooted, cloudstack.VMReset:
		entry.Kind, entry.Forced = journal.VMRebooted, event.Kind == cloudstack.VMReset
		if m != nil {
			m.reboot(entry.Forced)
		}
	case cloudstack.VMDestroyed:
		entry.Kind, entry.By = journal.VMDestroyed, actor(vm.DestroyedBy)
	case cloudstack.VMExpunged:
		entry.Kind = journal.VMExpunged
	default:
		return
	}
	c.Journal.Add(entry)
}

func actor(source cloudstack.Source) journal.Actor {
	switch source {
	case cloudstack.FromWire:
		return journal.Decom
	case cloudstack.FromProvider:
		return journal.Provider
	default:
		return ""
	}
}

func backend(name string, ip netip.Addr) balancer.Backend {
	return balancer.Backend{Name: name, Address: netip.AddrPortFrom(ip, server.APIPort)}
}

// failovers returns the load balancers whose backends follow which control planes are running, and not the cloud's rule.
func (c *Cluster) failovers() []*balancer.Balancer {
	if !c.hasCloudBalancer() {
		return []*balancer.Balancer{c.bypass, c.Balancer}
	}
	return []*balancer.Balancer{c.bypass}
}

func (c *Cluster) awaitServing(ctx context.Context) error {
	return proc.Await(ctx, "the API to serve", func(ctx context.Context) error {
		if serving := min(len(c.Balancer.Serving()), len(c.bypass.Serving())); serving < max(c.ControlPlanes, 1) {
			return fmt.Errorf("%d of %d control planes are in service", serving, c.ControlPlanes)
		}
		_, err := c.Clientset.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
}

func (m *Machine) awaitBackendOf(ctx context.Context, proxy *balancer.Balancer) error {
	return proc.Await(ctx, "the API server of "+m.Name, func(context.Context) error {
		if !slices.Contains(proxy.Serving(), m.VMName) {
			return errors.New("it is not in service")
		}
		return nil
	})
}

// removeFromFailovers moves the lab's own clients off a control plane that would otherwise leave their watches hanging.
func (m *Machine) removeFromFailovers() {
	for _, proxy := range m.cluster.failovers() {
		proxy.Cut(m.VMName)
	}
}

func (m *Machine) addToFailovers() {
	for _, proxy := range m.cluster.failovers() {
		proxy.Add(backend(m.VMName, m.IP))
	}
}

// TurnClientsAway ends the load balancer's connections to a control plane, and gives it no new ones until admit is
// called. A client that reconnects meanwhile stays with another control plane. The cloud's rule does not change.
func (m *Machine) TurnClientsAway() (admit func(context.Context) error) {
	proxy := m.cluster.Balancer
	proxy.Cut(m.VMName)
	return func(ctx context.Context) error {
		proxy.Add(backend(m.VMName, m.IP))
		return m.awaitBackendOf(ctx, proxy)
	}
}
