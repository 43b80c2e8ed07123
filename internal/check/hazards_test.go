package check

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	temporal "go.temporal.io/sdk/client"
	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/decom/decom/internal/installation"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/stop"
	"github.com/decom/decom/internal/teardown"
)

func newManagement(t *testing.T) client.Client {
	scheme, err := kube.Scheme()
	require.NoError(t, err)
	return fake.NewClientBuilder().WithScheme(scheme).WithObjects(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "kube-system", UID: "management"}}).Build()
}

// findingsOf returns the findings of one name from all clusters, sorted by their detail.
func findingsOf(t *testing.T, c Clusters, name Name) (found []Finding) {
	for findings := range c.Start(t.Context()) {
		found = append(found, slices.DeleteFunc(findings, func(f Finding) bool { return f.Check != name })...)
	}
	slices.SortFunc(found, func(a, b Finding) int { return strings.Compare(a.Detail, b.Detail) })
	return found
}

func TestAClusterThatAnotherInstallationServesFails(t *testing.T) {
	m := worker("demo", "a", teardown.ModeEnforce)
	for _, holder := range []struct {
		namespace, temporal string
		want                Result
	}{{"ours", "blue", Passed}, {"ours", "green", Failed}, {"theirs", "blue", Failed}} {
		c := fleet{all: []teardown.Machine{m}}.clusters(t)
		c.Temporal = "blue"
		_, err := installation.New(c.Steps.Management, holder.namespace).Claim(t.Context(), m.Target, holder.temporal, false)
		require.NoError(t, err)
		found := findingsOf(t, c, Claim)
		require.Len(t, found, 1)
		assert.Equal(t, holder.want, found[0].Result)
		if holder.want == Failed {
			assert.Contains(t, found[0].Detail, "the decom in namespace "+holder.namespace+", with Temporal namespace "+holder.temporal)
		}
	}
}

func TestAnOpenRunWarnsOfAMove(t *testing.T) {
	busy, shoot := worker("demo", "busy", teardown.ModeEnforce), worker("shoot", "leaving", teardown.ModeOff)
	busy.Marked, shoot.Marked, shoot.Target.API = true, true, teardown.Gardener
	f := fleet{all: []teardown.Machine{worker("demo", "a", teardown.ModeEnforce), busy, shoot, worker("idle", "b", teardown.ModeEnforce)}}
	found := findingsOf(t, f.clusters(t), Move)
	require.Len(t, found, 1)
	assert.Equal(t, Warning, found[0].Result)
	assert.Contains(t, found[0].Detail, "a run is open for busy: `clusterctl move` would pause the Cluster")
}

