package lab

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/hetzner"
	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/provider"
	"github.com/decom/decom/lab/server"
)

var hetznerStates = map[Power]hetzner.Status{On: hetzner.Running, Off: hetzner.Off, Gone: hetzner.Deleted}

func (l *Lab) serveHetzner(ctx context.Context) error {
	l.Hetzner = hetzner.New(hetzner.Settings{ActionDuration: 500 * time.Millisecond})
	l.cleanups.add(l.Hetzner.Close)
	cloud, cloudErr := l.serve(ctx, l.Hetzner)
	robot, robotErr := l.serve(ctx, l.Hetzner.Robot())
	l.endpoints = append(l.endpoints, Variable{"HCLOUD_ENDPOINT", cloud + "/v1"}, Variable{"ROBOT_ENDPOINT", robot})
	return errors.Join(cloudErr, robotErr)
}

// NewHetznerAccount creates a project and a Robot user, whose credentials Lab.Secrets lists.
func (l *Lab) NewHetznerAccount(name string) hetzner.Account {
	account := l.Hetzner.AddAccount(l.unique(name))
	// The last value is what a Basic authorization header encodes.
	for _, secret := range []string{account.Token, account.ReadOnlyToken, account.RobotPassword, account.RobotUser + ":" + account.RobotPassword} {
		l.keepSecret(secret, secret)
	}
	return account
}

// Hetzner returns the account and the load balancer of a cluster of cloud servers or dedicated ones.
func (c *Cluster) Hetzner() provider.HetznerTenant { return c.cloudFixture.tenant().Hetzner }

// HetznerNumber is the ID of the machine's cloud server, or the number of its dedicated one.
func (m *Machine) HetznerNumber() int64 { return provider.HetznerNumber(m.VMID) }

// HostObject is like Object, for the HetznerBareMetalHost.
func (m *Machine) HostObject() *unstructured.Unstructured {
	return provider.HetznerBareMetalHost.Object(m.cluster.key(provider.HostName(m.VMID)))
}

type hetznerFixture struct {
	*Cluster
	cloud    *hetzner.Cloud
	project  hetzner.Account
	balancer int64
}

func (c *Cluster) newHetznerFixture() hetznerFixture {
	f := hetznerFixture{Cluster: c, cloud: c.lab.Hetzner, project: c.lab.NewHetznerAccount(c.Name)}
	f.balancer = f.cloud.AddBalancer(hetzner.Balancer{Account: f.project.Name, Labels: f.labels(), Port: server.APIPort}).ID
	f.cloud.Observe(f.onEvent)
	return f
}

func (f hetznerFixture) labels() map[string]string {
	return map[string]string{"caph-cluster-" + f.Name: "owned"}
}

func metalID(number int64) string { return "bm-" + strconv.FormatInt(number, 10) }

func (f hetznerFixture) onEvent(event hetzner.Event) {
	entry := journal.Entry{Forced: event.Kind == hetzner.VMReset, Kind: map[hetzner.EventKind]journal.Kind{
		hetzner.VMStarted: journal.VMStarted, hetzner.VMStopped: journal.VMStopped, hetzner.VMDestroyed: journal.VMDestroyed,
		hetzner.VMRebooted: journal.VMRebooted, hetzner.VMReset: journal.VMRebooted,
		hetzner.VMAttached: journal.JoinedRule, hetzner.VMDetached: journal.LeftRule,
	}[event.Kind]}
	if event.Kind == hetzner.VMDestroyed {
		entry.By = map[hetzner.Source]journal.Actor{hetzner.FromWire: journal.Decom, hetzner.FromProvider: journal.Provider}[event.Server.DeletedBy]
	}
	switch vm, metal := event.Server, event.Metal; f.project.Name {
	case vm.Account:
		entry.Node = vm.Name
		f.applyCloudEvent(entry, strconv.FormatInt(vm.ID, 10), vm.IP)
	case metal.Account:
		entry.Node = metal.Name
		f.applyCloudEvent(entry, metalID(metal.Number), metal.IPv4)
	}
}

