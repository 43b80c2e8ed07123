package aws

import (
	"encoding/json"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/decom/decom/internal/cloud/cloudtest"
	"github.com/decom/decom/internal/teardown"
	sim "github.com/decom/decom/lab/aws"
)

// useRoles reaches the cluster's account from a stranger's key, through two roles. It returns their identities.
func (f *fixture) useRoles() (first, last *unstructured.Unstructured) {
	hub := f.cloud.AddRole(sim.Role{Account: "444444444444", Name: "hub", Trusts: []string{strangerAccount}})
	spoke := f.cloud.AddRole(sim.Role{Account: home.Account, Name: "spoke", Trusts: []string{hub.ARN()}, ExternalID: "agreed"})
	f.useKey(f.stranger)
	f.patch(f.awsCluster, `{"spec":{"identityRef":{"kind":"AWSClusterRoleIdentity","name":"spoke"}}}`)
	return f.create(group, "AWSClusterRoleIdentity", "", "hub",
			`{"spec":{"allowedNamespaces":{},"roleARN":"`+hub.ARN()+`","sourceIdentityRef":{"kind":"AWSClusterStaticIdentity","name":"team"}}}`),
		f.create(group, "AWSClusterRoleIdentity", "", "spoke",
			`{"spec":{"allowedNamespaces":{},"roleARN":"`+spoke.ARN()+`","externalID":"agreed","sourceIdentityRef":{"kind":"AWSClusterRoleIdentity","name":"hub"}}}`)
}

func TestAllowedNamespacesMeansWhatItDoesToTheProvider(t *testing.T) {
	f := newFixture(t, "nlb")
	instance := f.observe()
	for allowed, admitted := range map[string]bool{
		`null`: false, `{}`: true, `{"selector":{}}`: true, `{"list":[]}`: false, `{"list":["prod"]}`: true,
		`{"list":["production"],"selector":{}}`: false, `{"selector":{"matchLabels":{}}}`: false,
		`{"selector":{"matchLabels":{"team":"a"}}}`: true, `{"selector":{"matchLabels":{"team":"b"}}}`: false,
		`{"list":["test"],"selector":{"matchExpressions":[{"key":"team","operator":"Exists"}]}}`: true,
	} {
		f.patch(f.ident, `{"spec":{"allowedNamespaces":null}}`)
		f.patch(f.ident, `{"spec":{"allowedNamespaces":`+allowed+`}}`)
		_, err := f.inspect(instance)
		assert.Equal(t, admitted, err == nil, "%s: %v", allowed, err)
	}
}

func TestEveryLinkMustAllowARecordedInstancesNamespace(t *testing.T) {
	f := newFixture(t, "nlb")
	f.share()
	first, last := f.useRoles()
	instance := f.observe()
	require.NoError(t, f.management.Delete(t.Context(), f.infra))
	require.NoError(t, f.management.Delete(t.Context(), f.awsCluster))
	for _, link := range []*unstructured.Unstructured{f.ident, first, last} {
		f.patch(link, `{"spec":{"allowedNamespaces":{"list":["test"]}}}`)
		calls := len(f.cloud.Calls())
		_, err := f.inspect(instance)
		f.assertBlocked(err, teardown.ReasonCloudDenied, link.GetName()+" does not allow namespace prod")
		assert.Len(t, f.cloud.Calls(), calls)
		f.patch(link, `{"spec":{"allowedNamespaces":{"list":["prod"]}}}`)
		f.assertPower(teardown.PowerOn, instance)
	}
	f.patch(first, `{"spec":{"sourceIdentityRef":{"kind":"AWSClusterRoleIdentity","name":"spoke"}}}`)
	_, err := f.inspect(instance)
	f.assertBlocked(err, teardown.ReasonBadInput, "cycle")
}

func TestARolesKeysAreKeptUntilSomethingChanges(t *testing.T) {
	f := newFixture(t, "nlb")
	f.share()
	_, last := f.useRoles()
	instance := f.observe()
	assumptions := func() int {
		before := len(f.cloud.WireCalls("AssumeRole"))
		f.connect(instance)
		return len(f.cloud.WireCalls("AssumeRole")) - before
	}
	assert.Equal(t, "arn:aws:iam::111111111111:role/spoke", f.cloud.WireCalls("DescribeInstances")[0].Role)
	assert.Zero(t, assumptions())
	f.useKey(f.cloud.AddKey(sim.Key{Account: strangerAccount}))
	assert.Equal(t, 2, assumptions())

	f.cloud.Configure(func(s *sim.Settings) { s.SessionLifetime = time.Minute })
	f.patch(last, `{"spec":{"inlinePolicy":"{}"}}`)
	assert.Equal(t, 1, assumptions())
	assert.Equal(t, 1, assumptions(), "keys that expire soon are not kept")

	f.patch(last, `{"spec":{"externalID":"mistaken"}}`)
	_, err := f.inspect(instance)
	f.assertBlocked(err, teardown.ReasonCloudDenied, "trust policy")
}

