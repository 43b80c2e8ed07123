package capi

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/decom/decom/internal/teardown"
)

const (
	pause      = `cluster.x-k8s.io/paused: ""`
	move       = `clusterctl.cluster.x-k8s.io/delete-for-move: ""`
	notUpAsYet = `{status: {conditions: [{type: ControlPlaneInitialized, status: "False"}]}}`
)

func TestAReadingHasTheMachineAndItsOwnClustersPeers(t *testing.T) {
	m := newFixture(t).read()
	assert.Equal(t, target, m.Target)
	assert.True(t, m.ControlPlane)
	assert.Equal(t, teardown.ModeEnforce, m.Mode)
	assert.Equal(t, "cloud:///1", m.ProviderID)
	assert.Equal(t, []string{"10.0.0.1"}, m.Addresses)
	assert.Equal(t, time.Minute, m.Drain.PodsTimeout)
	assert.Equal(t, "uid-vm", m.Infra.Ref.UID)
	peerInfra := teardown.ObjectRef{Group: "provider.example", Kind: "VM", Namespace: "prod", Name: "vm-2"}
	assert.Equal(t, []teardown.Peer{{Name: "cp-2", Infra: peerInfra}}, m.Peers)
}

func TestAReadingFollowsTheObjectsAroundTheMachine(t *testing.T) {
	type machine = teardown.Machine
	paused := func(m machine) bool { return m.Paused != "" }
	moving := func(m machine) bool { return m.Moving }
	ending := func(m machine) bool { return m.ClusterEnding() != "" }
	external := func(m machine) bool { return m.Cluster.ExternalEtcd }
	for name, c := range map[string]struct {
		change func(*fixture)
		shows  func(machine) bool
	}{
		"Machine paused":         {func(f *fixture) { f.annotate(f.machine, pause) }, paused},
		"InfraMachine paused":    {func(f *fixture) { f.annotate(f.infra, pause) }, paused},
		"Cluster paused":         {func(f *fixture) { f.change(f.cluster, "{spec: {paused: true}}") }, paused},
		"Machine moving":         {func(f *fixture) { f.annotate(f.machine, move) }, moving},
		"InfraMachine moving":    {func(f *fixture) { f.annotate(f.infra, move) }, moving},
		"Cluster deleting":       {func(f *fixture) { f.delete(f.cluster) }, ending},
		"Cluster gone":           {func(f *fixture) { f.remove(f.cluster) }, ending},
		"control plane deleting": {func(f *fixture) { f.delete(f.owner) }, ending},
		"never initialised":      {func(f *fixture) { f.change(f.cluster, notUpAsYet) }, ending},
		"etcd said external":     {func(f *fixture) { f.annotate(f.cluster, "decom.dev/etcd: external") }, external},
		"etcd set up external": {func(f *fixture) {
			f.change(f.owner, "{spec: {kubeadmConfigSpec: {clusterConfiguration: {etcd: {external: {caFile: ca}}}}}}")
		}, external},
		"RKE2's external datastore": {func(f *fixture) { f.change(f.owner, "{spec: {serverConfig: {externalDatastoreSecret: {name: db}}}}") }, external},
		"hosted": {func(f *fixture) { f.change(f.owner, "{status: {externalManagedControlPlane: true}}") },
			func(m machine) bool { return m.Cluster.Hosted }},
		"the Cluster's label wins": {func(f *fixture) { f.change(f.cluster, `{metadata: {labels: {decom.dev/mode: ""}}}`) },
			func(m machine) bool { return !m.OptedIn() }},
		"Namespace opted out": {func(f *fixture) { f.change(f.project, "{metadata: {labels: null}}") }, func(m machine) bool { return !m.OptedIn() }},
		"Machine gone":        {func(f *fixture) { f.remove(f.machine) }, func(m machine) bool { return m.Gone }},
		"InfraMachine gone":   {func(f *fixture) { f.remove(f.infra) }, func(m machine) bool { return m.Infra.Gone }},
		"peer deleting":       {func(f *fixture) { f.delete(f.peer) }, func(m machine) bool { return m.Peers[0].Deleting() }},
		"bad record":          {func(f *fixture) { f.annotate(f.machine, "decom.dev/record: junk") }, func(m machine) bool { return m.BadRecord != nil }},
		"the owner's hook": {func(f *fixture) {
			f.change(f.cluster, "{spec: {controlPlaneRef: null}}")
			f.annotate(f.machine, `pre-terminate.delete.hook.machine.cluster.x-k8s.io/kcp-cleanup: ""`)
		},
			func(m machine) bool { return m.HasOwnersHook() && !m.Held() }},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			require.False(t, c.shows(f.read()))
			c.change(f)
			assert.True(t, c.shows(f.read()))
		})
	}
}

