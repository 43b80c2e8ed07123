//go:build e2e

package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/internal/check"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
)

const notStopped = "its API server was not seen to stop first: "

// connectTo gives each control plane a long-lived client. The function that it returns fails if one of their requests did,
// other than by the answer that an API server gives in the instant before its GOAWAY.
func (c *cluster) connectTo(t *testing.T, planes ...machine) (requireUnnoticed func()) {
	t.Helper()
	var clients []*lab.LongLivedClient
	for _, m := range planes {
		client, err := c.StartLongLivedClient(t.Context(), m.Machine)
		require.NoError(t, err)
		clients = append(clients, client)
	}
	return func() {
		t.Helper()
		for _, client := range clients {
			count, err := client.Stop(t.Context())
			require.NoError(t, err)
			require.Len(t, count.Errors, count.TurnedAway)
			require.LessOrEqual(t, count.TurnedAway, len(planes), "each API server turns requests away only for a moment")
			t.Logf("%d requests stalled for at most %s, and the watch for %s", count.Sent, count.LongestStall, count.LongestWatchDelay)
		}
	}
}

func (c *cluster) requireNoHelper(t *testing.T) {
	t.Helper()
	var pods corev1.PodList
	require.NoError(t, c.Workload.Client.List(t.Context(), &pods))
	require.Empty(t, slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !pod.Spec.HostPID }))
}

// removeWithStop deletes a control plane, and returns what leave-etcd says. No other API server may exit.
func (m machine) removeWithStop(t *testing.T) (says string) {
	t.Helper()
	m.delete(t)
	run := m.awaitRemoved(t)
	m.cluster.requireNoHelper(t)
	for _, other := range m.cluster.livePlanes(t) {
		require.Empty(t, other.events(journal.APIServerExited))
	}
	return run.Outcome(teardown.LeaveEtcd).Summary
}

func TestStoppingAPIServersWithAnExternalEtcd(t *testing.T) {
	parallelIdle(t)
	c := newCluster(t, lab.ClusterSpec{Name: "graceful", ControlPlanes: 4, ExternalEtcd: true, Mode: lab.Enforce})
	c.start(t, "starter")
	planes := c.livePlanes(t)
	checkSays := func(t *testing.T, result check.Result, phrase string, args ...string) {
		t.Helper()
		awaitPoller(t, management, c.Namespace)
		c.runCheck(t, lab.Operator, 0, append(args, "--service-accounts")...).require(t, check.StopAPIServer, result, phrase)
	}
	c.awaitHeld(t)

	inOrder(t, "check recommends the stop, plan shows it, and clients notice nothing", func(t *testing.T) {
		c.start(t, "worker")
		checkSays(t, check.Warning, teardown.StopAPIServerAnnotation+"=true")
		require.NoError(t, c.SetStopAPIServer(t.Context(), true))
		checkSays(t, check.Passed, "would admit the helper's Pod in namespace kube-system")
		m := planes[0]
		steps := m.plan(t, 0).Steps
		leave := steps[slices.IndexFunc(steps, func(o teardown.Outcome) bool { return o.Step == teardown.LeaveEtcd })]
		require.Contains(t, leave.Summary, "stop its API server gracefully")
		c.requireNoHelper(t)

		requireUnnoticed := c.connectTo(t, m)
		require.Equal(t, "stopped its API server; etcd is external", m.removeWithStop(t))
		requireUnnoticed()
		m.requireOrder(t, journal.LeftRule, journal.APIServerExited, journal.VMStopped)
	})
	inOrder(t, "Pod Security refuses the Pod", func(t *testing.T) {
		require.NoError(t, c.Workload.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
			Name: "baseline", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "baseline"},
		}}))
		c.start(t, "worker", "--helper-namespace", "baseline")
		checkSays(t, check.Warning, "label namespace baseline with pod-security.kubernetes.io/enforce=privileged", "--helper-namespace", "baseline")
		require.Regexp(t, notStopped+"the cluster refused the helper's Pod: .*violates PodSecurity", planes[1].removeWithStop(t))
		require.Empty(t, planes[1].events(journal.APIServerExited))
	})
	inOrder(t, "the Pod never starts", func(t *testing.T) {
		c.start(t, "worker", "--helper-image", "absent:1")
		require.Regexp(t, notStopped+"it still accepted connections, and Pod kube-system/.* is Pending: ImagePullBackOff", planes[2].removeWithStop(t))
		require.Empty(t, planes[2].events(journal.APIServerExited))
	})
}

func TestAKubeletThatLosesItsAPIServerCannotReportTheStop(t *testing.T) {
	parallelIdle(t)
	c := startCluster(t, lab.ClusterSpec{Name: "local-kubelets", ControlPlanes: 2, StopAPIServer: true, LocalKubelets: true})
	m := c.livePlanes(t)[0]
	require.NoError(t, m.Lead(t.Context()))
	requireUnnoticed := c.connectTo(t, m)
	require.Contains(t, m.removeWithStop(t), notStopped+"it could not be asked")
	requireUnnoticed()
	m.requireOrder(t, journal.LeftRule, journal.APIServerExited, journal.MemberRemoved, journal.VMStopped)
}
