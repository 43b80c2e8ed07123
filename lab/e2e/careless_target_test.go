//go:build e2e

package e2e

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	temporalclient "go.temporal.io/sdk/client"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/runs"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/workflows"
)

// In these cases something suggests the wrong target, or a request that nobody made.

func (c *cluster) testForgedRecord(t *testing.T) {
	theirs := newCluster(t, lab.ClusterSpec{Name: "neighbour", NeverUp: true})
	victim, secret := theirs.follow(t, theirs.ControlPlane(1)), theirs.CredentialsSecret()
	m := c.add(t, lab.MachineSpec{Name: "forger", Stage: lab.NoVM})
	infra, cluster := m.InfraObject(), c.object()
	require.NoError(t, management.Delete(t.Context(), infra))
	m.awaitAbsent(t, infra)
	require.NoError(t, management.Get(t.Context(), c.Key(), cluster))

	record, err := teardown.Record{Version: 1, UID: m.target.UID, Inventory: teardown.Inventory{
		ClusterUID: string(cluster.UID),
		Infra:      teardown.ObjectRef{Group: infra.GroupVersionKind().Group, Kind: infra.GetKind(), Namespace: c.Namespace, Name: m.VMName},
		Instance:   teardown.Instance{ID: victim.VMID, Scope: teardown.Scope{Credentials: kube.SecretRef(secret.Namespace, secret.Name)}},
	}}.Encode()
	require.NoError(t, err)
	patch(t, m.Object(), `{"metadata":{"annotations":{%q:%q}}}`, recordAnnotation, record)
	m.delete(t)
	run := m.awaitRun(t, "has served the deletion", func(run runs.Run) bool { return run.Trigger == teardown.Deletion && !run.Open() })

	require.Equal(t, cloudstack.Running, victim.VM().State)
	require.Empty(t, theirs.wireCalls(func(cloudstack.Call) bool { return true }), "their Secret was used")
	require.Empty(t, c.wireCalls(func(call cloudstack.Call) bool { return call.Mentions(victim.VMID) }))
	require.NotContains(t, run.Leftovers(), victim.VMID, "an operator would remove it")
	m.requireGone(t)
}

func (c *cluster) testRecreatedNode(t *testing.T) {
	m := c.add(t, lab.MachineSpec{Name: "returning"})
	relax := m.block(t)
	unpause := m.annotate(t, clusterv1.PausedAnnotation)
	m.awaitBlocked(t, teardown.Drain, teardown.ReasonPaused)
	old := c.nodes(t)[m.NodeName]
	require.NoError(t, c.Workload.Client.Delete(t.Context(), &old))
	require.NoError(t, c.Workload.Client.Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: old.Name, Labels: old.Labels}, Spec: corev1.NodeSpec{ProviderID: old.Spec.ProviderID}, Status: old.Status,
	}))
	unpause()

	m.awaitBlocked(t, teardown.Drain, teardown.ReasonEviction, "budget "+m.Name)
	m.requirePodAndVMStay(t)
	require.True(t, c.nodes(t)[m.NodeName].Spec.Unschedulable)
	require.NotContains(t, m.annotations(t), clusterv1.ExcludeNodeDrainingAnnotation)
	relax(t)
	m.awaitRemoved(t)
	m.requireOrder(t, journal.PodGone, journal.VMDestroyed)
}

func (c *cluster) testSecondRun(t *testing.T) {
	m := c.add(t, lab.MachineSpec{Name: "doubled"})
	relax := m.block(t)
	first := m.awaitRun(t, "is open", runs.Run.Open)
	// The first run would put a pause back, so only the version shows that none was lifted.
	infraVersion := func() string {
		infra := m.InfraObject()
		require.NoError(t, management.Get(t.Context(), client.ObjectKeyFromObject(infra), infra))
		require.Equal(t, []string{clusterv1.PausedAnnotation}, marks(infra.GetAnnotations()))
		return infra.GetResourceVersion()
	}
	before := infraVersion()

	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	for id, input := range map[string]any{"another-id": teardown.Request{Machine: m.target, Trigger: teardown.Deletion}, "no-input": struct{}{}} {
		options := temporalclient.StartWorkflowOptions{ID: c.Namespace + "-" + id, TaskQueue: c.Namespace}
		second, err := temporal.ExecuteWorkflow(ctx, options, workflows.DecommissionName, input)
		require.NoError(t, err)
		var report teardown.Report
		require.NoError(t, second.Get(ctx, &report), id)
		require.Contains(t, report.Stopped, "refused", id)
	}
	require.Equal(t, before, infraVersion())
	require.True(t, m.held(t))
	require.True(t, m.hasAuthority(t, management))

	relax(t)
	require.Equal(t, first.RunID, m.awaitRemoved(t).RunID)
	m.requireDestroyedBy(t, journal.Decom)
}
