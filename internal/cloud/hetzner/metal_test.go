package hetzner

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/cloud/cloudtest"
	"github.com/decom/decom/internal/teardown"
	sim "github.com/decom/decom/lab/hetzner"
)

const nextConsumer = `{"spec":{"consumerRef":{"name":"cp-4-infra","namespace":"prod"}}}`

func TestBareMetalNeverTouchesTheCloudServerOfItsNumber(t *testing.T) {
	f := newFixture(t, metalKind)
	f.cloud.Attach(f.balancer, sim.Target{Server: number})
	instance := cloudtest.Observe(t, f)
	session := cloudtest.Connect(t, f, instance)
	require.NoError(t, session.Detach(t.Context(), cloudtest.Allowed(), nil))
	require.NoError(t, session.Restart(t.Context(), cloudtest.Allowed(), teardown.Hard))
	f.assertBlocked(session.Restart(t.Context(), cloudtest.Allowed(), teardown.Soft), teardown.ReasonCloudRefused, "only a hardware reset")
	f.assertBlocked(f.destroy(session), teardown.ReasonCloudRefused, "only the provider deprovisions")
	_, err := f.servers.Connect(t.Context(), instance)
	f.assertBlocked(err, teardown.ReasonIdentity, "bm-123")

	assert.Equal(t, []sim.EventKind{sim.VMAttached, sim.VMDetached, sim.VMReset}, f.heard())
	assert.Equal(t, []sim.Target{{Server: number}}, f.targets())
	assert.False(t, slices.ContainsFunc(f.cloud.Calls(), func(c sim.Call) bool { return c.Source == sim.FromWire && c.Mentions(number) }))
	assert.Equal(t, "hw", f.cloud.WireCalls(sim.RobotReset)[0].ResetType)
}

func TestTheClaimIsCheckedAgainRightBeforeEachCall(t *testing.T) {
	for name, c := range map[string]struct {
		allowed int
		change  func(*fixture, cloud.Session, *cloud.Operation) error
	}{
		"second target": {1, func(_ *fixture, s cloud.Session, op *cloud.Operation) error { return s.Detach(t.Context(), op, nil) }},
		"attach": {0, func(f *fixture, s cloud.Session, op *cloud.Operation) error {
			f.cloud.Detach(f.balancer, sim.Target{IP: hostIPv4})
			return s.Attach(t.Context(), op, nil)
		}},
		"reset": {0, func(_ *fixture, s cloud.Session, op *cloud.Operation) error {
			defer func() { assert.True(t, op.Refused) }()
			return s.Restart(t.Context(), op, teardown.Hard)
		}},
	} {
		f := newFixture(t, metalKind)
		err := c.change(f, f.session(), &cloud.Operation{Confirm: func(context.Context) error {
			if f.Changes() == c.allowed {
				f.patch(f.host, nextConsumer)
			}
			return nil
		}})
		assert.ErrorAs(t, err, new(*teardown.Blocker), name)
		assert.Equal(t, c.allowed, f.Changes(), name)
	}
}

func TestAHostIsGoneOnlyWhenItsMachineIsAndItsClaimHasEnded(t *testing.T) {
	f := newFixture(t, metalKind)
	session := f.session()
	f.patch(f.infra, `{"metadata":{"finalizers":["example.com/provider"]}}`)
	require.NoError(t, f.management.Delete(t.Context(), f.infra))
	assert.Equal(t, teardown.PowerEnding, f.power(session))
	f.patch(f.infra.DeepCopy(), `{"metadata":{"finalizers":null}}`)
	assert.Equal(t, teardown.PowerUnknown, f.power(session), "the host still names it")

	f.patch(f.host, `{"spec":{"consumerRef":null}}`)
	assert.Equal(t, teardown.PowerGone, f.power(session))
	remaining, err := session.DeleteNICs(t.Context(), cloudtest.Allowed())
	require.NoError(t, err)
	assert.Len(t, remaining, 2, "nobody removed its targets")

	f.patch(f.host, nextConsumer)
	assert.Equal(t, teardown.PowerGone, f.power(session))
	remaining, err = session.DeleteNICs(t.Context(), cloudtest.Allowed())
	require.NoError(t, err)
	assert.Empty(t, remaining, "the targets are the next machine's")
}

func TestALaterMachineOfTheSameNameKeepsItsHost(t *testing.T) {
	f := newFixture(t, metalKind)
	session := f.session()
	require.NoError(t, f.management.Delete(t.Context(), f.infra))
	f.infra.SetResourceVersion("")
	f.infra.SetUID("later")
	require.NoError(t, f.management.Create(t.Context(), f.infra))
	assert.Equal(t, teardown.PowerGone, f.power(session))
	f.assertBlocked(session.Detach(t.Context(), cloudtest.Allowed(), nil), teardown.ReasonIdentity, "consumerRef")
	assert.Zero(t, f.Changes())
}

func TestAHostThatIsAnotherServerIsNotReset(t *testing.T) {
	f := newFixture(t, metalKind)
	session := f.session()
	f.cloud.EditMetal(number, func(m *sim.Metal) { m.IPv4 = "192.0.2.99" })
	f.assertBlocked(session.Restart(t.Context(), cloudtest.Allowed(), teardown.Hard), teardown.ReasonIdentity, "192.0.2.99")
	f.patch(f.host, `{"spec":{"serverID":124}}`)
	f.assertBlocked(session.Restart(t.Context(), cloudtest.Allowed(), teardown.Hard), teardown.ReasonIdentity, "is server 124")
	assert.Zero(t, f.Changes())
}

func TestOneRefusedLoginStopsAllRobotCallsUntilTheSecretChanges(t *testing.T) {
	f := newFixture(t, metalKind)
	wrong := f.account
	wrong.RobotPassword = "expired"
	f.useKeys(wrong)
	failures := make([]error, 10)
	var all sync.WaitGroup
	for i := range failures {
		session := f.session()
		all.Go(func() { _, failures[i] = session.Restarts(t.Context()) })
	}
	all.Wait()
	f.editSecret(func(s *corev1.Secret) { s.Annotations = map[string]string{"synced": "now"} })
	for _, err := range append(failures, f.session().Restart(t.Context(), cloudtest.Allowed(), teardown.Hard)) {
		f.assertBlocked(err, teardown.ReasonCloudDenied, "Secret prod/hetzner")
	}
	assert.Len(t, f.cloud.WireCalls(), 1)
	require.NoError(t, f.session().Detach(t.Context(), cloudtest.Allowed(), nil), "the token has nothing to do with it")

	f.editSecret(func(s *corev1.Secret) { s.Data["retry"] = []byte("1") })
	for range 2 {
		_, err := f.session().Restarts(t.Context())
		f.assertBlocked(err, teardown.ReasonCloudDenied, "refused the login")
	}
	assert.Len(t, f.cloud.WireCalls(sim.RobotGetReset), 2)

	f.useKeys(f.account)
	require.NoError(t, f.session().Restart(t.Context(), cloudtest.Allowed(), teardown.Hard))
	assert.False(t, f.cloud.RobotBlocked())
}

func TestWithoutAHostTheTargetsAreUnknownRatherThanAbsent(t *testing.T) {
	f := newFixture(t, metalKind)
	require.NoError(t, f.management.Delete(t.Context(), f.host))
	instance := cloudtest.Observe(t, f)
	assert.Empty(t, instance.Balancers)
	assert.Contains(t, instance.NoBalancer, "has no host")
}