func TestTheControllerIdentityIsDecomsOwnCredentials(t *testing.T) {
	f := newFixture(t, "nlb")
	key := f.cloud.AddKey(sim.Key{Account: home.Account})
	t.Setenv("AWS_ACCESS_KEY_ID", key.ID)
	t.Setenv("AWS_SECRET_ACCESS_KEY", key.Secret)
	f.useKey(f.stranger)
	f.patch(f.awsCluster, `{"spec":{"identityRef":null}}`)
	controller := f.create(group, "AWSClusterControllerIdentity", "", "default", `{}`)
	_, err := f.inspect(f.locate())
	f.assertBlocked(err, teardown.ReasonCloudDenied, "does not allow")
	f.patch(controller, `{"spec":{"allowedNamespaces":{}}}`)
	f.assertPower(teardown.PowerOn, f.locate())

	f.patch(f.awsCluster, `{"spec":{"identityRef":{"kind":"AWSClusterControllerIdentity","name":"other"}}}`)
	_, err = f.inspect(f.locate())
	f.assertBlocked(err, teardown.ReasonBadInput, "not named default")
}

func TestSecretsComeFromTheConfiguredNamespace(t *testing.T) {
	f := newFixture(t, "nlb")
	f.shared = New(f.management, Options{SecretNamespace: "infra", Dial: f.dialer.dial})
	_, err := f.inspect(f.locate())
	f.assertBlocked(err, teardown.ReasonBadInput, "Secret infra/keys does not exist")
	f.storeKey("infra", f.key)
	f.assertPower(teardown.PowerOn, f.locate())
}

func TestAWrongSecretIsDenied(t *testing.T) {
	f := newFixture(t, "nlb")
	f.useKey(sim.Key{ID: f.key.ID, Secret: "mistyped", Token: f.key.Token})
	_, err := f.inspect(f.locate())
	f.assertBlocked(err, teardown.ReasonCloudDenied, "SignatureDoesNotMatch")
}

func TestAQuotedRequestIsShownWithoutItsCredentials(t *testing.T) {
	f := newFixture(t, "nlb")
	f.cloud.Inject(sim.Fault{API: sim.STS, Effect: sim.Fail})
	_, err := f.inspect(f.locate())
	f.assertBlocked(err, teardown.ReasonCloudUnavailable, "Failed on [hidden] AWS4-HMAC-SHA256 Credential=[hidden]/")
}

func TestSessionsOfOneAccountShareItsQuota(t *testing.T) {
	f := newFixture(t, "nlb")
	f.share()
	account := func() *session { return f.connect(f.locate()).(*session) }
	first := account()
	f.useKey(f.stranger)
	assert.NotSame(t, first.link.quota, account().link.quota)
	f.useRoles()
	assert.Same(t, first.link.quota, account().link.quota)
}

// The SDK's resolvers only compute names, so nothing is sent to these hosts.
func TestOnlyTheConfiguredEndpointIsDialledAndTheDefaultIsTheRegions(t *testing.T) {
	f := newFixture(t, "nlb")
	s := f.connect(f.observe()).(*session)
	assert.Empty(t, f.dialer.strangers())
	assert.NotEmpty(t, f.dialer.dialled)

	compute, err := s.ec2.Options().EndpointResolverV2.ResolveEndpoint(t.Context(), ec2.EndpointParameters{Region: new(s.ec2.Options().Region)})
	require.NoError(t, err)
	assert.Equal(t, "ec2.eu-west-1.amazonaws.com", compute.URI.Host)
	balancing, err := s.elb.Options().EndpointResolverV2.ResolveEndpoint(t.Context(), elb.EndpointParameters{Region: new(s.elb.Options().Region)})
	require.NoError(t, err)
	assert.Equal(t, "elasticloadbalancing.eu-west-1.amazonaws.com", balancing.URI.Host)
}

func TestThePolicyListsExactlyTheCallsMade(t *testing.T) {
	text, err := os.ReadFile("../../../deploy/clouds/aws-policy.json")
	require.NoError(t, err)
	var policy struct{ Statement []struct{ Action []string } }
	require.NoError(t, json.Unmarshal(text, &policy))
	var allowed, made []string
	for _, statement := range policy.Statement {
		allowed = append(allowed, statement.Action...)
	}

	f := newFixture(t, "classic")
	f.useRoles()
	f.cloud.Attach(f.addGroup(f.addSecondary(), apiPort), f.vm.ID, apiPort)
	instance := f.observe()
	require.NoError(t, f.detach(instance))
	require.NoError(t, f.connect(instance).Restart(t.Context(), cloudtest.Allowed(), teardown.Soft))
	f.cloud.SetState(f.vm.ID, sim.Stopped)
	require.NoError(t, f.connect(instance).Restart(t.Context(), cloudtest.Allowed(), teardown.Start))
	require.NoError(t, f.attach(instance))
	_, err = f.destroy(instance)
	require.NoError(t, err)
	assert.Empty(t, f.deleteNICs(instance))

	for _, call := range f.cloud.WireCalls() {
		made = append(made, call.Permission())
	}
	slices.Sort(made)
	assert.ElementsMatch(t, allowed, slices.Compact(made))
}
