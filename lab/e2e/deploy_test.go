//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/proc"
)

// chartRelease is the chart, installed by helm for one cluster's namespace.
type chartRelease struct {
	*cluster
	// own is the release's namespace.
	own string
}

func (r chartRelease) key(component string) client.ObjectKey {
	return client.ObjectKey{Namespace: r.own, Name: "scoped-decom-" + component}
}

func TestAHelmReleaseRemovesAMachineAndLeavesNothingBehind(t *testing.T) {
	parallel(t)
	c := newCluster(t, lab.ClusterSpec{Name: "chart", Workers: 1, Mode: lab.Enforce})
	r, helm := chartRelease{c, c.Namespace + "-system"}, helmRunner(t)
	require.NoError(t, management.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.own}}))
	front := guardTemporal(t, r.own)
	_, err := helm("install", "scoped", chartDir, "--namespace", r.own,
		"--set", "crds.install=false,clouds={cloudstack},config.namespace="+c.Namespace,
		"--set", "temporal.address="+front.address+",temporal.apiKeySecret=key",
		"--set", "temporal.tls.caSecret=ca,temporal.tls.clientSecret=client,temporal.tls.serverName=localhost")
	require.NoError(t, err)
	starter, worker := r.startPod(t, "starter"), r.startPod(t, "worker")

	inOrder(t, "a deletion is served through mTLS with an API key", func(t *testing.T) {
		c.awaitHeld(t)
		require.NoError(t, management.Get(t.Context(), client.ObjectKey{Namespace: r.own, Name: "decom-starter"}, &coordinationv1.Lease{}))
		m := c.follow(t, c.Worker(1))
		m.delete(t)
		m.awaitRemoved(t)
		m.requireDestroyedBy(t, journal.Decom)
		require.Positive(t, front.polls.Load())
	})
	t.Run("every metric that an alert, a panel or the manual names is served", func(t *testing.T) {
		requireNamedMetricsAreServed(t, awaitContainerPage(t, starter, "/metrics")+awaitContainerPage(t, worker, "/metrics"))
	})
	inOrder(t, "the hook takes the marks off while decom still runs", func(t *testing.T) {
		ended := make(chan error, 1)
		go func() {
			_, err := helm("uninstall", "scoped", "--namespace", r.own, "--timeout", waitTimeout.String())
			ended <- err
		}()
		r.runHook(t)
		survivor := c.follow(t, c.ControlPlane(1))
		never(t, "a mark is on the Machine", func() bool { return len(marks(survivor.annotations(t))) > 0 })
		// Once helm goes on, they would be refused everything.
		require.NoError(t, starter.Stop())
		require.NoError(t, worker.Stop())
		r.completeHook(t)
		require.NoError(t, <-ended)
		err := management.Get(t.Context(), client.ObjectKey{Namespace: r.own, Name: "decom-stop"}, &corev1.ConfigMap{})
		require.True(t, apierrors.IsNotFound(err), "the stop switch would keep a new release idle: %v", err)
	})
}

// startPod starts a Deployment's container, and returns once its probes pass.
func (r chartRelease) startPod(t *testing.T, component string) *proc.Process {
	t.Helper()
	var deployment appsv1.Deployment
	require.NoError(t, management.Get(t.Context(), r.key(component), &deployment))
	pod := deployment.Spec.Template.Spec
	decom, args := asContainer(t, r.own, pod)
	process, err := decom.Start(args...)
	require.NoError(t, err)
	t.Cleanup(process.Kill)
	r.processes = append(r.processes, process)

	// The test has moved the ports, so it compares the chart's own with each other.
	var configMap corev1.ConfigMap
	require.NoError(t, management.Get(t.Context(), r.key("config"), &configMap))
	settings, container, ports := chartSettings(t, configMap), pod.Containers[0], map[string]string{}
	for _, port := range container.Ports {
		ports[port.Name] = fmt.Sprintf(":%d", port.ContainerPort)
	}
	require.Equal(t, settings.MetricsAddress, ports["metrics"])
	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
		require.Equal(t, settings.ProbeAddress, ports[probe.HTTPGet.Port.String()])
		awaitContainerPage(t, process, probe.HTTPGet.Path)
	}
	return process
}

// runHook and completeHook stand in for the Job controller.
func (r chartRelease) runHook(t *testing.T) {
	t.Helper()
	var job batchv1.Job
	eventually(t, "helm creates the hook's Job", func() error { return management.Get(t.Context(), r.key("uninstall"), &job) })
	decom, args := asContainer(t, r.own, job.Spec.Template.Spec)
	result := decomWith(t, decom, args...)
	require.Zero(t, result.ExitCode, result.Stderr)
	require.NoError(t, management.Get(t.Context(), client.ObjectKey{Namespace: r.own, Name: "decom-stop"}, &corev1.ConfigMap{}))
}

func (r chartRelease) completeHook(t *testing.T) {
	t.Helper()
	var job batchv1.Job
	require.NoError(t, management.Get(t.Context(), r.key("uninstall"), &job))
	now := metav1.Now()
	job.Status = batchv1.JobStatus{StartTime: &now, CompletionTime: &now, Succeeded: 1, Conditions: []batchv1.JobCondition{
		{Type: batchv1.JobSuccessCriteriaMet, Status: corev1.ConditionTrue}, {Type: batchv1.JobComplete, Status: corev1.ConditionTrue},
	}}
	require.NoError(t, management.Status().Update(t.Context(), &job))
}

// requireNamedMetricsAreServed also looks for each label value that a selector asks for.
func requireNamedMetricsAreServed(t *testing.T, served string) {
	t.Helper()
	selector, matcher := regexp.MustCompile(`(decom_[a-z_]+|temporal_[a-z_]+_seconds)(\{[^}]*\})?`), regexp.MustCompile(`(\w+)(?:=~|!=|=)\\?"([a-z|-]+)\\?"`)
	for _, path := range []string{chartDir + "/files/alerts.yaml", chartDir + "/files/dashboard.json", "../../docs/monitoring.md"} {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		named := selector.FindAllStringSubmatch(string(text), -1)
		require.NotEmpty(t, named, path)
		for _, metric := range named {
			has := func(pattern string) bool {
				return regexp.MustCompile(`(?m)^` + metric[1] + pattern).MatchString(served)
			}
			require.True(t, has(`(_count)?[{ ]`), "%s names %s", path, metric[1])
			for _, label := range matcher.FindAllStringSubmatch(metric[2], -1) {
				for value := range strings.SplitSeq(label[2], "|") {
					require.True(t, has(`.*[{,]`+label[1]+`="`+value+`"`), "%s names %s with %s=%s", path, metric[1], label[1], value)
				}
			}
		}
	}
}
