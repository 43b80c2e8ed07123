//go:build e2e

package lab_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controlplane/kubeadm/pkg/proxy"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/journal"
)

// These tests check that the lab behaves as its documentation says, with no decom.
var shared *lab.Lab

func TestMain(m *testing.M) {
	var err error
	if shared, err = lab.Start(context.Background(), lab.Options{Decom: "testdata/image.sh", Progress: os.Stderr}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer shared.Stop()
	if m.Run() != 0 {
		fmt.Fprintln(os.Stderr, "logs:", shared.LogDir)
	}
}

func newCluster(t *testing.T, spec lab.ClusterSpec) (context.Context, *lab.Cluster) {
	t.Parallel()
	began := time.Now()
	cluster, err := shared.NewCluster(t.Context(), spec)
	require.NoError(t, err)
	t.Logf("ready in %s", time.Since(began))
	ctx, cancel := context.WithTimeout(t.Context(), 6*time.Minute)
	t.Cleanup(func() {
		cancel()
		t.Logf("journal:\n%s", cluster.Journal)
		require.NoError(t, cluster.Close(context.Background()))
		require.True(t, apierrors.IsNotFound(shared.Management.Client.Get(context.Background(), cluster.Key(), &clusterv1.Cluster{})))
	})
	return ctx, cluster
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, time.Minute, 50*time.Millisecond, what)
}

func TestStockDeletionTakesEveryDisk(t *testing.T) {
	ctx, cluster := newCluster(t, lab.ClusterSpec{Name: "stock", Namespace: "stock", ControlPlanes: 1, Project: "team"})
	worker, err := cluster.AddMachine(ctx, lab.MachineSpec{Name: "w", DataDisk: true, VolumeDetachTimeout: time.Second})
	require.NoError(t, err)
	volume, err := worker.AttachVolume(ctx, "data")
	require.NoError(t, err)

	require.NoError(t, worker.Delete(ctx))
	require.NoError(t, worker.AwaitGone(ctx))

	var kinds []journal.Kind
	for _, entry := range cluster.Journal.Of("w", journal.NodeCordoned, journal.VMDestroyed) {
		kinds = append(kinds, entry.Kind)
	}
	require.Equal(t, []journal.Kind{journal.NodeCordoned, journal.VMDestroyed}, kinds)
	require.Equal(t, journal.Provider, cluster.Journal.Of("w", journal.VMDestroyed)[0].By)
	require.Equal(t, cloudstack.Expunged, worker.VM().State)
	require.True(t, shared.Cloud.Volume(volume.ID).Deleted, "the provider does not spare a PersistentVolume")
}

func TestProviderUndoesWhatItDidNotDo(t *testing.T) {
	ctx, cluster := newCluster(t, lab.ClusterSpec{Name: "habits", ControlPlanes: 1, Workers: 1})
	plane := cluster.ControlPlane(1)
	gate := plane.StallReconcile()
	eventually(t, "the pass stalls", func() bool {
		select {
		case <-gate.Reached():
			return true
		default:
			return false
		}
	})
	pause := client.RawPatch(client.Merge.Type(), []byte(`{"metadata":{"annotations":{"cluster.x-k8s.io/paused":""}}}`))
	require.NoError(t, shared.Management.Client.Patch(ctx, plane.InfraObject(), pause))
	shared.Cloud.Detach(cluster.RuleID, plane.VMID)
	require.Empty(t, cluster.Balancer.Serving())
	gate.Release()
	eventually(t, "the stalled pass re-adds the VM despite the pause", func() bool { return len(cluster.Balancer.Serving()) == 1 })

	shared.Cloud.SetState(cluster.Worker(1).VMID, cloudstack.Expunged)
	cluster.Worker(1).Reconcile()
	eventually(t, "the missing VM is deployed again", func() bool { return len(cluster.VMs()) == 3 })
}

