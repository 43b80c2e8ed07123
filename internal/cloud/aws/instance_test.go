package aws

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/cloud/cloudtest"
	"github.com/decom/decom/internal/teardown"
	sim "github.com/decom/decom/lab/aws"
)

func (f *fixture) destroy(instance teardown.Instance) (teardown.Power, error) {
	return f.connect(instance).Destroy(f.t.Context(), cloudtest.Allowed())
}

func TestNothingIsDoneToAnInstanceWithOtherTags(t *testing.T) {
	for name, tags := range map[string]map[string]string{
		"another namespace": sim.OwnershipTags("demo", "test", "cp-1"), "another machine": sim.OwnershipTags("demo", "prod", "cp-10"),
		"another cluster": sim.OwnershipTags("demo2", "prod", "cp-1"), "none": nil,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "nlb")
			instance := f.observe()
			f.cloud.EditInstance(f.vm.ID, func(i *sim.Instance) { i.Tags = tags })
			_, inspectErr := f.inspect(instance)
			_, destroyErr := f.destroy(instance)
			for _, err := range []error{inspectErr, destroyErr, f.detach(instance), f.attach(instance),
				f.connect(instance).Restart(t.Context(), cloudtest.Allowed(), teardown.Soft)} {
				f.assertBlocked(err, teardown.ReasonIdentity, "MachineName=prod/cp-1")
			}
			assert.Zero(t, f.Changes())
		})
	}
}

func TestAProtectedInstanceBlocksAndStaysProtected(t *testing.T) {
	f := newFixture(t, "nlb")
	f.cloud.EditInstance(f.vm.ID, func(i *sim.Instance) { i.Protected = true })
	_, err := f.destroy(f.observe())
	f.assertBlocked(err, teardown.ReasonCloudRefused, "termination protection")
	assert.Equal(t, sim.Running, f.cloud.Instance(f.vm.ID).State)
	assert.Equal(t, 1, f.Changes())
}

func TestAnInstanceThatShutsDownIsWaitedFor(t *testing.T) {
	f := newFixture(t, "nlb")
	f.cloud.Configure(func(s *sim.Settings) { s.TerminationTime = time.Hour })
	instance := f.observe()
	for range 2 {
		_, err := f.destroy(instance)
		require.ErrorAs(t, err, new(*teardown.Waiting))
	}
	f.assertPower(teardown.PowerEnding, instance)
	_, err := f.connect(instance).DeleteNICs(t.Context(), cloudtest.Allowed())
	require.ErrorAs(t, err, new(*teardown.Waiting))
	assert.Equal(t, 1, f.Changes())

	f.EndVM()
	f.cloud.EditInstance(f.vm.ID, func(i *sim.Instance) { i.Tags = nil })
	f.assertPower(teardown.PowerGone, instance)
}

func TestNotFoundIsGoneOnlyWithProof(t *testing.T) {
	for _, empty := range []bool{false, true} {
		f := newFixture(t, "nlb")
		f.cloud.Configure(func(s *sim.Settings) { s.UnknownIsEmpty = empty })
		observed, unseen := f.observe(), f.locate()

		f.useKey(f.stranger)
		f.assertPower(teardown.PowerUnlisted, unseen)
		f.useKey(f.key)

		f.patch(f.awsCluster, `{"spec":{"region":"us-east-1"}}`)
		moved := f.locate()
		f.assertPower(teardown.PowerUnlisted, moved)
		moved.Observed = observed.Observed
		_, err := f.inspect(moved)
		f.assertBlocked(err, teardown.ReasonIdentity, "us-east-1")
		f.patch(f.awsCluster, `{"spec":{"region":"eu-west-1"}}`)

		f.unlist()
		f.assertPower(teardown.PowerGone, observed)
		f.assertPower(teardown.PowerGone, unseen)
		f.machine.NodeName = ""
		f.assertPower(teardown.PowerUnlisted, f.locate())
	}
}

func TestAWebPageWithStatusOKIsNoEmptyList(t *testing.T) {
	f := newFixture(t, "nlb")
	instance := f.observe()
	f.cloud.Inject(sim.Fault{API: sim.EC2, Effect: sim.HTML, Status: http.StatusOK})
	_, err := f.inspect(instance)
	f.assertBlocked(err, teardown.ReasonCloudUnavailable, "not XML")
}

