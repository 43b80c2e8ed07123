package release

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/slot"
	"github.com/decom/decom/internal/teardown"
)

const (
	recordKey   = "decom.dev/record"
	foreignHook = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/backup"
)

// inMidRun is a held Machine whose Cluster is gone. A ConfigMap stands for its paused InfraMachine.
func inMidRun(t *testing.T, key, value string) (client.WithWatch, *clusterv1.Machine, *corev1.ConfigMap) {
	scheme, err := kube.Scheme()
	require.NoError(t, err)
	machine := &clusterv1.Machine{
		ObjectMeta: metav1.ObjectMeta{Namespace: "prod", Name: "cp-1", UID: "uid", Annotations: map[string]string{
			"pre-drain.delete.hook.machine.cluster.x-k8s.io/decom": "decom", "pre-terminate.delete.hook.machine.cluster.x-k8s.io/decom": "decom",
			"clusterctl.cluster.x-k8s.io/block-move": "decom", "decom.dev/status": "blocked", foreignHook: "", key: value,
		}},
		Spec: clusterv1.MachineSpec{ClusterName: "demo", InfrastructureRef: clusterv1.ContractVersionedObjectReference{Kind: "ConfigMap", Name: "vm"}},
	}
	infra := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "prod", Name: "vm", Annotations: map[string]string{clusterv1.PausedAnnotation: "decom"}}}
	mapper := testrestmapper.TestOnlyStaticRESTMapper(scheme)
	return fake.NewClientBuilder().WithScheme(scheme).WithRESTMapper(mapper).WithObjects(machine, infra).Build(), machine, infra
}

func TestAReleaseLeavesOnlyTheRecordThatStopsTheRun(t *testing.T) {
	for _, record := range []string{`{"version":1,"uid":"uid","open":"deletion"}`, "unreadable"} {
		ctx := t.Context()
		c, machine, infra := inMidRun(t, recordKey, record)
		open := func(context.Context, string) (bool, error) { return true, nil }
		require.NoError(t, slot.Take(ctx, c, teardown.Target{Namespace: "prod", Name: "cp-1", UID: "uid", Cluster: "demo"}, open))

		target := teardown.Target{Namespace: "prod", Name: "cp-1", UID: "uid", Cluster: "demo"}
		require.NoError(t, releaserOn(c).Installation.WriteAuthority(ctx, &teardown.Authority{Machine: target}))

		first, _, err := releaserOn(c).Machine(ctx, "prod", "cp-1")
		require.NoError(t, err)
		again, _, err := releaserOn(c).Machine(ctx, "prod", "cp-1")
		require.NoError(t, err)

		assert.Empty(t, leaseNames(t, c))
		assert.Equal(t, first.Record, again.Record)
		assert.ErrorContains(t, teardown.Authorise(again, teardown.Deletion), "released")
		require.NoError(t, c.Get(ctx, client.ObjectKeyFromObject(machine), machine))
		assert.Equal(t, map[string]string{foreignHook: "", recordKey: first.Revision}, machine.Annotations)
		require.NoError(t, c.Get(ctx, client.ObjectKeyFromObject(infra), infra))
		assert.Empty(t, infra.Annotations)
		assert.NoError(t, slot.Take(ctx, c, teardown.Target{Namespace: "prod", Name: "cp-2", Cluster: "demo"}, open))
	}
}

func TestAMissingOrMovingMachineIsNotReleased(t *testing.T) {
	c, _, _ := inMidRun(t, "clusterctl.cluster.x-k8s.io/delete-for-move", "")
	_, _, err := releaserOn(c).Machine(t.Context(), "prod", "cp-9")
	assert.ErrorIs(t, err, ErrNoMachine)
	m, _, err := releaserOn(c).Machine(t.Context(), "prod", "cp-1")
	assert.ErrorContains(t, err, "being moved")
	assert.True(t, m.Held())
}

func TestAReleaseSaysWhatTheRunLeavesUndone(t *testing.T) {
	for record, note := range map[string]string{
		detachedRecord: "Machine prod/cp-1 was taken out of its load balancer for a reboot. Check that its provider puts it back.",
		`{"version":1,"uid":"uid","open":"deletion","inventory":{"instance":{"id":"vm-1"}}}`: "Machine prod/cp-1 was being removed. Check that its VM vm-1 goes, with its NICs and disks.",
	} {
		c, _, _ := inMidRun(t, recordKey, record)
		_, remains, err := releaserOn(c).Machine(t.Context(), "prod", "cp-1")
		require.NoError(t, err)
		assert.Equal(t, []string{note}, remains.Notes)
	}
}
