//go:build e2e

package lab_test

import (
	"context"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/cluster-api/controlplane/kubeadm/pkg/proxy"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/server"
)

func TestRebootsReachTheGuest(t *testing.T) {
	ctx, cluster := newCluster(t, lab.ClusterSpec{Name: "hung", ControlPlanes: 1, Workers: 3, ExternalEtcd: true, Owners: true})
	plane, needsForce, broken, ignoresReboots := cluster.ControlPlane(1), cluster.Worker(1), cluster.Worker(2), cluster.Worker(3)
	bootIDs := map[*lab.Machine]string{}
	expect := func(m *lab.Machine, ready corev1.ConditionStatus, rebooted bool) {
		t.Helper()
		node, err := nodeOf(ctx, cluster, m)
		require.NoError(t, err)
		require.Equal(t, ready, node.Status.Conditions[0].Status, m.Name)
		require.Equal(t, rebooted, node.Status.NodeInfo.BootID != bootIDs[m], m.Name)
		bootIDs[m] = node.Status.NodeInfo.BootID
	}
	reboot := func(m *lab.Machine, forced bool) {
		require.NoError(t, shared.Cloud.Session(cluster.Account, "").Reboot(ctx, m.VMID, forced))
	}
	awaitBoot := func(m *lab.Machine) {
		_, err := cluster.Journal.Await(ctx, m.VMName, journal.VMBooted)
		require.NoError(t, err)
	}
	for _, m := range cluster.Machines() {
		expect(m, corev1.ConditionTrue, true)
	}

	require.NoError(t, needsForce.Hang(ctx, lab.CuredByForcedReboot))
	require.NoError(t, broken.Hang(ctx, lab.StaysBroken))
	require.NoError(t, ignoresReboots.Hang(ctx, lab.IgnoresReboots))
	require.NoError(t, plane.Freeze(ctx, lab.CuredByReboot))
	reboot(ignoresReboots, true)
	for _, m := range []*lab.Machine{needsForce, broken, plane} {
		reboot(m, false)
	}
	awaitBoot(plane)
	awaitBoot(broken)
	expect(plane, corev1.ConditionTrue, true)
	require.NoError(t, readyThroughPortForward(ctx, cluster, plane))
	expect(broken, corev1.ConditionFalse, true)
	expect(needsForce, corev1.ConditionUnknown, false)
	expect(ignoresReboots, corev1.ConditionUnknown, false)

	reboot(needsForce, true)
	require.NoError(t, ignoresReboots.Recover(ctx))
	awaitBoot(needsForce)
	expect(needsForce, corev1.ConditionTrue, true)
	expect(ignoresReboots, corev1.ConditionTrue, false)
	reboots := cluster.Journal.Of(needsForce.VMName, journal.VMRebooted)
	require.Equal(t, []bool{false, true}, []bool{reboots[0].Forced, reboots[1].Forced})

	require.NoError(t, ignoresReboots.StopVM(ctx))
	expect(ignoresReboots, corev1.ConditionUnknown, false)
	require.NoError(t, ignoresReboots.StartVM(ctx))
	expect(ignoresReboots, corev1.ConditionTrue, true)
}

func readyThroughPortForward(ctx context.Context, cluster *lab.Cluster, m *lab.Machine) error {
	var pod corev1.Pod
	if err := cluster.Workload.Client.Get(ctx, client.ObjectKey{Namespace: "kube-system", Name: "kube-apiserver-" + m.NodeName}, &pod); err != nil {
		return err
	}
	probe := pod.Spec.Containers[0].ReadinessProbe.HTTPGet
	dialer, err := proxy.NewDialer(proxy.Proxy{Kind: "pods", Namespace: pod.Namespace, KubeConfig: rest.CopyConfig(cluster.Workload.Config), Port: probe.Port.IntValue()})
	if err != nil {
		return err
	}
	api := cluster.Trust.HTTPClient(false)
	api.Transport.(*http.Transport).DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return dialer.DialContextWithAddr(ctx, pod.Name)
	}
	return server.Get(ctx, api, "https://"+probe.Host+probe.Path)
}
