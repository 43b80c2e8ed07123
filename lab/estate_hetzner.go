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

// NewHetznerAccount creates a project and a Robot user, whose credentials count among the Secrets.
func (l *Lab) NewHetznerAccount(name string) hetzner.Account {
	account := l.Hetzner.AddAccount(l.unique(name))
	// The last is what a Basic authorization header encodes.
	for _, secret := range []string{account.Token, account.ReadOnlyToken, account.RobotPassword, account.RobotUser + ":" + account.RobotPassword} {
		l.keepSecret(secret, secret)
	}
	return account
}

// Hetzner returns the account and the load balancer of a cluster of cloud servers or dedicated ones.
func (c *Cluster) Hetzner() provider.HetznerTenant { return c.estate.tenant().Hetzner }

// HetznerNumber is the ID of the machine's cloud server, or the number of its dedicated one.
func (m *Machine) HetznerNumber() int64 { return provider.HetznerNumber(m.VMID) }

// HostObject is like Object, for the HetznerBareMetalHost.
func (m *Machine) HostObject() *unstructured.Unstructured {
	return provider.HetznerBareMetalHost.Object(m.cluster.key(provider.HostName(m.VMID)))
}

type hetznerEstate struct {
	*Cluster
	cloud    *hetzner.Cloud
	project  hetzner.Account
	balancer int64
}

func (c *Cluster) joinHetzner() hetznerEstate {
	e := hetznerEstate{Cluster: c, cloud: c.lab.Hetzner, project: c.lab.NewHetznerAccount(c.Name)}
	e.balancer = e.cloud.AddBalancer(hetzner.Balancer{Account: e.project.Name, Labels: e.labels(), Port: server.APIPort}).ID
	e.cloud.Observe(e.onEvent)
	return e
}

func (e hetznerEstate) labels() map[string]string {
	return map[string]string{"caph-cluster-" + e.Name: "owned"}
}

func metalID(number int64) string { return "bm-" + strconv.FormatInt(number, 10) }

func (e hetznerEstate) onEvent(event hetzner.Event) {
	entry := journal.Entry{Forced: event.Kind == hetzner.VMReset, Kind: map[hetzner.EventKind]journal.Kind{
		hetzner.VMStarted: journal.VMStarted, hetzner.VMStopped: journal.VMStopped, hetzner.VMDestroyed: journal.VMDestroyed,
		hetzner.VMRebooted: journal.VMRebooted, hetzner.VMReset: journal.VMRebooted,
		hetzner.VMAttached: journal.JoinedRule, hetzner.VMDetached: journal.LeftRule,
	}[event.Kind]}
	if event.Kind == hetzner.VMDestroyed {
		entry.By = map[hetzner.Source]journal.Actor{hetzner.FromWire: journal.Decom, hetzner.FromProvider: journal.Provider}[event.Server.DeletedBy]
	}
	switch vm, metal := event.Server, event.Metal; e.project.Name {
	case vm.Account:
		entry.Node = vm.Name
		e.enact(entry, strconv.FormatInt(vm.ID, 10), vm.IP)
	case metal.Account:
		entry.Node = metal.Name
		e.enact(entry, metalID(metal.Number), metal.IPv4)
	}
}

func (e hetznerEstate) createInfra(ctx context.Context, endpoint clusterv1.APIEndpoint) error {
	infra := &provider.Resource[provider.HetznerClusterSpec, provider.HetznerClusterStatus]{ObjectMeta: e.meta(e.Name)}
	infra.Spec.ControlPlaneEndpoint, infra.Spec.Secret.Name, infra.Spec.Secret.Key.Token = endpoint, e.secret().Name, provider.HetznerTokenKey
	infra.Status.Ready, infra.Status.Balancer.ID = true, e.balancer
	return errors.Join(
		e.createCredentials(ctx, map[string]string{
			provider.HetznerTokenKey: e.project.Token, "hetzner-robot-user": e.project.RobotUser, "hetzner-robot-password": e.project.RobotPassword,
		}),
		create(ctx, e.lab.Management.Client, provider.HetznerCluster, infra),
	)
}