func TestAPeerWithANodeKeepsTheQuorumGuardInForce(t *testing.T) {
	f := newFixture(t)
	f.change(f.cluster, notUpAsYet)
	f.change(f.peer, "{status: {nodeRef: {name: node-2}}}")
	assert.Empty(t, f.read().NoEtcd())
}

func TestALaterMachineOfTheSameNameIsNotTheTarget(t *testing.T) {
	earlier := target
	earlier.UID = "uid-0"
	m, err := newFixture(t).Read(t.Context(), earlier)
	require.NoError(t, err)
	assert.True(t, m.Gone)
	assert.Empty(t, m.Infra)
}

func TestAFailedReadIsNeverAbsence(t *testing.T) {
	// A reading has the Machine, its InfraMachine, its Cluster, its Namespace and its control plane's object.
	for failing := range 5 {
		reads := 0
		api := New(nil, interceptor.NewClient(newFixture(t).Client, interceptor.Funcs{
			Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
				if reads++; reads == failing+1 {
					return apierrors.NewServiceUnavailable("overloaded")
				}
				return c.Get(ctx, key, object)
			},
		}))
		m, err := api.Read(t.Context(), target)
		assert.ErrorContains(t, err, "overloaded", "read %d", failing)
		assert.False(t, m.Gone || m.Infra.Gone || m.Cluster.Gone, "read %d", failing)
	}
}

func TestAMachineHasNoSayOverAnotherMachinesInfraMachine(t *testing.T) {
	f := newFixture(t)
	f.annotate(f.infra, "cluster.x-k8s.io/paused: decom")
	f.change(f.infra, "{metadata: {ownerReferences: [{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, name: cp-2, uid: uid-2}]}}")
	f.delete(f.machine)
	m := f.read()
	assert.False(t, m.Infra.PausedByDecom, "nothing may lift the other Machine's pause")
	assert.True(t, teardown.HasReason(teardown.Authorise(m, teardown.Deletion), teardown.ReasonIdentity))
}

func TestAReadingHasClusterAPIsOwnReason(t *testing.T) {
	f := newFixture(t)
	f.change(f.machine, `{status: {conditions: [{type: Deleting, status: "True", reason: DrainingNode, message: "Drain not completed yet:\n* Pod shop/db-0"}]}}`)
	m := f.read()
	assert.True(t, m.Holds.Draining && !m.Holds.Drained)
	assert.Contains(t, m.AwaitClusterAPI("go on").Stalled().Error(), "Cluster API says DrainingNode: Drain not completed yet: * Pod shop/db-0")
}

func TestTheBlockerOfAPausedClusterNamesTheWayOutOfAMove(t *testing.T) {
	f := newFixture(t)
	f.annotate(f.machine, blockMoveAnnotation+": decom")
	f.change(f.cluster, "{spec: {paused: true}}")
	f.delete(f.machine)
	assert.Regexp(t, "clusterctl move.*kubectl patch cluster -n prod demo", teardown.Authorise(f.read(), teardown.Deletion).Error())
}
