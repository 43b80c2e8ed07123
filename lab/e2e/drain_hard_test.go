//go:build e2e

package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/kubelet"
)

const serviceDrainTime = 3 * time.Second

func TestHardDrains(t *testing.T) {
	parallel(t)
	c := newCluster(t, lab.ClusterSpec{Name: "hard", Workers: 4, Mode: lab.Enforce})
	c.start(t, "run", "--service-drain-time", serviceDrainTime.String())
	c.awaitHeld(t)
	together(t, subtests{
		"a ReplicaSet that pins its Pod is named, and makes few":     c.follow(t, c.Worker(1)).testPinnedPods,
		"a Pod that was left to complete holds up nothing then":      c.follow(t, c.Worker(2)).testCompletedPod,
		"Service load balancers get their time, under any cordon":    c.follow(t, c.Worker(3)).testServiceTraffic,
		"a silent Node is put out of service only once its VM stops": c.follow(t, c.Worker(4)).testOutOfService,
	})
}

func (m machine) testPinnedPods(t *testing.T) {
	api, labels := m.cluster.Workload.Client, map[string]string{"app": "pinned"}
	require.NoError(t, m.cluster.StartControllers())
	set := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "pinned"}, Spec: appsv1.ReplicaSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: kubelet.NewPod("", "", m.NodeName).Spec},
	}}
	require.NoError(t, api.Create(t.Context(), set))
	eventually(t, "the pinned Pod runs", func() error {
		err := api.Get(t.Context(), client.ObjectKeyFromObject(set), set)
		return expect(err == nil && set.Status.ReadyReplicas == 1, "it has %+v (error: %v)", set.Status, err)
	})

	began := time.Now()
	m.delete(t)
	m.awaitBlocked(t, teardown.Drain, teardown.ReasonEviction, "ReplicaSet default/pinned", "nodeName")
	never(t, "it makes more Pods than Cluster API's own drain would", func() bool {
		return len(m.evicted()) > 5*(1+int(time.Since(began).Minutes()))
	})
	t.Logf("the ReplicaSet had to make %d Pods in %s", len(m.evicted()), time.Since(began).Round(time.Second))

	require.NoError(t, api.Patch(t.Context(), set, mergePatch(`{"spec":{"replicas":0}}`)))
	run := m.awaitRemoved(t)
	require.False(t, run.Outcome(teardown.Drain).Forced)
}

func (m machine) testCompletedPod(t *testing.T) {
	api, job := m.cluster.Workload.Client, m.addPods(t, lab.PodSpec{App: "job"})[0]
	require.NoError(t, api.Patch(t.Context(), job, mergePatch(`{"metadata":{"labels":{"cluster.x-k8s.io/drain":"wait-completed"}}}`)))
	m.delete(t)
	m.awaitStep(t, teardown.Drain, "1 Pod to complete")
	require.Empty(t, m.evicted())

	require.NoError(t, api.Status().Patch(t.Context(), job, mergePatch(`{"status":{"phase":"Succeeded"}}`)))
	run := m.awaitRemoved(t)
	requireOutcome(t, run, teardown.Drain, teardown.Done, "evicted 1 Pod")
	require.False(t, run.Outcome(teardown.Drain).Forced)
	m.requireOrder(t, journal.PodGone, journal.VMDestroyed)
}

func (m machine) testServiceTraffic(t *testing.T) {
	m.cluster.cordon(t, m.NodeName, `{}`)
	letStop := m.addSlowPod(t)
	m.delete(t)
	node := m.awaitNode(t, "has the label", func(node corev1.Node) bool { return node.Labels[corev1.LabelNodeExcludeBalancers] == "true" })
	require.NotContains(t, node.Annotations, "decom.dev/cordoned-for")
	labelled, err := time.Parse(time.RFC3339Nano, node.Annotations["decom.dev/excluded-at"])
	require.NoError(t, err)

	letStop()
	m.awaitRemoved(t)
	require.GreaterOrEqual(t, m.awaitEvent(t, journal.VMDestroyed).Time.Sub(labelled), serviceDrainTime)
}

func (m machine) testOutOfService(t *testing.T) {
	// The hook keeps the Node there to be looked at.
	allowDestroy := m.annotate(t, foreignTerminateHook)
	m.block(t)
	require.NoError(t, m.SetReachable(t.Context(), false))
	object, err := m.Get(t.Context())
	require.NoError(t, err)
	request := m.request()
	request.OwnerReferences = []metav1.OwnerReference{{APIVersion: clusterv1.GroupVersion.String(), Kind: "Machine", Name: m.Name, UID: object.UID}}
	request.Spec.ForceDrainWhenOff = true
	require.NoError(t, management.Create(t.Context(), request))
	never(t, "the Node's silence gets it tainted", func() bool { return outOfService(m.cluster.nodes(t)[m.NodeName]) })

	require.NoError(t, m.StopVM(t.Context()))
	m.awaitNode(t, "has the taint", outOfService)
	allowDestroy()
	m.awaitRemoved(t)
}

func outOfService(node corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.ToString() == "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
	})
}

func (m machine) awaitNode(t *testing.T, what string, check func(corev1.Node) bool) (node corev1.Node) {
	t.Helper()
	eventually(t, "Node "+m.NodeName+" "+what, func() error {
		node = m.cluster.nodes(t)[m.NodeName]
		return expect(check(node), "it has labels %v and taints %v", node.Labels, node.Spec.Taints)
	})
	return node
}