func TestASelfManagedClusterIsAdvisedToFailOpen(t *testing.T) {
	for _, c := range []struct {
		uid       string
		failsOpen bool
		want      []Result
	}{{"management", false, []Result{Warning}}, {"management", true, []Result{Passed}}, {"workload", false, nil}} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Get("fieldSelector") != "metadata.name=kube-system" {
				http.NotFound(w, r)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"apiVersion":"v1","kind":"NamespaceList","items":[{"metadata":{"name":"kube-system","uid":%q}}]}`, c.uid)
		}))
		t.Cleanup(server.Close)
		clusters := fleet{all: []teardown.Machine{worker("demo", "a", teardown.ModeEnforce)}, workload: &rest.Config{Host: server.URL}}.clusters(t)
		clusters.FailsOpen = c.failsOpen
		var got []Result
		for _, finding := range findingsOf(t, clusters, FailOpen) {
			got = append(got, finding.Result)
		}
		assert.Equal(t, c.want, got)
	}
}

func TestAHealthCheckThatNobodyAnswersIsNamed(t *testing.T) {
	c := fleet{all: []teardown.Machine{
		worker("enforced", "a", teardown.ModeEnforce), worker("observed", "b", teardown.ModeObserve), worker("unlabelled", "c", teardown.ModeOff),
	}}.clusters(t)
	add := func(name, cluster, apiVersion, unhealthyInRange string) {
		check := &clusterv1.MachineHealthCheck{ObjectMeta: metav1.ObjectMeta{Namespace: "prod", Name: name}}
		check.Spec.ClusterName, check.Spec.Remediation.TriggerIf.UnhealthyInRange = cluster, unhealthyInRange
		check.Spec.Remediation.TemplateRef = clusterv1.MachineHealthCheckRemediationTemplateReference{APIVersion: apiVersion, Kind: "MachineRemediationTemplate", Name: "reboot"}
		require.NoError(t, c.Steps.Management.Create(t.Context(), check))
	}
	add("a", "enforced", "decom.dev/v1alpha1", "")
	add("b", "observed", "decom.dev/v1alpha1", "")
	add("c", "unlabelled", "decom.dev/v1alpha1", "[0-1]")
	add("d", "observed", "other.example/v1", "")

	found := findingsOf(t, c, HealthChecks)
	require.Len(t, found, 2)
	assert.Equal(t, "MachineHealthCheck prod/b names decom's template, so it repairs nothing: the cluster's mode is observe", found[0].Detail)
	assert.Contains(t, found[0].Fix, `"path":"/spec/remediation"}`)
	assert.Equal(t, "MachineHealthCheck prod/c names decom's template, so it repairs nothing: the cluster has not opted in", found[1].Detail)
	assert.Contains(t, found[1].Fix, `"path":"/spec/remediation/templateRef"}`)

	stopSwitch := stop.Switch{Client: c.Steps.Management, Namespace: "ours"}
	require.NoError(t, stopSwitch.SetUninstalled(t.Context(), "on-call", ""))
	var err error
	c.Switch, err = stopSwitch.Read(t.Context())
	require.NoError(t, err)
	found = findingsOf(t, c, HealthChecks)
	require.Len(t, found, 3)
	assert.Contains(t, found[0].Detail, "prod/a names decom's template, so it repairs nothing: decom was uninstalled")
}

func TestAnOrphanedPauseFailsUnlessItsRunIsOpen(t *testing.T) {
	owner := teardown.Target{Namespace: "prod", Name: "cp-1", UID: "uid", Cluster: "demo"}
	f := fleet{paused: []teardown.Infra{{Ref: teardown.ObjectRef{Kind: "AWSMachine", Namespace: "prod", Name: "vm-1"}, Owner: owner}}}
	own := installation.New(newManagement(t), "ours")
	only := func(cluster string) Finding {
		found := Orphans{API: f, Installation: own, Cluster: cluster}.Check(t.Context())
		require.Len(t, found, 1)
		return found[0]
	}
	assert.Equal(t, Passed, only("other").Result)
	assert.Equal(t, Failed, only("").Result)
	assert.Contains(t, only("").Fix, "`decom release -n prod cp-1`")

	f.all = []teardown.Machine{worker("demo", "cp-1", teardown.ModeEnforce)}
	assert.Contains(t, only("").Fix, "`decom release -n prod vm-1`", "a later Machine has the owner's name")

	record, err := teardown.ParseRecord("", owner.UID)
	require.NoError(t, err)
	require.NoError(t, own.WriteAuthority(t.Context(), &teardown.Authority{Machine: owner, Record: record}))
	assert.Equal(t, Warning, only("demo").Result)
	assert.NotContains(t, only("demo").Detail, "open", "the run may have been terminated")
	assert.Contains(t, only("demo").Fix, "a starter")
}

func TestAMissingSystemNamespaceIsAWarning(t *testing.T) {
	for name, want := range map[string]Result{"kube-system": Passed, "absent": Warning} {
		assert.Equal(t, want, OwnNamespace(t.Context(), installation.New(newManagement(t), name), name).Result)
	}
}

// polled is a Temporal in which only one task queue has a worker.
type polled struct {
	temporal.Client
	queue string
}

func (p polled) DescribeTaskQueue(_ context.Context, queue string, _ enums.TaskQueueType) (*workflowservice.DescribeTaskQueueResponse, error) {
	description := &workflowservice.DescribeTaskQueueResponse{}
	if queue == p.queue {
		description.Pollers = []*taskqueue.PollerInfo{{Identity: "worker-1", LastAccessTime: timestamppb.Now()}}
	}
	return description, nil
}

func TestOnlyTheInstallationsOwnWorkersPass(t *testing.T) {
	id := teardown.Installation{Cluster: "management", Namespace: "ours"}
	for queue, want := range map[string]Result{id.Queue("decom"): Passed, "decom": Warning, "other": Failed} {
		assert.Equal(t, want, OwnPollers(t.Context(), polled{queue: queue}, id, "decom").Result, queue)
	}
}
