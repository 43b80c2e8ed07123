package lab

import (
	"context"
	"errors"
	"net/netip"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/kubelet"
	"github.com/decom/decom/lab/proc"
	"github.com/decom/decom/lab/server"
)

// bootTime passes between a VM's power-on and the start of its programs.
const bootTime = time.Second

var errPoweredOff = errors.New("the VM is powered off or hung")

// guest is what runs on a VM. The cloud calls its methods with the cloud's lock held, so calling the cloud while holding mu
// would deadlock.
type guest struct {
	memberID atomic.Uint64 // of a member that joined later

	mu sync.Mutex
	// on is a context that lasts for one boot. It is cancelled with mu held, and no program starts after that.
	on              context.Context
	halt            context.CancelCauseFunc
	bootID          string
	etcd, apiServer *proc.Process
	kubelet         *kubelet.Kubelet
	// A server that has run once starts again at each boot.
	hasEtcd, hasAPIServer bool
	// peers is the initial cluster of a member that joined later. It includes that member.
	peers  []server.Peer
	cure   Cure // zero unless hung
	frozen bool
}

// initGuest begins the machine's first boot, and arranges for its programs to end when the cluster closes.
func (m *Machine) initGuest() {
	m.guest.on, m.guest.halt = context.WithCancelCause(m.cluster.ctx)
	m.guest.bootID = uuid.NewString()
	m.cluster.cleanups.add(func() {
		m.guest.mu.Lock()
		defer m.guest.mu.Unlock()
		m.kill()
		m.guest.on, m.guest.halt = nil, func(error) {}
	})
}

// whileOn runs work with a context that also ends with the present boot.
func (m *Machine) whileOn(ctx context.Context, work func(context.Context) error) error {
	m.guest.mu.Lock()
	on := m.guest.on
	m.guest.mu.Unlock()
	if on == nil {
		return errPoweredOff
	}
	on, cancel := context.WithCancelCause(on)
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })()
	return work(on)
}

// kill ends all that runs on the VM. The caller holds guest.mu.
func (m *Machine) kill() {
	g := &m.guest
	g.halt(errPoweredOff)
	m.removeFromFailovers()
	g.kubelet.Kill()
	g.apiServer.Kill()
	g.etcd.Kill()
	g.etcd, g.apiServer, g.frozen = nil, nil, false
}

func (m *Machine) powerOff() {
	if m.cluster.SilentPowerOff {
		m.cluster.Balancer.Silence(m.VMName)
	}
	m.guest.mu.Lock()
	defer m.guest.mu.Unlock()
	m.kill()
}

func (m *Machine) powerOn() {
	m.guest.mu.Lock()
	defer m.guest.mu.Unlock()
	m.restart(uuid.NewString())
}

func (m *Machine) reboot(forced bool) {
	m.guest.mu.Lock()
	defer m.guest.mu.Unlock()
	if cure := m.guest.cure; cure != IgnoresReboots && (forced || cure != CuredByForcedReboot) {
		m.restart(uuid.NewString())
	}
}

// restart boots the VM in the background, on its old disk. An etcd join that was under way stays unfinished.
// The caller holds guest.mu.
func (m *Machine) restart(bootID string) {
	g := &m.guest
	if g.on == nil {
		return
	}
	m.kill()
	g.on, g.halt = context.WithCancelCause(m.cluster.ctx)
	g.bootID = bootID
	if g.cure != StaysBroken {
		g.cure = 0
	}
	steps := []func(context.Context) error{func(ctx context.Context) error {
		select {
		case <-ctx.Done():
		case <-time.After(bootTime):
		}
		return context.Cause(ctx)
	}}
	add := func(wanted bool, step func(context.Context) error) {
		if wanted {
			steps = append(steps, step)
		}
	}
	healthy := g.cure == 0
	add(g.hasEtcd && healthy, m.startEtcd)
	add(g.hasAPIServer && healthy, m.startAPIServer)
	// As on a real machine, the Node may be Ready before its own API server is.
	add(g.kubelet != nil, m.startKubelet)
	add(g.hasAPIServer && healthy, m.awaitAPIServer)
	go func(on context.Context) {
		if err := inOrder(on, steps...); err != nil {
			m.cluster.lab.log.Error("boot", "vm", m.VMName, "error", err)
			return
		}
		m.cluster.Journal.Add(journal.Entry{Kind: journal.VMBooted, Node: m.VMName})
	}(g.on)
}