func (f hetznerFixture) createInfra(ctx context.Context, endpoint clusterv1.APIEndpoint) error {
	infra := &provider.Resource[provider.HetznerClusterSpec, provider.HetznerClusterStatus]{ObjectMeta: f.meta(f.Name)}
	infra.Spec.ControlPlaneEndpoint, infra.Spec.Secret.Name, infra.Spec.Secret.Key.Token = endpoint, f.secret().Name, provider.HetznerTokenKey
	infra.Status.Ready, infra.Status.Balancer.ID = true, f.balancer
	secretErr := f.createCredentials(ctx, map[string]string{
		provider.HetznerTokenKey: f.project.Token, "hetzner-robot-user": f.project.RobotUser, "hetzner-robot-password": f.project.RobotPassword,
	})
	infraErr := create(ctx, f.lab.Management.Client, provider.HetznerCluster, infra)
	return errors.Join(secretErr, infraErr)
}

func (f hetznerFixture) secret() client.ObjectKey { return f.key(f.Name + "-hetzner") }

func (f hetznerFixture) credentials() []Variable {
	return append(awsVariables(f.lab.ownKey),
		Variable{"HCLOUD_TOKEN", f.project.Token}, Variable{"ROBOT_USER", f.project.RobotUser}, Variable{"ROBOT_PASSWORD", f.project.RobotPassword})
}

func (f hetznerFixture) tenant() provider.Tenant {
	return provider.Tenant{Launch: f.launchOwned, Hetzner: provider.HetznerTenant{
		Cloud: f.cloud, Account: f.project, Balancer: f.balancer, Secret: f.secret(),
		Deprovisioned: func(number int64) {
			f.applyCloudEvent(journal.Entry{Kind: journal.VMDestroyed, Node: f.cloud.Metal(number).Name, By: journal.Provider}, metalID(number), "")
		},
	}}
}

func (f hetznerFixture) launch(m *Machine) {
	labels := f.labels()
	labels["machine.caph-name"] = m.VMName
	m.VMID = strconv.FormatInt(f.cloud.AddServer(hetzner.Server{Account: f.project.Name, Name: m.VMName, IP: m.IP.String(), Labels: labels}).ID, 10)
}

func (f hetznerFixture) attach(m *Machine) {
	f.cloud.Attach(f.balancer, hetzner.Target{Server: m.HetznerNumber()})
}

func (f hetznerFixture) backends() (names []string) {
	for _, target := range f.cloud.Balancer(f.balancer).Targets {
		if target.Server != 0 {
			names = append(names, f.cloud.Server(target.Server).Name)
		}
	}
	return names
}

func (f hetznerFixture) power(m *Machine) Power {
	return powerOf(hetznerStates, f.cloud.Server(m.HetznerNumber()).Status)
}

func (f hetznerFixture) setPower(m *Machine, power Power) {
	f.cloud.SetStatus(m.HetznerNumber(), hetznerStates[power])
}

// bareMetalFixture rents a new dedicated server for each machine.
type bareMetalFixture struct{ hetznerFixture }

func (f bareMetalFixture) launch(m *Machine) {
	// The IPv6 address is from the range for documentation, and nothing dials it.
	ipv6 := netip.MustParseAddr("2001:db8::" + m.IP.String())
	m.VMID = metalID(f.cloud.AddMetal(hetzner.Metal{Account: f.project.Name, Name: m.VMName, IPv4: m.IP.String(), IPv6: ipv6.String()}).Number)
}

func (f bareMetalFixture) targets(m *Machine) []hetzner.Target {
	return provider.HostTargets(f.cloud.Metal(m.HetznerNumber()))
}

func (f bareMetalFixture) attach(m *Machine) {
	for _, target := range f.targets(m) {
		f.cloud.Attach(f.balancer, target)
	}
}

func (f bareMetalFixture) backends() (names []string) {
	listed := f.cloud.Balancer(f.balancer).Targets
	for _, m := range f.Machines() {
		if slices.ContainsFunc(f.targets(m), func(target hetzner.Target) bool { return slices.Contains(listed, target) }) {
			names = append(names, m.VMName)
		}
	}
	return names
}

var metalEvents = map[Power]journal.Kind{On: journal.VMStarted, Off: journal.VMStopped, Gone: journal.VMDestroyed}

// power reads the journal, because Robot does not report whether a dedicated server is on.
func (f bareMetalFixture) power(m *Machine) Power {
	changes := f.Journal.Of(m.VMName, journal.VMStarted, journal.VMStopped, journal.VMDestroyed)
	if len(changes) == 0 {
		return On
	}
	return powerOf(metalEvents, changes[len(changes)-1].Kind)
}

func (f bareMetalFixture) setPower(m *Machine, power Power) {
	f.applyCloudEvent(journal.Entry{Kind: metalEvents[power], Node: m.VMName}, m.VMID, "")
}
