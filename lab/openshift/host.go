package openshift

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/aws"
	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/kubelet"
	"github.com/decom/decom/lab/proc"
	"github.com/decom/decom/lab/server"
)

// etcdPort is etcd's default port, since etcd-endpoints holds bare addresses.
const etcdPort = 2379

var errPoweredOff = errors.New("the instance is not running")

// host is what runs on an instance. The cloud calls its methods with the cloud's lock held, so calling the cloud while
// holding mu would deadlock.
type host struct {
	// These flags tell the etcd operator's removals from anybody else's.
	removedByOperator, releasedByOperator atomic.Bool

	mu      sync.Mutex
	off     bool
	kubelet *kubelet.Kubelet
	etcd    *proc.Process
	// plane is set from the member's first start.
	plane *server.ControlPlane
}

// launch creates an instance, and registers its Node.
func (c *Cluster) launch(ctx context.Context, name string, isMaster bool) (*Machine, error) {
	ip := c.lab.NextAddress()
	instance := c.lab.AWS.AddInstance(aws.Instance{
		Place: c.Place, Name: name, IP: ip.String(), Tags: map[string]string{"Name": name, "kubernetes.io/cluster/" + c.Name: "owned"},
	})
	m := &Machine{
		Name: name, NodeName: "ip-" + strings.ReplaceAll(ip.String(), ".", "-") + ".ec2.internal", InstanceID: instance.ID, Master: isMaster, IP: ip,
		cluster: c, workspace: c.lab.NewWorkspace(name),
	}
	labels := map[string]string{"node-role.kubernetes.io/worker": ""}
	if isMaster {
		labels = map[string]string{masterNodeLabel: "", "node-role.kubernetes.io/control-plane": ""}
	}
	agent, err := c.kubelets.Start(ctx, kubelet.Host{NodeName: m.NodeName, ProviderID: instance.ProviderID(), IP: ip, BootID: uuid.NewString(), Labels: labels})
	if err != nil {
		return nil, err
	}
	m.host.kubelet = agent
	c.mu.Lock()
	defer c.mu.Unlock()
	c.machines = append(c.machines, m)
	return m, nil
}

// Terminate ends the instance behind the Machine API's back.
func (m *Machine) Terminate(ctx context.Context) error {
	m.cluster.lab.AWS.SetState(m.InstanceID, aws.Terminated)
	return m.CutOff(ctx)
}

// CutOff silences the kubelet, and marks its Node as the node controller would.
func (m *Machine) CutOff(ctx context.Context) error { return m.host.kubelet.SetReachable(ctx, false) }

// StopEtcd kills the machine's member, and leaves all else running.
func (m *Machine) StopEtcd() {
	m.host.mu.Lock()
	defer m.host.mu.Unlock()
	m.host.etcd.Kill()
}

// StartEtcd starts a stopped member on its old data, and returns once it is healthy.
func (m *Machine) StartEtcd(ctx context.Context) error {
	if err := m.startEtcd(); err != nil {
		return err
	}
	return proc.Await(ctx, "the member of "+m.Name, func(ctx context.Context) error { return m.checkHealth(ctx, false) })
}

// RemovedByOperator reports whether the etcd operator removed the machine's member.
func (m *Machine) RemovedByOperator() bool { return m.host.removedByOperator.Load() }

// ReleasedByOperator reports whether the etcd operator found its hook still there when it came to remove it.
func (m *Machine) ReleasedByOperator() bool { return m.host.releasedByOperator.Load() }

func (m *Machine) peer() server.Peer { return server.Peer{Name: m.NodeName, IP: m.IP} }

func (m *Machine) etcdURL() string { return server.URL(m.IP, etcdPort) }

func (m *Machine) peerURL() string { return server.URL(m.IP, server.EtcdPeerPort) }

func (m *Machine) powerOff() {
	h := &m.host
	h.mu.Lock()
	defer h.mu.Unlock()
	h.off = true
	h.kubelet.Kill()
	h.etcd.Kill()
}

func (m *Machine) isOn() bool {
	m.host.mu.Lock()
	defer m.host.mu.Unlock()
	return !m.host.off
}

func (m *Machine) everRanEtcd() bool {
	m.host.mu.Lock()
	defer m.host.mu.Unlock()
	return m.host.plane != nil
}

func (m *Machine) runsEtcd() bool {
	m.host.mu.Lock()
	defer m.host.mu.Unlock()
	return alive(m.host.etcd)
}

func alive(process *proc.Process) bool {
	if process == nil {
		return false
	}
	select {
	case <-process.Done():
		return false
	default:
		return true
	}
}

func (m *Machine) firstStartEtcd(peers []server.Peer, joining bool) error {
	m.host.mu.Lock()
	m.host.plane = &server.ControlPlane{Workspace: m.workspace, Trust: m.cluster.etcdTrust, Self: m.peer(), InitialCluster: peers, Joining: joining, ClientPort: etcdPort}
	m.host.mu.Unlock()
	return m.startEtcd()
}

func (m *Machine) startEtcd() (err error) {
	h := &m.host
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.off:
		return errPoweredOff
	case h.plane == nil:
		return errors.New("the machine has never had a member")
	case !alive(h.etcd):
		h.etcd, err = h.plane.StartEtcd(&lab.RemovalWatcher{Removed: m.cluster.memberRemoved})
	}
	return err
}

// memberRemoved adds the first report of a member's removal to the journal, and ignores later reports.
func (c *Cluster) memberRemoved(_ string, peerURLs []string, at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.machines {
		if slices.Contains(peerURLs, m.peerURL()) && len(m.Events(journal.MemberRemoved)) == 0 {
			c.Journal.Add(journal.Entry{Time: at, Kind: journal.MemberRemoved, Node: m.NodeName})
		}
	}
}