func TestARestartIsSentOnceAndCalledRefusedOnlyIfItWas(t *testing.T) {
	for name, c := range map[string]struct {
		fault   sim.Fault
		reboots int
		refused bool
	}{
		"lost reply":   {sim.Fault{Effect: sim.DropReply}, 1, false},
		"server error": {sim.Fault{Effect: sim.Fail}, 0, false},
		"proxy's page": {sim.Fault{Effect: sim.HTML, Status: http.StatusRequestTimeout}, 0, false},
		"throttled":    {sim.Fault{Effect: sim.Throttle}, 0, true},
		"denied":       {sim.Fault{Effect: sim.Deny}, 0, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "nlb")
			t.Setenv("AWS_MAX_ATTEMPTS", "5")
			c.fault.Action = "RebootInstances"
			f.cloud.Inject(c.fault)
			op := cloudtest.Allowed()
			require.ErrorAs(t, f.connect(f.observe()).Restart(t.Context(), op, teardown.Soft), new(*teardown.Blocker))
			assert.Equal(t, c.refused, op.Refused)
			assert.Equal(t, 1, f.Changes())
			assert.Equal(t, c.reboots, f.cloud.Instance(f.vm.ID).Reboots)
		})
	}
}

func TestAStoppedInstanceIsStartedAndATerminatedOneIsNot(t *testing.T) {
	f := newFixture(t, "nlb")
	f.cloud.SetState(f.vm.ID, sim.Stopped)
	instance := f.observe()
	f.assertPower(teardown.PowerOff, instance)
	require.NoError(t, f.connect(instance).Restart(t.Context(), cloudtest.Allowed(), teardown.Start))
	assert.Equal(t, sim.Running, f.cloud.Instance(f.vm.ID).State)

	f.EndVM()
	restarts, err := f.connect(instance).Restarts(t.Context())
	require.NoError(t, err)
	assert.Contains(t, restarts.Obstacle, "there is no VM")
	f.assertBlocked(f.connect(instance).Restart(t.Context(), cloudtest.Allowed(), teardown.Soft), teardown.ReasonCloudRefused, "gone")
	assert.Equal(t, 1, f.Changes())
}

func TestLocateRefusesWhatIsMalformedOrAmbiguous(t *testing.T) {
	for name, c := range map[string]struct {
		infra, cluster string
		reason         teardown.Reason
		mentions       string
	}{
		"two IDs":        {`{"spec":{"instanceID":"i-0123456789abcdef0"}}`, `{}`, teardown.ReasonIdentity, "i-0123456789abcdef0"},
		"another cloud":  {`{"spec":{"providerID":"hcloud://123"}}`, `{}`, teardown.ReasonBadInput, "malformed"},
		"a zone":         {`{}`, `{"spec":{"region":"eu-west-1a"}}`, teardown.ReasonBadInput, "not a region"},
		"a wiped status": {`{}`, `{"status":null}`, teardown.ReasonBadInput, "apiServerElb"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "classic")
			f.patch(f.infra, c.infra)
			f.patch(f.awsCluster, c.cluster)
			_, err := f.Provider().Locate(t.Context(), f.machine)
			f.assertBlocked(err, c.reason, c.mentions)
		})
	}
}

func TestLocateSaysWhyThereIsNothingToDo(t *testing.T) {
	f := newFixture(t, "disabled")
	assert.Empty(t, f.locate().Balancers)
	assert.NotEmpty(t, f.locate().NoBalancer)
	f.patch(f.infra, `{"spec":null}`)
	f.machine.ProviderID = ""
	assert.Equal(t, teardown.Instance{NoID: "AWSMachine prod/cp-1 has no instance ID"}, f.locate())
}

func TestAnEKSWorkerTakesItsScopeFromTheControlPlane(t *testing.T) {
	f := newFixture(t, "nlb")
	require.NoError(t, f.management.Delete(t.Context(), f.awsCluster))
	_, err := f.Provider().Locate(t.Context(), f.machine)
	f.assertBlocked(err, teardown.ReasonBadInput, "does not exist")

	f.patch(f.cluster, `{"spec":{"controlPlaneRef":{"kind":"AWSManagedControlPlane","name":"eks"},"infrastructureRef":{"kind":"AWSManagedCluster"}}}`)
	f.create("controlplane.cluster.x-k8s.io", "AWSManagedControlPlane", "prod", "eks",
		`{"spec":{"region":"eu-west-1","eksClusterName":"prod_demo","identityRef":{"kind":"AWSClusterStaticIdentity","name":"team"}}}`)
	f.cloud.EditInstance(f.vm.ID, func(i *sim.Instance) { i.Tags = sim.OwnershipTags("prod_demo", "prod", "cp-1") })
	f.machine.ControlPlane, f.machine.Peers = false, nil
	instance := f.observe()
	assert.Empty(t, instance.Balancers)
	_, err = f.destroy(instance)
	require.NoError(t, err)
	assert.False(t, f.Truth().Exists)
}
