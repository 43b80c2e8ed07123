package check

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/decom/decom/activities"
	"github.com/decom/decom/deploy"
	"github.com/decom/decom/internal/installation"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

// fleet has Machines whose clusters have no kubeconfig. That of cluster "slow" says so only once released.
type fleet struct {
	machines.API
	all     []teardown.Machine
	release chan struct{}
	paused  []teardown.Infra
	// workload, if set, is the kubeconfig of every cluster.
	workload *rest.Config
}

func (f fleet) All(context.Context, string) ([]teardown.Machine, error) {
	return slices.Clone(f.all), nil
}

func (f fleet) Paused(context.Context, string) ([]teardown.Infra, error) {
	return slices.Clone(f.paused), nil
}

func (f fleet) Find(_ context.Context, namespace, name string) (teardown.Machine, error) {
	exists := slices.ContainsFunc(f.all, func(m teardown.Machine) bool { return m.Target.Name == name })
	return teardown.Machine{Target: teardown.Target{Namespace: namespace, Name: name}, Gone: !exists}, nil
}

func (f fleet) Read(_ context.Context, target teardown.Target) (teardown.Machine, error) {
	return f.all[slices.IndexFunc(f.all, func(m teardown.Machine) bool { return m.Target == target })], nil
}

func (f fleet) Workload(_ context.Context, target teardown.Target) (*rest.Config, error) {
	if target.Cluster == "slow" {
		<-f.release
	}
	if f.workload != nil {
		return f.workload, nil
	}
	return nil, teardown.Block(teardown.ReasonBadInput, "no kubeconfig", "restore it")
}

func (f fleet) clusters(t *testing.T) Clusters {
	steps := &activities.Activities{Machines: f, Management: newManagement(t), Logger: slog.New(slog.DiscardHandler)}
	return Clusters{Steps: steps, Installation: installation.New(steps.Management, "ours"), Timeout: time.Hour}
}

func (f fleet) start(t *testing.T, name string) <-chan []Finding {
	clusters := f.clusters(t)
	clusters.Name = name
	return clusters.Start(t.Context())
}

func worker(cluster, name string, mode teardown.Mode) teardown.Machine {
	return teardown.Machine{Target: teardown.Target{Namespace: "prod", Name: name, Cluster: cluster}, Mode: mode, ProviderID: "id-" + name}
}

func TestASlowClusterDelaysNoOther(t *testing.T) {
	f := fleet{release: make(chan struct{}), all: []teardown.Machine{
		worker("slow", "a", teardown.ModeObserve), worker("quick", "b", teardown.ModeObserve), worker("unlabelled", "c", teardown.ModeOff),
	}}
	results := f.start(t, "")
	assert.Contains(t, <-results, Finding{Cluster: "prod/quick", Check: WorkloadAPI, Result: Failed, Detail: "no kubeconfig", Fix: "restore it"})
	close(f.release)
	assert.Equal(t, "prod/slow", (<-results)[0].Cluster)
	assert.Empty(t, <-results, "a cluster that has not opted in was checked")
}

func TestTheModeIsCheckedAgainstTheHolds(t *testing.T) {
	held := worker("held", "d", teardown.ModeEnforce)
	held.Holds = teardown.Holds{Drain: true, Terminate: true}
	f := fleet{all: []teardown.Machine{worker("unlabelled", "a", teardown.ModeOff), worker("mistyped", "b", "Enforce"), worker("unheld", "c", teardown.ModeEnforce), held}}
	for name, want := range map[string]Result{"unlabelled": Skipped, "mistyped": Failed, "unheld": Failed, "held": Passed, "absent": Failed} {
		results := f.start(t, name)
		assert.Equal(t, want, (<-results)[0].Result, name)
		assert.Empty(t, <-results)
	}
}

func TestEachFailureDomainIsSampledOnceAndByAControlPlaneFirst(t *testing.T) {
	in := func(domain, name string, controlPlane bool) teardown.Machine {
		m := worker("demo", name, teardown.ModeEnforce)
		m.FailureDomain, m.ControlPlane = domain, controlPlane
		return m
	}
	leaving := in("three", "leaving", true)
	leaving.DeletedAt = time.Now()
	assert.Equal(t, map[teardown.ClusterRef][]teardown.Machine{{Namespace: "prod", Name: "demo"}: {in("one", "z", true), in("two", "b", false)}},
		samples([]teardown.Machine{leaving, in("one", "a", false), in("two", "b", false), in("two", "c", false), in("one", "z", true)}))
}

func TestOnlyRulesForInstalledKindsAreNeeded(t *testing.T) {
	grant := func(namespace, group, resource, verb string, names ...string) deploy.Grant {
		return deploy.Grant{Namespace: namespace, PolicyRule: rbacv1.PolicyRule{
			APIGroups: []string{group}, Resources: []string{resource}, Verbs: []string{verb}, ResourceNames: names,
		}}
	}
	served := servedResources([]*metav1.APIResourceList{
		{GroupVersion: "v1", APIResources: []metav1.APIResource{{Name: "namespaces"}, {Name: "configmaps", Namespaced: true}}},
		{GroupVersion: "a.example/v1", APIResources: []metav1.APIResource{{Name: "planes", Namespaced: true}, {Name: "planes/status", Namespaced: true}}},
	})
	rights := Accounts{Namespace: "prod", SystemNamespace: "ours"}.needed([]deploy.Grant{
		grant("", "", "namespaces", "list"), grant("", "a.example", "*", "get"), grant("", "a.example", "planes/status", "patch"),
		grant("", "b.example", "planes", "get"), grant(deploy.Namespace, "", "configmaps", "get", "stop"),
	}, served)
	require.Equal(t, "get configmaps named stop in namespace ours; list namespaces; get planes.a.example in namespace prod; "+
		"patch planes.a.example/status in namespace prod", describeRights(rights))
}
