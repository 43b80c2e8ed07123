package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	mathrand "math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/aws"
	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/provider"
	"github.com/decom/decom/lab/server"
)

// additionalPort is that of the secondary balancer's other listener. Nothing serves it.
const additionalPort = 8132

var awsStates = map[Power]aws.State{On: aws.Running, Off: aws.Stopped, Gone: aws.Terminated}

func (l *Lab) serveAWS(ctx context.Context) error {
	l.AWS = aws.New(aws.Settings{DeregistrationDelay: 5 * time.Second, TerminationTime: time.Second})
	l.cleanups.add(l.AWS.Close)
	l.ownKey = l.NewAWSAccount()
	url, err := l.serve(ctx, l.AWS)
	l.endpoints = append(l.endpoints, Variable{"AWS_ENDPOINT_URL", url}, Variable{"AWS_REGION", provider.AWSRegion}, Variable{"AWS_EC2_METADATA_DISABLED", "true"})
	return err
}

// NewAWSAccount creates an account, and returns a key of its own that counts among the Secrets.
func (l *Lab) NewAWSAccount() aws.Key {
	key := l.AWS.AddKey(aws.Key{Account: fmt.Sprintf("%012d", mathrand.Int64N(1e12))})
	l.keepSecret(key.ID, key.ID)
	l.keepSecret(key.Secret, key.Secret)
	return key
}

// awsVariables also blank a session token that a shell may have.
func awsVariables(key aws.Key) []Variable {
	return []Variable{{"AWS_ACCESS_KEY_ID", key.ID}, {"AWS_SECRET_ACCESS_KEY", key.Secret}, {"AWS_SESSION_TOKEN", ""}}
}

// AWS returns the account and the pools of a cluster on that cloud.
func (c *Cluster) AWS() provider.AWSTenant { return c.estate.tenant().AWS }

// awsEstate is reached through a role, which a static identity assumes.
type awsEstate struct {
	*Cluster
	provider.AWSTenant
	user      aws.Key
	role      aws.Role
	secondary aws.Balancer
	// targets is the last change to each instance in each pool. The cloud's lock guards it.
	targets map[string]map[string]aws.EventKind
}

func (c *Cluster) joinAWS() *awsEstate {
	cloud := c.lab.AWS
	e := &awsEstate{Cluster: c, user: c.lab.NewAWSAccount(), targets: map[string]map[string]aws.EventKind{}}
	e.Cloud, e.Place = cloud, aws.Place{Account: e.user.Account, Region: provider.AWSRegion}
	e.role = cloud.AddRole(aws.Role{Account: e.user.Account, Name: c.Name, Trusts: []string{e.user.Account}, ExternalID: rand.Text()})
	c.lab.keepSecret(e.role.ExternalID, e.role.ExternalID)
	e.Classic = cloud.AddClassic(e.Place, c.site.Name+"-apiserver", server.APIPort, 0).ID
	e.secondary = cloud.AddBalancer(e.Place, c.site.Name+"-internal")
	e.TargetGroups = []string{
		cloud.AddTargetGroup(e.secondary.ARN, "apiserver-target", server.APIPort, "instance").ID,
		cloud.AddTargetGroup(e.secondary.ARN, "additional-listener", additionalPort, "instance").ID,
	}
	cloud.Observe(e.onEvent)
	return e
}

func (e *awsEstate) onEvent(event aws.Event) {
	instance := event.Instance
	if instance.Place != e.Place {
		return
	}
	entry := journal.Entry{Node: instance.Name, Kind: map[aws.EventKind]journal.Kind{
		aws.VMStarted: journal.VMStarted, aws.VMStopped: journal.VMStopped, aws.VMRebooted: journal.VMRebooted,
		aws.VMDestroyed: journal.VMDestroyed, aws.VMTerminated: journal.VMExpunged,
	}[event.Kind]}
	if event.Kind == aws.VMDestroyed {
		entry.By = map[aws.Source]journal.Actor{aws.FromWire: journal.Decom, aws.FromProvider: journal.Provider}[instance.TerminatedBy]
	}
	if event.Pool != "" {
		entry.Kind = e.onTarget(event)
	}
	if entry.Kind != "" {
		e.enact(entry, instance.ID, instance.IP)
	}
}

