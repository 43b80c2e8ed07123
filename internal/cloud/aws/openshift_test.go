package aws

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/cloud/cloudtest"
	"github.com/decom/decom/internal/teardown"
	sim "github.com/decom/decom/lab/aws"
)

// openShiftFixture is the fixture with OpenShift's objects and tags.
type openShiftFixture struct {
	*fixture
	object *unstructured.Unstructured
}

// newOpenShiftFixture has a balancer that is "classic", or whose one group is of type "instance" or "ip".
func newOpenShiftFixture(t *testing.T, kind string) openShiftFixture {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Secret{})
	f := openShiftFixture{object: &unstructured.Unstructured{},
		fixture: &fixture{t: t, cloud: sim.New(sim.Settings{}), management: fake.NewClientBuilder().WithScheme(scheme).Build()}}
	f.serve()
	f.key, f.stranger = f.cloud.AddKey(sim.Key{Account: home.Account}), f.cloud.AddKey(sim.Key{Account: strangerAccount})
	balancerType := "classic"
	if kind == "classic" {
		f.pool = f.cloud.AddClassic(home, "demo-int", apiPort, 0)
	} else {
		balancerType, f.balancerARN = "network", f.cloud.AddBalancer(home, "demo-int").ARN
		f.pool = f.cloud.AddTargetGroup(f.balancerARN, "api", apiPort, kind)
	}
	f.machine = teardown.Machine{
		Target: teardown.Target{Namespace: "machines", Name: "master-2"}, ControlPlane: true, NodeName: "node",
		Labels: map[string]string{"machine.openshift.io/cluster-api-cluster": "demo-x"},
	}
	for i := range 3 {
		name := fmt.Sprint("master-", i)
		f.vm = f.cloud.AddInstance(sim.Instance{Place: home, Name: name, IP: fmt.Sprint("192.0.2.", i+1),
			Tags: map[string]string{"Name": name, "kubernetes.io/cluster/demo-x": "owned"}})
		f.cloud.Attach(f.pool.ID, f.vm.ID, apiPort)
		if i < 2 {
			f.peers = append(f.peers, f.vm)
			f.machine.Peers = append(f.machine.Peers, teardown.Peer{Name: name, ProviderID: f.vm.ProviderID(), Addresses: []string{f.vm.IP}})
		}
	}
	f.machine.ProviderID, f.machine.Addresses = f.vm.ProviderID(), []string{f.vm.IP}
	f.nics = []string{f.cloud.Interfaces()[2].ID, f.addNIC(sim.Interface{Tags: f.vm.Tags}), f.addNIC(sim.Interface{Tags: map[string]string{cniTag: f.vm.ID}})}

	f.object.SetAPIVersion("machine.openshift.io/v1beta1")
	f.object.SetKind("Machine")
	f.object.SetNamespace("machines")
	f.object.SetName("master-2")
	require.NoError(t, f.management.Create(t.Context(), f.object))
	f.patchSpec(`{"placement":{"region":"eu-west-1"},"loadBalancers":[{"name":"demo-int","type":"` + balancerType + `"}]}`)
	f.store("aws-cloud-credentials", keysOf(f.key))
	return f
}

func keysOf(key sim.Key) map[string]string {
	return map[string]string{"aws_access_key_id": key.ID, "aws_secret_access_key": key.Secret}
}

func (f openShiftFixture) patchSpec(value string) {
	f.patch(f.object, `{"spec":{"providerSpec":{"value":`+value+`}}}`)
}

func (f openShiftFixture) store(name string, values map[string]string) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "machines", Name: name}, Data: map[string][]byte{}}
	for key, value := range values {
		secret.Data[key] = []byte(value)
	}
	require.NoError(f.t, client.IgnoreNotFound(f.management.Delete(f.t.Context(), secret)))
	require.NoError(f.t, f.management.Create(f.t.Context(), secret))
}

func (f openShiftFixture) Provider() cloud.Provider {
	return NewOpenShift(f.management, Options{Dial: f.dialer.dial})
}

func (f openShiftFixture) Disturb(fault cloudtest.Fault) func() {
	if fault != cloudtest.WrongAccount {
		return f.fixture.Disturb(fault)
	}
	f.store("aws-cloud-credentials", keysOf(f.stranger))
	return func() { f.store("aws-cloud-credentials", keysOf(f.key)) }
}

func (f openShiftFixture) open() (cloud.Session, error) {
	instance, err := f.Provider().Locate(f.t.Context(), f.machine)
	if err != nil {
		return nil, err
	}
	return f.Provider().Connect(f.t.Context(), instance)
}

func (f openShiftFixture) detach() {
	session := cloudtest.Connect(f.t, f, cloudtest.Observe(f.t, f))
	pools, err := session.Pools(f.t.Context())
	require.NoError(f.t, err)
	require.NoError(f.t, session.Detach(f.t.Context(), cloudtest.Allowed(), pools))
}

func TestOpenShiftConformsWithTargetsByAddress(t *testing.T) {
	cloudtest.Run(t, func(t *testing.T) cloudtest.Fixture { return newOpenShiftFixture(t, "ip") })
}

