package lab

import (
	"context"
	"net/netip"

	"github.com/google/uuid"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/provider"
	"github.com/decom/decom/lab/server"
)

var cloudStackStates = map[Power]cloudstack.State{On: cloudstack.Running, Off: cloudstack.Stopped, Gone: cloudstack.Expunged}

// cloudStackEstate also serves the plain provider.
type cloudStackEstate struct{ *Cluster }

func (c *Cluster) joinCloudStack() cloudStackEstate {
	l := c.lab
	if c.Account.Name == "" {
		c.Account = l.NewAccount(c.Name)
	}
	if c.Project != "" {
		c.ProjectID = l.Cloud.AddProject(c.Project, c.Account.Name).ID
	}
	if c.Provider == CloudStack && c.Network == Isolated && !c.Hosted {
		c.RuleID = l.Cloud.AddRule(cloudstack.Rule{Owner: c.owner(), NetworkID: c.networkID, Port: server.APIPort}).ID
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.clusters = append(l.clusters, c)
	return cloudStackEstate{c}
}

func (c *Cluster) owner() cloudstack.Owner {
	return cloudstack.Owner{Account: c.Account.Name, ProjectID: c.ProjectID}
}

func (c *Cluster) nic(ip netip.Addr) cloudstack.NIC {
	return cloudstack.NIC{NetworkID: c.networkID, IP: ip.String(), Type: c.network().Type}
}

func (e cloudStackEstate) createInfra(ctx context.Context, endpoint clusterv1.APIEndpoint) error {
	if err := e.createCredentials(ctx, map[string]string{"api-url": e.lab.CloudURL, "api-key": e.Account.Key, "secret-key": e.Account.Secret}); err != nil {
		return err
	}
	infra := &provider.Cluster{ObjectMeta: e.meta(e.Name), Spec: provider.ClusterSpec{ControlPlaneEndpoint: endpoint}, Status: provider.Readiness{Ready: true}}
	if e.Provider == CloudStack {
		domain, err := e.createFailureDomain(ctx)
		if err != nil {
			return err
		}
		// CAPC fills in the network's ID and type only on the failure domain's own object.
		domain.Zone.Network = provider.Network{Name: networkName}
		infra.Spec.FailureDomains = []provider.FailureDomainSpec{domain}
	}
	return create(ctx, e.lab.Management.Client, e.infraKind(), infra)
}

func (e cloudStackEstate) secret() client.ObjectKey { return e.key(e.Name + "-cloudstack") }

func (e cloudStackEstate) credentials() []Variable {
	return append(awsVariables(e.lab.ownKey),
		Variable{"CLOUDSTACK_ENDPOINT", e.lab.CloudURL}, Variable{"CLOUDSTACK_KEY", e.Account.Key}, Variable{"CLOUDSTACK_SECRET", e.Account.Secret})
}

func (e cloudStackEstate) tenant() provider.Tenant {
	return provider.Tenant{
		Session:  e.lab.Cloud.Session(e.Account, e.ProjectID),
		NewNIC:   func() cloudstack.NIC { return e.nic(e.lab.addresses.next()) },
		Deployed: e.onDeployed,
	}
}

func (e cloudStackEstate) launch(m *Machine) {
	vm := cloudstack.VMSpec{Name: m.VMName, DisplayName: m.Name, Owner: e.owner(), NICs: []cloudstack.NIC{e.nic(m.IP)}}
	if m.DataDisk {
		vm.DiskOfferingID = uuid.NewString()
	}
	m.VMID = e.lab.Cloud.AddVM(vm).ID
	m.Disks = e.lab.Cloud.Disks(m.VMID)
}

func (e cloudStackEstate) attach(m *Machine) {
	if e.RuleID != "" {
		e.lab.Cloud.Attach(e.RuleID, m.VMID)
	}
}

func (e cloudStackEstate) members() (names []string) {
	if e.RuleID == "" {
		return nil
	}
	for _, id := range e.lab.Cloud.Rule(e.RuleID).Members {
		names = append(names, e.lab.Cloud.VM(id).Name)
	}
	return names
}

func (cloudStackEstate) power(m *Machine) Power { return powerOf(cloudStackStates, m.VM().State) }

func (e cloudStackEstate) setPower(m *Machine, power Power) {
	e.lab.Cloud.SetState(m.VMID, cloudStackStates[power])
}
