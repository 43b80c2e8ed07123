package hetzner

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/cloud/cloudtest"
	"github.com/decom/decom/internal/teardown"
	sim "github.com/decom/decom/lab/hetzner"
)

func TestAttachRestoresTheTargetsThatDetachRemoved(t *testing.T) {
	for _, kind := range []string{cloudKind, metalKind} {
		f := newFixture(t, kind)
		require.NoError(t, f.session().Detach(t.Context(), cloudtest.Allowed(), nil))
		assert.Empty(t, f.targets())
		for range 2 {
			require.NoError(t, f.session().Attach(t.Context(), cloudtest.Allowed(), nil))
		}
		assert.Equal(t, f.ownTargets(), f.targets())
		assert.Equal(t, 2*len(f.ownTargets()), f.Changes())
	}
}

func TestOnlyTheClustersAddressFamilyIsAttached(t *testing.T) {
	f := newFixture(t, metalKind)
	f.patch(f.cluster, `{"spec":{"controlPlaneLoadBalancer":{"targetAddressFamily":"ipv6"}}}`)
	require.NoError(t, f.session().Detach(t.Context(), cloudtest.Allowed(), nil))
	require.NoError(t, f.session().Attach(t.Context(), cloudtest.Allowed(), nil))
	assert.Equal(t, []sim.Target{{IP: hostIPv6}}, f.targets())
}

func TestLosingARaceWithTheProviderIsNoFault(t *testing.T) {
	f := newFixture(t, cloudKind)
	first := func(change func(int64, sim.Target)) *cloud.Operation {
		return &cloud.Operation{Confirm: func(context.Context) error { change(f.balancer, f.ownTargets()[0]); return nil }}
	}
	require.NoError(t, f.session().Detach(t.Context(), first(f.cloud.Detach), nil))
	require.NoError(t, f.session().Attach(t.Context(), first(f.cloud.Attach), nil))
	f.cloud.Inject(sim.Fault{Operation: sim.RemoveTarget, Effect: sim.Fail, Status: 422, Code: "invalid_input"})
	f.assertBlocked(f.session().Detach(t.Context(), cloudtest.Allowed(), nil), teardown.ReasonCloudRefused, "invalid_input")
}

func TestALabelSelectorTargetIsReported(t *testing.T) {
	f := newFixture(t, cloudKind)
	f.cloud.Detach(f.balancer, sim.Target{Server: number})
	f.cloud.Attach(f.balancer, sim.Target{Selector: "caph-cluster-demo-x=owned"})
	pools, err := f.session().Pools(t.Context())
	require.NoError(t, err)
	assert.True(t, pools[0].Attached)
	assert.Len(t, pools[0].Others, 2)
	f.assertBlocked(f.session().Detach(t.Context(), cloudtest.Allowed(), pools), teardown.ReasonCloudRefused, `label_selector target "caph-cluster-demo-x=owned"`)
	assert.Zero(t, f.Changes())
}

func TestAnotherClustersBalancerIsNeverChanged(t *testing.T) {
	f := newFixture(t, cloudKind)
	f.cloud.EditBalancer(f.balancer, func(b *sim.Balancer) { b.Labels = nil })
	f.assertBlocked(f.session().Detach(t.Context(), cloudtest.Allowed(), nil), teardown.ReasonIdentity, "lacks the label")
	assert.Zero(t, f.Changes())
}

func TestOnlyHealthyTargetsOfServingMachinesAllowADetach(t *testing.T) {
	for _, providerID := range []string{"hcloud://bm-7", "hrobot://7"} {
		f := newFixture(t, metalKind)
		f.cloud.EditBalancer(f.balancer, func(b *sim.Balancer) {
			b.Targets[0].Unhealthy, b.Targets[1].Unhealthy = true, true
			b.Targets = append(b.Targets, sim.Target{IP: "192.0.2.7"}, sim.Target{IP: "2001:db8:7::1"})
		})
		f.create(hostKind, "host-7", `{"spec":{"serverID":7,"status":{"ipv4":"192.0.2.7","ipv6":"2001:db8:7::1"}}}`)
		f.machine.Peers = append(f.machine.Peers, teardown.Peer{Name: "cp-7", ProviderID: providerID, Addresses: []string{"192.0.2.7"}})
		pools, err := f.session().Pools(t.Context())
		require.NoError(t, err)
		assert.NoError(t, teardown.GuardDetach(pools, f.machine.Peers, []string{"cp-7"}))
		assert.Error(t, teardown.GuardDetach(pools, f.machine.Peers, []string{"cp-2", "cp-3"}))
	}
}
