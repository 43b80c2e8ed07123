package lab

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/balancer"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/kubelet"
	"github.com/decom/decom/lab/server"
)

// Cluster is a workload cluster with its Cluster API objects. Its methods are safe for concurrent use.
type Cluster struct {
	// ClusterSpec has its defaults filled in, Account among them.
	ClusterSpec
	// Workload reaches some live control plane, and bypasses the cloud's balancer.
	Workload API
	// Endpoint goes through Balancer, as Cluster API and decom do.
	Endpoint API
	// Balancer follows the cloud's load-balancer rule. In a cluster with no rule it fails over at once, as a floating IP would.
	Balancer  *balancer.Balancer
	Clientset kubernetes.Interface
	Kubelets  *kubelet.Fleet
	Journal   *journal.Journal
	Trust     *server.Trust
	// ProjectID and RuleID are CloudStack's. They are empty where the cluster has no project or no rule.
	ProjectID, RuleID string

	lab          *Lab
	workspace    server.Workspace
	cloudFixture cloudFixture
	// bypass is a second load balancer, for the kubelets and the tests, which no change to the cloud's rule affects.
	bypass               *balancer.Balancer
	endpointIP, bypassIP netip.Addr
	networkID            string
	initialCluster       []server.Peer
	// externalHost runs an external etcd or a hosted control plane. It has no VM and no Kubernetes objects.
	externalHost *Machine
	kcpOwner     metav1.OwnerReference
	// ctx lasts until the cluster is closed.
	ctx              context.Context
	cleanups         cleanups
	startControllers func() error

	mu           sync.Mutex
	machines     []*Machine
	nextJoin     Join
	workersStage Stage
	vms          map[string]bool // by ID; includes those that the provider deployed by itself
}

// NewCluster starts a cluster, and returns when Cluster API has matched every Machine with its Node.
func (l *Lab) NewCluster(ctx context.Context, spec ClusterSpec) (*Cluster, error) {
	spec, err := spec.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("cluster %q: %w", spec.Name, err)
	}
	id := l.unique(spec.Name)
	c := &Cluster{
		ClusterSpec: spec, Journal: &journal.Journal{}, lab: l, workspace: l.workspace(id, filepath.Join(l.dataDir, id)),
		endpointIP: l.addresses.next(), bypassIP: l.addresses.next(), networkID: uuid.NewString(), vms: map[string]bool{},
	}
	c.startControllers = sync.OnceValue(c.runControllers)
	l.cleanups.add(c.cleanups.run)
	if err := c.start(ctx); err != nil {
		c.cleanups.run()
		return nil, fmt.Errorf("start cluster %s: %w", c.Key(), err)
	}
	return c, nil
}

// Key is the namespace and name of the Cluster object.
func (c *Cluster) Key() client.ObjectKey { return c.key(c.Name) }

// Machines returns every machine that the cluster was given, deleted or not, oldest first.
func (c *Cluster) Machines() []*Machine {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.machines)
}

// ControlPlane returns NAME-cp-n; n counts from 1.
func (c *Cluster) ControlPlane(n int) *Machine { return c.Machines()[:c.ControlPlanes][n-1] }

// Worker returns NAME-worker-n, or with Owners the nth worker machine that the cluster began with; n counts from 1.
func (c *Cluster) Worker(n int) *Machine { return c.Machines()[c.ControlPlanes:][n-1] }

// RuleMembers names the VMs in the cluster's load-balancer rule, or in any of its cloud's balancers, sorted.
func (c *Cluster) RuleMembers() []string {
	return slices.Compact(slices.Sorted(slices.Values(c.cloudFixture.backends())))
}

// VMs returns every CloudStack VM that the cluster ever had, those that the provider re-created included.
func (c *Cluster) VMs() []cloudstack.VM {
	vms := c.lab.Cloud.VMs()
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(vms, func(vm cloudstack.VM) bool { return !c.vms[vm.ID] })
}

func (c *Cluster) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: c.Namespace, Name: name}
}