func TestOpenShiftLeavesEveryBalancerThatItsSpecNames(t *testing.T) {
	f := newOpenShiftFixture(t, "instance")
	pools := []sim.Pool{
		f.pool, f.cloud.AddTargetGroup(f.balancerARN, "config", 22623, "ip"),
		f.cloud.AddClassic(home, "old-1", apiPort, 0), f.cloud.AddClassic(home, "old-2", apiPort, 0),
	}
	unnamed := f.cloud.AddClassic(home, "unnamed", apiPort, 0)
	for _, pool := range append([]sim.Pool{unnamed}, pools...) {
		f.cloud.Attach(pool.ID, f.vm.ID, pool.Port)
		f.cloud.Attach(pool.ID, f.peers[0].ID, pool.Port)
	}
	f.patchSpec(`{"loadBalancers":[{"name":"old-1","type":"classic"},{"name":"demo-int","type":"network"},{"name":"deleted","type":"network"},{"name":"old-2","type":"classic"}]}`)
	f.detach()
	for _, pool := range pools {
		assert.False(t, f.cloud.Pool(pool.ID).Serves(f.vm.ID), pool.ID)
		assert.True(t, f.cloud.Pool(pool.ID).Serves(f.peers[0].ID), pool.ID)
	}
	assert.True(t, f.cloud.Pool(unnamed.ID).Serves(f.vm.ID))
}

func TestOpenShiftDropsATerminatedInstancesAddressUnlessALiveMachineHasIt(t *testing.T) {
	for _, reused := range []bool{false, true} {
		f := newOpenShiftFixture(t, "ip")
		f.EndVM()
		require.True(t, f.Truth().Attached)
		if reused {
			f.machine.Peers = append(f.machine.Peers, teardown.Peer{Name: "newcomer", Addresses: []string{f.vm.IP}})
		}
		f.detach()
		assert.Equal(t, reused, f.Truth().Attached)
	}
}

func TestOpenShiftTakesItsKeysFromTheRightPlace(t *testing.T) {
	file := func(key sim.Key) string {
		return fmt.Sprintf("# keys\r\n[ default ]\r\naws_access_key_id=%s\r\nAWS_SECRET_ACCESS_KEY = %s # rotated\r\n[other]\naws_access_key_id = wrong\n", key.ID, key.Secret)
	}
	for name, c := range map[string]struct {
		arrange func(openShiftFixture)
		account string
	}{
		"the two keys": {func(openShiftFixture) {}, home.Account},
		"the file before the keys": {func(f openShiftFixture) {
			values := keysOf(f.key)
			values["credentials"] = file(f.stranger)
			f.store("aws-cloud-credentials", values)
		}, strangerAccount},
		"the Secret that the spec names": {func(f openShiftFixture) {
			f.patchSpec(`{"credentialsSecret":{"name":"other"}}`)
			f.store("other", keysOf(f.stranger))
		}, strangerAccount},
		"decom's own Secret first": {func(f openShiftFixture) { f.store("decom-aws-credentials", keysOf(f.stranger)) }, strangerAccount},
		"the Pod's identity":       {func(f openShiftFixture) { f.store("decom-aws-credentials", map[string]string{"pod_identity": "true"}) }, ambientAccount},
	} {
		t.Run(name, func(t *testing.T) {
			f := newOpenShiftFixture(t, "ip")
			c.arrange(f)
			opened, err := f.open()
			require.NoError(t, err)
			assert.Equal(t, c.account, opened.(*session).account)
		})
	}
}

func TestOpenShiftNamesBadInputAndCallsNothing(t *testing.T) {
	for mentions, arrange := range map[string]func(openShiftFixture){
		"placement.region":    func(f openShiftFixture) { f.patchSpec(`{"placement":{"region":"eu west"}}`) },
		"classic or network":  func(f openShiftFixture) { f.patchSpec(`{"loadBalancers":[{"name":"x","type":"application"}]}`) },
		"cannot be read":      func(f openShiftFixture) { f.patchSpec(`{"loadBalancers":"demo-int"}`) },
		"cluster-api-cluster": func(f openShiftFixture) { f.machine.Labels = nil },
		"spec.providerID":     func(f openShiftFixture) { f.machine.ProviderID = "aws:///eu-west-1a/" },
		"does not exist":      func(f openShiftFixture) { f.patchSpec(`{"credentialsSecret":{"name":"missing"}}`) },
		"aws_access_key_id":   func(f openShiftFixture) { f.store("aws-cloud-credentials", map[string]string{"pod_identity": "true"}) },
		"no static keys": func(f openShiftFixture) {
			f.store("aws-cloud-credentials", map[string]string{"credentials": "[default]\nrole_arn = a-role\nweb_identity_token_file = token\n"})
		},
	} {
		t.Run(mentions, func(t *testing.T) {
			f := newOpenShiftFixture(t, "ip")
			arrange(f)
			_, err := f.open()
			f.assertBlocked(err, teardown.ReasonBadInput, mentions)
			assert.Empty(t, f.cloud.WireCalls())
		})
	}
}

func TestOpenShiftBlocksOnAnInstanceThatIsNotClearlyTheMachines(t *testing.T) {
	f := newOpenShiftFixture(t, "classic")
	f.machine.ProviderID = f.peers[0].ProviderID()
	opened, err := f.open()
	require.NoError(t, err)
	_, _, err = opened.Inspect(t.Context())
	f.assertBlocked(err, teardown.ReasonIdentity, "kubernetes.io/cluster/demo-x=owned and Name=master-2")

	f.patch(f.object, `{"status":{"providerStatus":{"instanceId":"`+f.vm.ID+`"}}}`)
	_, err = f.open()
	f.assertBlocked(err, teardown.ReasonIdentity, "its status names instance "+f.vm.ID)
}
