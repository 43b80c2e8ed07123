package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/lab/balancer"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/kubelet"
	"github.com/decom/decom/lab/proc"
	"github.com/decom/decom/lab/server"
)

var errPoweredOff = errors.New("the VM is powered off")

// guest is what runs on a VM. The cloud calls in while locked, so nothing calls the cloud under mu.
type guest struct {
	mu              sync.Mutex
	off             bool
	etcd, apiServer *proc.Process
	kubelet         *kubelet.Kubelet
}

// SetReachable cuts the machine's kubelet off and sets its Node's Ready to Unknown, or undoes that.
func (m *Machine) SetReachable(ctx context.Context, reachable bool) error {
	m.guest.mu.Lock()
	agent := m.guest.kubelet
	m.guest.mu.Unlock()
	if agent == nil {
		return fmt.Errorf("machine %s never had a Node", m.Name)
	}
	return proc.Await(ctx, "Node "+m.VMName, func(ctx context.Context) error { return agent.SetReachable(ctx, reachable) })
}

// onCloudEvent makes the cloud's word true, before any client of the cloud can hear of it.
func (c *Cluster) onCloudEvent(event cloudstack.Event) {
	vm := event.VM
	c.mu.Lock()
	if len(vm.NICs) > 0 && vm.NICs[0].NetworkID == c.networkID {
		c.vms[vm.ID] = true
	}
	ours := c.vms[vm.ID]
	var m *Machine
	if i := slices.IndexFunc(c.machines, func(m *Machine) bool { return m.VMID == vm.ID }); i >= 0 && c.machines[i].Stage == Joined {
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

// failovers are the proxies that follow the life of control planes, and not the cloud's rule.
func (c *Cluster) failovers() []*balancer.Balancer {
	if c.RuleID == "" {
		return []*balancer.Balancer{c.bypass, c.Balancer}
	}
	return []*balancer.Balancer{c.bypass}
}

func (c *Cluster) awaitServing(ctx context.Context) error {
	return proc.Await(ctx, "the API to serve", func(ctx context.Context) error {
		if serving := min(len(c.Balancer.Serving()), len(c.bypass.Serving())); serving < c.ControlPlanes {
			return fmt.Errorf("%d of %d control planes are in service", serving, c.ControlPlanes)
		}
		_, err := c.Clientset.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
}

func (m *Machine) peer() server.Peer { return server.Peer{Name: m.VMName, IP: m.IP} }

// withdraw moves the lab's own clients off a control plane that would otherwise leave their watches hanging.
func (m *Machine) withdraw() {
	for _, proxy := range m.cluster.failovers() {
		proxy.Cut(m.VMName)
	}
}

func (m *Machine) powerOff() {
	g := &m.guest
	g.mu.Lock()
	defer g.mu.Unlock()
	g.off = true
	m.withdraw()
	g.kubelet.Kill()
	g.apiServer.Kill()
	g.etcd.Kill()
	g.etcd, g.apiServer = nil, nil
}

// powerOn boots a stopped VM again, in the background, on its old disk.
func (m *Machine) powerOn() {
	ctx := m.cluster.ctx
	m.guest.mu.Lock()
	defer m.guest.mu.Unlock()
	m.guest.off = ctx.Err() != nil
	go func() {
		err := m.startServers(ctx)
		if err == nil {
			err = m.startKubelet(ctx)
		}
		if err != nil {
			m.cluster.lab.log.Error("boot", "vm", m.VMName, "error", err)
		}
	}()
}

// startServers starts a control plane's etcd member and API server, and waits until they are ready.
func (m *Machine) startServers(ctx context.Context) error {
	if !m.ControlPlane {
		return nil
	}
	c := m.cluster
	plane := server.ControlPlane{
		Site:  c.lab.site(c.site.Name+"."+m.VMName, filepath.Join(c.site.DataDir, m.VMName)),
		Trust: c.Trust, Self: m.peer(), Founders: c.founders, Endpoints: []netip.Addr{c.endpointIP, c.bypassIP},
	}
	apiServer, err := m.launch(plane)
	if err != nil {
		return err
	}
	return plane.AwaitReady(ctx, apiServer)
}

func (m *Machine) launch(plane server.ControlPlane) (apiServer *proc.Process, err error) {
	g := &m.guest
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.off:
		return nil, errPoweredOff
	case g.apiServer != nil:
		return g.apiServer, nil
	}
	if g.etcd, err = plane.StartEtcd(&removalWatcher{cluster: m.cluster}); err != nil {
		return nil, err
	}
	if g.apiServer, err = plane.StartAPIServer(); err != nil {
		return nil, err
	}
	for _, proxy := range m.cluster.failovers() {
		proxy.Add(backend(m.VMName, m.IP))
	}
	return g.apiServer, nil
}

func (m *Machine) startKubelet(ctx context.Context) error {
	host := kubelet.Host{NodeName: m.VMName, ProviderID: m.ref().Kind.ProviderID(m.VMID), IP: m.IP}
	if m.ControlPlane {
		host.Etcd = netip.AddrPortFrom(m.IP, server.EtcdClientPort)
	}
	agent, err := m.cluster.Kubelets.Start(ctx, host)
	if err != nil {
		return err
	}
	m.guest.mu.Lock()
	defer m.guest.mu.Unlock()
	m.guest.kubelet = agent
	if m.guest.off {
		agent.Kill()
		return errPoweredOff
	}
	return nil
}