func (c *Cluster) start(ctx context.Context) error {
	var cancel context.CancelFunc
	c.ctx, cancel = context.WithCancel(c.lab.ctx)
	c.cleanups.add(func() { os.RemoveAll(c.workspace.DataDir) })
	c.cleanups.add(cancel)
	if err := c.openNetwork(ctx); err != nil {
		return err
	}
	c.cloudFixture = c.newCloudFixture()
	for _, proxy := range c.failovers() {
		// An API server refuses connections from its SIGTERM on, but the lab learns only of its exit.
		proxy.Redispatch()
	}

	stage, join := Joined, FullJoin
	if c.NeverUp {
		stage = NoNode
	}
	if c.Distribution == K0s {
		join = VoterWithoutNode
	}
	for n := range c.ControlPlanes {
		m := c.newMachine(MachineSpec{Name: fmt.Sprintf("%s-cp-%d", c.Name, n+1), ControlPlane: true, Stage: stage, Join: join})
		c.initialCluster = append(c.initialCluster, m.peer())
		if m.boots() {
			c.cloudFixture.attach(m)
		}
	}
	for n := 0; n < c.Workers && !c.Owners; n++ {
		c.newMachine(MachineSpec{Name: fmt.Sprintf("%s-worker-%d", c.Name, n+1)})
	}
	group, starting := errgroup.WithContext(ctx)
	if c.Owners {
		group.Go(c.lab.startOwners)
	}
	// Cluster API retries a failed connection only every 30 s, so the workload API must be up before the Cluster is created.
	if !c.NeverUp {
		group.Go(func() error { return c.boot(starting) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := c.createObjects(ctx); err != nil {
		return err
	}
	if err := c.eachMachine(ctx, (*Machine).register); err != nil || c.NeverUp {
		return err
	}
	if c.Owners {
		return c.handToOwners(ctx)
	}
	return c.awaitInitialized(ctx)
}

func (c *Cluster) eachMachine(ctx context.Context, do func(*Machine, context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, m := range c.Machines() {
		group.Go(func() error { return do(m, ctx) })
	}
	return group.Wait()
}

func (c *Cluster) openNetwork(ctx context.Context) (err error) {
	if c.Trust, err = server.NewTrust(c.workspace.DataDir, c.lab.keepKey); err != nil {
		return err
	}
	prober := c.Trust.HTTPClient(true)
	c.cleanups.add(prober.CloseIdleConnections)
	listen := func(ip netip.Addr, file string) (*balancer.Balancer, API, error) {
		proxy, err := balancer.Listen(ctx, netip.AddrPortFrom(ip, server.APIPort), func(ctx context.Context, backend balancer.Backend) error {
			return server.Get(ctx, prober, "https://"+backend.Address.String()+"/readyz")
		})
		if err != nil {
			return nil, API{}, err
		}
		c.cleanups.add(proxy.Close)
		api, err := newAPI(c.Trust, c.Name, proxy.URL(), filepath.Join(c.workspace.DataDir, file))
		return proxy, api, err
	}
	if c.bypass, c.Workload, err = listen(c.bypassIP, "bypass.kubeconfig"); err != nil {
		return err
	}
	if c.Balancer, c.Endpoint, err = listen(c.endpointIP, "kubeconfig"); err != nil {
		return err
	}
	if c.Clientset, err = kubernetes.NewForConfig(c.Workload.Config); err != nil {
		return err
	}
	c.Kubelets = kubelet.NewFleet(c.Clientset, c.Trust.CA, c.Journal)
	return nil
}

// boot brings up the control planes, and then every kubelet.
func (c *Cluster) boot(ctx context.Context) error {
	if err := c.startExternalHost(ctx); err != nil {
		return err
	}
	if err := c.eachMachine(ctx, (*Machine).startInitialControlPlane); err != nil {
		return err
	}
	if err := c.awaitServing(ctx); err != nil {
		return err
	}
	watching := make(chan error, 1)
	go func() { watching <- c.Kubelets.Watch(c.ctx) }()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case err := <-watching:
		if err != nil {
			return err
		}
	}
	return c.eachMachine(ctx, func(m *Machine, ctx context.Context) error {
		if m.Stage != Joined {
			return nil
		}
		return m.whileOn(ctx, m.startKubelet)
	})
}