// onTarget takes all pools for one balancer, as clients of both would: an instance gets connections until it has
// left the last. It returns "" if that view has not changed.
func (e *awsEstate) onTarget(event aws.Event) journal.Kind {
	id := event.Instance.ID
	view := func() journal.Kind {
		switch changes := slices.Collect(maps.Values(e.targets[id])); {
		case slices.Contains(changes, aws.VMAttached):
			return journal.JoinedRule
		case slices.Contains(changes, aws.VMDetached):
			return journal.LeftRule
		}
		return journal.Drained
	}
	before := view()
	if e.targets[id] == nil {
		e.targets[id] = map[string]aws.EventKind{}
	}
	e.targets[id][event.Pool] = event.Kind
	if after := view(); after != before {
		return after
	}
	return ""
}

func (e *awsEstate) createInfra(ctx context.Context, endpoint clusterv1.APIEndpoint) error {
	api, name := e.lab.Management.Client, e.site.Name
	if err := api.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: provider.AWSNamespace}}); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	createIdentity := func(kind provider.Kind, spec provider.AWSIdentitySpec) error {
		spec.AllowedNamespaces.List = []string{e.Namespace}
		return create(ctx, api, kind, &provider.Resource[provider.AWSIdentitySpec, struct{}]{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
	}
	infra := &provider.Resource[provider.AWSClusterSpec, provider.AWSClusterStatus]{ObjectMeta: e.meta(e.Name), Spec: provider.AWSClusterSpec{
		ControlPlaneEndpoint: endpoint, Region: provider.AWSRegion, IdentityRef: provider.AWSIdentityRef{Kind: provider.AWSClusterRoleIdentity, Name: name},
		Secondary: provider.AWSBalancer{Name: e.secondary.Name, Type: "nlb"},
	}}
	infra.Status.Ready, infra.Status.Network.Primary.Name = true, e.Classic
	infra.Status.Network.Secondary = provider.AWSBalancer{Name: e.secondary.Name, ARN: e.secondary.ARN}
	return errors.Join(
		e.createCredentials(ctx, map[string]string{"AccessKeyID": e.user.ID, "SecretAccessKey": e.user.Secret}),
		createIdentity(provider.AWSClusterStaticIdentity, provider.AWSIdentitySpec{SecretRef: e.secret().Name}),
		createIdentity(provider.AWSClusterRoleIdentity, provider.AWSIdentitySpec{
			RoleARN: e.role.ARN(), ExternalID: e.role.ExternalID, Source: &provider.AWSIdentityRef{Kind: provider.AWSClusterStaticIdentity, Name: name},
		}),
		create(ctx, api, provider.AWSCluster, infra),
	)
}

func (e *awsEstate) secret() client.ObjectKey {
	return client.ObjectKey{Namespace: provider.AWSNamespace, Name: e.site.Name}
}

func (e *awsEstate) credentials() []Variable { return awsVariables(e.user) }

func (e *awsEstate) tenant() provider.Tenant {
	return provider.Tenant{AWS: e.AWSTenant, Launch: e.launchOwned}
}

func (e *awsEstate) launch(m *Machine) {
	m.VMID = e.Cloud.AddInstance(aws.Instance{Place: e.Place, Name: m.VMName, IP: m.IP.String(), Tags: aws.OwnershipTags(e.Name, e.Namespace, m.Name)}).ID
}

func (e *awsEstate) attach(m *Machine) {
	for _, pool := range e.Pools() {
		e.Cloud.Attach(pool, m.VMID, e.Cloud.Pool(pool).Port)
	}
}

func (e *awsEstate) members() (names []string) {
	for _, pool := range e.Pools() {
		for _, target := range e.Cloud.Pool(pool).Targets {
			if !target.Draining {
				names = append(names, e.Cloud.Instance(target.InstanceID).Name)
			}
		}
	}
	return names
}

func (e *awsEstate) power(m *Machine) Power {
	return powerOf(awsStates, e.Cloud.Instance(m.VMID).State)
}

func (e *awsEstate) setPower(m *Machine, power Power) { e.Cloud.SetState(m.VMID, awsStates[power]) }