func (e hetznerEstate) secret() client.ObjectKey { return e.key(e.Name + "-hetzner") }

func (e hetznerEstate) credentials() []Variable {
	return append(awsVariables(e.lab.ownKey),
		Variable{"HCLOUD_TOKEN", e.project.Token}, Variable{"ROBOT_USER", e.project.RobotUser}, Variable{"ROBOT_PASSWORD", e.project.RobotPassword})
}

func (e hetznerEstate) tenant() provider.Tenant {
	return provider.Tenant{Launch: e.launchOwned, Hetzner: provider.HetznerTenant{
		Cloud: e.cloud, Account: e.project, Balancer: e.balancer, Secret: e.secret(),
		Deprovisioned: func(number int64) {
			e.enact(journal.Entry{Kind: journal.VMDestroyed, Node: e.cloud.Metal(number).Name, By: journal.Provider}, metalID(number), "")
		},
	}}
}

func (e hetznerEstate) launch(m *Machine) {
	labels := e.labels()
	labels["machine.caph-name"] = m.VMName
	m.VMID = strconv.FormatInt(e.cloud.AddServer(hetzner.Server{Account: e.project.Name, Name: m.VMName, IP: m.IP.String(), Labels: labels}).ID, 10)
}

func (e hetznerEstate) attach(m *Machine) {
	e.cloud.Attach(e.balancer, hetzner.Target{Server: m.HetznerNumber()})
}

func (e hetznerEstate) members() (names []string) {
	for _, target := range e.cloud.Balancer(e.balancer).Targets {
		if target.Server != 0 {
			names = append(names, e.cloud.Server(target.Server).Name)
		}
	}
	return names
}

func (e hetznerEstate) power(m *Machine) Power {
	return powerOf(hetznerStates, e.cloud.Server(m.HetznerNumber()).Status)
}

func (e hetznerEstate) setPower(m *Machine, power Power) {
	e.cloud.SetStatus(m.HetznerNumber(), hetznerStates[power])
}

// bareMetalEstate rents a new dedicated server for each machine.
type bareMetalEstate struct{ hetznerEstate }

func (e bareMetalEstate) launch(m *Machine) {
	// The IPv6 address is from the range for documentation, and nothing dials it.
	ipv6 := netip.MustParseAddr("2001:db8::" + m.IP.String())
	m.VMID = metalID(e.cloud.AddMetal(hetzner.Metal{Account: e.project.Name, Name: m.VMName, IPv4: m.IP.String(), IPv6: ipv6.String()}).Number)
}

func (e bareMetalEstate) targets(m *Machine) []hetzner.Target {
	return provider.HostTargets(e.cloud.Metal(m.HetznerNumber()))
}

func (e bareMetalEstate) attach(m *Machine) {
	for _, target := range e.targets(m) {
		e.cloud.Attach(e.balancer, target)
	}
}

func (e bareMetalEstate) members() (names []string) {
	listed := e.cloud.Balancer(e.balancer).Targets
	for _, m := range e.Machines() {
		if slices.ContainsFunc(e.targets(m), func(target hetzner.Target) bool { return slices.Contains(listed, target) }) {
			names = append(names, m.VMName)
		}
	}
	return names
}

var metalEvents = map[Power]journal.Kind{On: journal.VMStarted, Off: journal.VMStopped, Gone: journal.VMDestroyed}

// power goes by the journal, since Robot knows nothing of it.
func (e bareMetalEstate) power(m *Machine) Power {
	changes := e.Journal.Of(m.VMName, journal.VMStarted, journal.VMStopped, journal.VMDestroyed)
	if len(changes) == 0 {
		return On
	}
	return powerOf(metalEvents, changes[len(changes)-1].Kind)
}

func (e bareMetalEstate) setPower(m *Machine, power Power) {
	e.enact(journal.Entry{Kind: metalEvents[power], Node: m.VMName}, m.VMID, "")
}