func inOrder(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (m *Machine) peer() server.Peer { return server.Peer{Name: m.MemberName(), IP: m.IP} }

func (m *Machine) hasOwnEtcd() bool { return m.ControlPlane && !m.cluster.ExternalEtcd }

// plane describes the machine's etcd member and API server. The caller holds guest.mu.
func (m *Machine) plane() server.ControlPlane {
	c := m.cluster
	plane := server.ControlPlane{
		Workspace: c.lab.workspace(c.workspace.Name+"."+m.VMName, filepath.Join(c.workspace.DataDir, m.VMName)),
		Trust:     c.Trust, Self: m.peer(), InitialCluster: c.initialCluster, Endpoints: []netip.Addr{c.endpointIP, c.bypassIP},
		EtcdFlags: m.etcdFlags(),
	}
	if m.guest.peers != nil {
		plane.InitialCluster, plane.Joining = m.guest.peers, true
	}
	if c.ExternalEtcd {
		plane.ExternalEtcd = c.externalHost.IP
	}
	return plane
}

// startInitialControlPlane starts the servers of one of the cluster's first control planes, and waits until they are ready.
func (m *Machine) startInitialControlPlane(ctx context.Context) error {
	if !m.ControlPlane {
		return nil
	}
	return m.whileOn(ctx, func(ctx context.Context) error {
		if m.hasOwnEtcd() {
			if err := m.startEtcd(ctx); err != nil {
				return err
			}
		}
		return inOrder(ctx, m.startAPIServer, m.awaitAPIServer)
	})
}

// startEtcd, like startAPIServer and startKubelet, takes a context that ends with the boot.
func (m *Machine) startEtcd(ctx context.Context) (err error) {
	g := &m.guest
	g.mu.Lock()
	defer g.mu.Unlock()
	if ctx.Err() != nil || g.etcd != nil {
		return context.Cause(ctx)
	}
	g.hasEtcd = true
	if g.etcd, err = m.plane().StartEtcd(&RemovalWatcher{Removed: m.cluster.memberRemoved}); err != nil {
		return err
	}
	return m.publishProcess(g.etcd)
}

func (m *Machine) startAPIServer(ctx context.Context) error {
	g := &m.guest
	g.mu.Lock()
	defer g.mu.Unlock()
	if ctx.Err() != nil || g.apiServer != nil {
		return context.Cause(ctx)
	}
	g.hasAPIServer = true
	return m.runAPIServer(0)
}

func (m *Machine) awaitAPIServer(ctx context.Context) error {
	m.guest.mu.Lock()
	plane, apiServer := m.plane(), m.guest.apiServer
	m.guest.mu.Unlock()
	if apiServer == nil {
		return errPoweredOff
	}
	if err := plane.AwaitReady(ctx, apiServer); err != nil {
		return err
	}
	return m.awaitBackendOf(ctx, m.cluster.bypass)
}

func (m *Machine) startKubelet(ctx context.Context) error {
	g := &m.guest
	host := kubelet.Host{
		NodeName: m.NodeName, ProviderID: m.ref().Kind.ProviderID(m.VMID), IP: m.IP, Podless: m.cluster.shape().podless, Runtime: m.runtime(),
	}
	if m.ControlPlane {
		host.APIServer, host.LocalAPI = netip.AddrPortFrom(m.IP, server.APIPort), m.cluster.LocalKubelets
	}
	if m.hasOwnEtcd() {
		host.Etcd = netip.AddrPortFrom(m.IP, server.EtcdClientPort)
	}
	if m.hasOwnEtcd() && m.cluster.shape().fromK3s {
		host.EtcdMetrics = m.etcdMetrics()
	}
	g.mu.Lock()
	host.BootID, host.Broken = g.bootID, g.cure == StaysBroken
	g.mu.Unlock()
	if err := m.publishBootID(host.BootID); err != nil {
		return err
	}
	if m.ControlPlane && m.cluster.Distribution == K3s {
		if err := proc.Await(ctx, "the etcd proxy of "+m.Name, m.startEtcdProxy); err != nil {
			return err
		}
	}
	agent, err := m.cluster.Kubelets.Start(ctx, host)
	if err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.kubelet = agent
	if ctx.Err() != nil {
		agent.Kill()
	}
	return context.Cause(ctx)
}