func TestMemberLeavesThroughAPortForward(t *testing.T) {
	ctx, cluster := newCluster(t, lab.ClusterSpec{Name: "trio", ControlPlanes: 3, Workers: 1})
	survivor, err := cluster.Leader(ctx)
	require.NoError(t, err)
	members, err := cluster.Members(ctx)
	require.NoError(t, err)
	leaving := 0
	if members[0].Leader {
		leaving = 1
	}
	planes := cluster.Machines()
	victim := planes[slices.IndexFunc(planes, func(m *lab.Machine) bool { return m.NodeName == members[leaving].Name })]

	// A stopped voter comes back on its old data.
	shared.Cloud.SetState(victim.VMID, cloudstack.Stopped)
	eventually(t, "the balancer notices", func() bool { return len(cluster.Balancer.Serving()) == 2 })
	shared.Cloud.SetState(victim.VMID, cloudstack.Running)
	eventually(t, "the backend returns", func() bool { return len(cluster.Balancer.Serving()) == 3 })

	traffic := cluster.StartTraffic(50 * time.Millisecond)
	shared.Cloud.Detach(cluster.RuleID, victim.VMID)
	var replies atomic.Int32
	cluster.Kubelets.SetReplyHook(func(string) { replies.Add(1) })
	dialer, err := proxy.NewDialer(proxy.Proxy{Kind: "pods", Namespace: "kube-system", KubeConfig: rest.CopyConfig(cluster.Endpoint.Config), Port: 2379})
	require.NoError(t, err)
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		return dialer.DialContextWithAddr(ctx, "etcd-"+survivor.NodeName)
	}
	etcd, err := clientv3.New(clientv3.Config{
		Endpoints: []string{"localhost"}, TLS: cluster.Trust.EtcdCA.TLS(cluster.Trust.EtcdClient),
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(dial)}, Logger: zap.NewNop(),
	})
	require.NoError(t, err)
	defer etcd.Close()
	// etcd refuses a removal until its peers have been connected for 5 s.
	eventually(t, "etcd accepts the removal", func() bool {
		_, err := etcd.MemberRemove(ctx, members[leaving].ID)
		return err == nil
	})
	require.Positive(t, replies.Load())
	_, err = cluster.Journal.Await(ctx, victim.VMName, journal.MemberRemoved)
	require.NoError(t, err)
	names, err := cluster.MemberNames(ctx)
	require.NoError(t, err)
	require.Equal(t, cluster.BalancedMemberNames(), names)

	pods, err := cluster.Worker(1).AddPods(ctx, lab.PodSpec{})
	require.NoError(t, err, "kubelets outlive a control plane")
	require.NoError(t, cluster.Workload.Client.Delete(ctx, pods[0]))
	_, err = cluster.Journal.Await(ctx, cluster.Worker(1).VMName, journal.PodGone)
	require.NoError(t, err)
	count := traffic.Stop()
	require.Positive(t, count.Sent)
	require.Empty(t, count.Errors)
}

func TestPlainClusterWithABudget(t *testing.T) {
	ctx, cluster := newCluster(t, lab.ClusterSpec{Name: "plain", ControlPlanes: 1, Workers: 1, Provider: lab.Plain})
	worker := cluster.Worker(1)
	pods, err := worker.AddPods(ctx, lab.PodSpec{})
	require.NoError(t, err)
	budget, err := cluster.AddBudget(ctx, "web", 1)
	require.NoError(t, err)
	require.EqualValues(t, 1, budget.Status.CurrentHealthy)
	err = cluster.Endpoint.Client.SubResource("eviction").Create(ctx, pods[0], &policyv1.Eviction{})
	require.True(t, apierrors.IsTooManyRequests(err), "got %v", err)

	require.NoError(t, worker.SetReachable(ctx, false))
	var node corev1.Node
	require.NoError(t, cluster.Workload.Client.Get(ctx, client.ObjectKey{Name: worker.NodeName}, &node))
	require.Equal(t, corev1.ConditionUnknown, node.Status.Conditions[0].Status)
}

func TestMachinesThatNeverJoin(t *testing.T) {
	ctx, cluster := newCluster(t, lab.ClusterSpec{Name: "never", ControlPlanes: 1, NeverUp: true, Network: lab.Routed})
	for _, stage := range []lab.Stage{lab.NoProviderID, lab.NoInstanceID, lab.NoVM} {
		machine, err := cluster.AddMachine(ctx, lab.MachineSpec{Name: fmt.Sprintf("stage-%d", stage), Stage: stage})
		require.NoError(t, err)
		object, err := machine.Get(ctx)
		require.NoError(t, err)
		require.Empty(t, object.Spec.ProviderID)
	}
	for _, machine := range cluster.Machines() {
		require.NoError(t, machine.Delete(ctx))
	}
	for _, machine := range cluster.Machines() {
		require.NoError(t, machine.AwaitGone(ctx))
	}
	require.Len(t, cluster.VMs(), 3)
	for _, vm := range cluster.VMs() {
		require.Equal(t, cloudstack.Expunged, vm.State, vm.Name)
	}
}

func TestOldClusterAPILacksV1Beta2(t *testing.T) {
	t.Parallel()
	old, err := shared.StartAPIServer(t.Context(), "old", lab.OldClusterAPICRDs()...)
	require.NoError(t, err)
	defer old.Stop()
	err = old.Client.List(t.Context(), &clusterv1.MachineList{})
	require.True(t, meta.IsNoMatchError(err), "got %v", err)
}

func TestTemporalReturnsOnItsPort(t *testing.T) {
	t.Parallel()
	shared.Temporal.Stop()
	_, err := shared.Temporal.Dial(t.Context())
	require.Error(t, err)
	require.NoError(t, shared.Temporal.Start(t.Context()))
	temporal, err := shared.Temporal.Dial(t.Context())
	require.NoError(t, err)
	temporal.Close()
}
