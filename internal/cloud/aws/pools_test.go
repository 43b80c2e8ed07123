package aws

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/cloud/cloudtest"
	"github.com/decom/decom/internal/teardown"
	sim "github.com/decom/decom/lab/aws"
)

func (f *fixture) pools(instance teardown.Instance) []teardown.Pool {
	pools, err := f.connect(instance).Pools(f.t.Context())
	require.NoError(f.t, err)
	return pools
}

func (f *fixture) detach(instance teardown.Instance) error {
	return f.connect(instance).Detach(f.t.Context(), cloudtest.Allowed(), f.pools(instance))
}

func (f *fixture) attach(instance teardown.Instance) error {
	return f.connect(instance).Attach(f.t.Context(), cloudtest.Allowed(), f.pools(instance))
}

func (f *fixture) ports(poolID string) (ports []int) {
	for _, target := range f.cloud.Pool(poolID).Targets {
		if target.InstanceID == f.vm.ID && !target.Draining {
			ports = append(ports, target.Port)
		}
	}
	return ports
}

func TestLeavesEveryGroupOfBothBalancersAndReturnsToTheSamePorts(t *testing.T) {
	for _, kind := range []string{"classic", "nlb"} {
		t.Run(kind, func(t *testing.T) {
			f := newFixture(t, kind)
			f.Disturb(cloudtest.Paged)
			inner := f.addSecondary()
			f.cloud.AddTargetGroup(inner, "by-address", 80, "ip")
			neverIn, twoPorts := f.addGroup(inner, 8132), f.addGroup(inner, apiPort)
			f.cloud.Attach(twoPorts, f.vm.ID, 7443)
			f.cloud.Attach(twoPorts, f.vm.ID, 8443)
			instance, bystanders := f.observe(), f.Bystanders()

			require.NoError(t, f.detach(instance))
			assert.Empty(t, f.ports(f.pool.ID))
			assert.Empty(t, f.ports(twoPorts))

			// A look in between must not erase the record.
			var err error
			_, instance.Observed, err = f.connect(instance).Inspect(t.Context())
			require.NoError(t, err)
			require.NoError(t, f.attach(instance))
			assert.Equal(t, []int{apiPort}, f.ports(f.pool.ID))
			assert.Equal(t, []int{7443, 8443}, f.ports(twoPorts))
			assert.Empty(t, f.ports(neverIn))
			for _, pool := range f.pools(instance) {
				assert.True(t, pool.Attached, pool.ID)
			}
			assert.Equal(t, bystanders, f.Bystanders())
		})
	}
}

func TestAttachesOnTheGroupsPortWhenNoneWasRecorded(t *testing.T) {
	f := newFixture(t, "nlb")
	f.cloud.Detach(f.pool.ID, f.vm.ID)
	require.NoError(t, f.attach(f.observe()))
	assert.Equal(t, []int{apiPort}, f.ports(f.pool.ID))
}

func TestATargetThatTheProviderRemovedDrainsUntilTheCloudSaysOtherwise(t *testing.T) {
	f := newFixture(t, "nlb")
	f.cloud.Configure(func(s *sim.Settings) { s.DeregistrationDelay = time.Hour })
	require.NoError(t, f.cloud.Controller(home).Deregister(f.pool.ID, f.vm.ID))
	instance := f.observe()
	pool := f.pools(instance)[0]
	assert.True(t, pool.Draining)
	assert.False(t, pool.Attached)
	f.cloud.FinishDraining(f.pool.ID)
	assert.False(t, f.pools(instance)[0].Draining)
}

func TestAClassicBalancerSaysHowLongItDrains(t *testing.T) {
	f := newFixture(t, "classic")
	assert.Zero(t, f.pools(f.observe())[0].DrainsFor)

	slow := f.cloud.AddClassic(home, "slow", apiPort, 90*time.Second)
	f.patch(f.awsCluster, `{"status":{"networkStatus":{"apiServerElb":{"name":"slow"}}}}`)
	f.cloud.Attach(slow.ID, f.vm.ID, apiPort)
	f.cloud.Attach(slow.ID, f.peers[0].ID, apiPort)
	f.cloud.Detach(slow.ID, f.peers[0].ID)
	instance := f.observe()
	assert.Empty(t, f.pools(instance)[0].Others, "a draining peer is InService, but gets no connections")
	require.NoError(t, f.detach(instance))
	assert.Equal(t, []teardown.Pool{{ID: "slow", DrainsFor: 90 * time.Second}}, f.pools(instance))
}

func TestAnUnhealthyOrStoppedTargetIsStillAttached(t *testing.T) {
	for _, kind := range []string{"classic", "nlb"} {
		f := newFixture(t, kind)
		instance := f.observe()
		f.cloud.SetHealthy(f.pool.ID, f.vm.ID, false)
		assert.True(t, f.pools(instance)[0].Attached, kind)
		f.cloud.SetState(f.vm.ID, sim.Stopped)
		assert.True(t, f.pools(instance)[0].Attached, kind)
	}
}

func TestUnhealthyPeersCountOnlyWhenTheGroupFailsOpen(t *testing.T) {
	f := newFixture(t, "nlb")
	instance := f.observe()
	f.cloud.SetHealthy(f.pool.ID, f.peers[0].ID, false)
	f.cloud.SetState(f.peers[1].ID, sim.Stopped)
	assert.Empty(t, f.pools(instance)[0].Others)
	f.cloud.SetHealthy(f.pool.ID, f.vm.ID, false)
	assert.Equal(t, []teardown.Backend{{InstanceID: f.peers[0].ID}}, f.pools(instance)[0].Others)
}

func TestADeniedDetachNamesThePermissionAndGoesOnOnceGranted(t *testing.T) {
	f := newFixture(t, "nlb")
	second := f.addGroup(f.balancerARN, 8132)
	f.cloud.Attach(second, f.vm.ID, 8132)
	instance, denial := f.observe(), f.cloud.Inject(sim.Fault{Action: "DeregisterTargets", Mentions: second, Effect: sim.Deny})
	f.assertBlocked(f.detach(instance), teardown.ReasonCloudDenied, "allow elasticloadbalancing:DeregisterTargets")
	denial.Clear()
	require.NoError(t, f.detach(instance))
	assert.Empty(t, f.ports(f.pool.ID))
	assert.Empty(t, f.ports(second))
}

func TestAMissingBalancerIsDeletedOnlyInItsOwnAccount(t *testing.T) {
	for _, kind := range []string{"classic", "nlb"} {
		f := newFixture(t, kind)
		f.useKey(f.stranger)
		_, err := f.connect(f.locate()).Pools(t.Context())
		f.assertBlocked(err, teardown.ReasonIdentity, strangerAccount)
		f.useKey(f.key)
		f.cloud.DeleteBalancer("demo-api")
		assert.Empty(t, f.pools(f.locate()))
	}
}

func TestADeletingMachineIsInspectedWithoutItsBalancers(t *testing.T) {
	f := newFixture(t, "nlb")
	f.machine.DeletedAt = time.Now()
	f.cloud.Inject(sim.Fault{API: sim.ELBv2, Effect: sim.Deny})
	f.assertPower(teardown.PowerOn, f.locate())
}
