//go:build e2e

package lab_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/kubelet"
)

func TestAPodKillsOnlyItsOwnAPIServer(t *testing.T) {
	ctx, cluster := newCluster(t, lab.ClusterSpec{Name: "signal", ControlPlanes: 2, ExternalEtcd: true, LocalKubelets: true})
	victim, bystander := cluster.ControlPlane(1), cluster.ControlPlane(2)
	node, err := nodeOf(ctx, cluster, victim)
	require.NoError(t, err)
	longLived, err := cluster.StartLongLivedClient(ctx, victim)
	require.NoError(t, err)
	shared.Cloud.Detach(cluster.RuleID, victim.VMID)
	api := cluster.Workload.Client
	run := func(name, image string, hostPID bool, phase corev1.PodPhase) corev1.ContainerState {
		pod := kubelet.NewPod("default", name, victim.NodeName)
		pod.Spec.HostPID, pod.Spec.RestartPolicy = hostPID, corev1.RestartPolicyNever
		pod.Spec.Containers[0].Image, pod.Spec.Containers[0].Command = image, []string{"/decom", "KILL"}
		// The Pod may kill the very server that is about to confirm its creation.
		eventually(t, name+" exists", func() bool { return client.IgnoreAlreadyExists(api.Create(ctx, pod)) == nil })
		eventually(t, name+" is "+string(phase), func() bool {
			return api.Get(ctx, client.ObjectKeyFromObject(pod), pod) == nil && pod.Status.Phase == phase && len(pod.Status.ContainerStatuses) > 0
		})
		return pod.Status.ContainerStatuses[0].State
	}

	require.Equal(t, "ImagePullBackOff", run("no-image", "decom/other:1", true, corev1.PodPending).Waiting.Reason)
	require.EqualValues(t, 1, run("confined", "decom:1", false, corev1.PodFailed).Terminated.ExitCode)
	require.Empty(t, cluster.Journal.Of(victim.VMName, journal.APIServerExited))

	ended := run("host-pid", "lab.invalid:5000/team/decom:1", true, corev1.PodSucceeded).Terminated
	require.Equal(t, node.Status.NodeInfo.BootID+"\n", ended.Message)
	_, err = cluster.Journal.Await(ctx, victim.VMName, journal.APIServerRestarted)
	require.NoError(t, err)
	eventually(t, "the API server is back", func() bool { return victim.APIServerAccepts(ctx) })
	require.Len(t, cluster.Journal.Of(victim.VMName, journal.APIServerExited), 1)
	require.Empty(t, cluster.Journal.Of(bystander.VMName, journal.APIServerExited))

	count, err := longLived.Stop(ctx)
	require.NoError(t, err, "the client's requests and its watch go on through the other control plane")
	require.Positive(t, count.Writes)
	t.Logf("the long-lived client saw %+v", count)
}
