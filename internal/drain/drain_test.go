package drain

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

// fixture is a Node whose objects are in a fake client, and whose evictions go over HTTP.
type fixture struct {
	Node
	// refuse, if set, may answer an eviction itself.
	refuse func(w http.ResponseWriter, pod string) bool

	// budgets answer a list of the namespace's PodDisruptionBudgets.
	budgets []policyv1.PodDisruptionBudget

	mu      sync.Mutex
	evicted map[string]*metav1.DeleteOptions
}

func newFixture(t *testing.T, objects ...client.Object) *fixture {
	scheme, err := kube.Scheme()
	require.NoError(t, err)
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).
		WithObjects(node, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}).
		WithIndex(&corev1.Pod{}, "spec.nodeName", func(o client.Object) []string { return []string{o.(*corev1.Pod).Spec.NodeName} }).Build()
	f := &fixture{evicted: map[string]*metav1.DeleteOptions{}}
	api := http.NewServeMux()
	api.HandleFunc("POST /api/v1/namespaces/shop/pods/{pod}/eviction", func(w http.ResponseWriter, r *http.Request) {
		var eviction policyv1.Eviction
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&eviction))
		w.Header().Set("Content-Type", "application/json")
		if f.refuse != nil && f.refuse(w, r.PathValue("pod")) {
			return
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.evicted[r.PathValue("pod")] = eviction.DeleteOptions
		assert.NoError(t, c.Delete(r.Context(), pod(r.PathValue("pod"))))
	})
	api.HandleFunc("GET /apis/policy/v1/namespaces/shop/poddisruptionbudgets", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		assert.NoError(t, json.NewEncoder(w).Encode(policyv1.PodDisruptionBudgetList{Items: f.budgets}))
	})
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	cluster, err := workload.Connect(&rest.Config{Host: server.URL})
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	cluster.Client = c
	f.Node = Node{Management: c, Cluster: cluster, Object: node,
		Machine: teardown.Machine{Target: teardown.Target{Namespace: "prod", Name: "m", UID: "uid", Cluster: "demo"}}}
	return f
}

// pass makes one pass, and returns the Pods that it evicted.
func (f *fixture) pass(t *testing.T) (names []string, _ error) {
	count, err := f.evictWave(t)
	f.mu.Lock()
	defer f.mu.Unlock()
	for name := range f.evicted {
		names = append(names, name)
	}
	clear(f.evicted)
	assert.Len(t, names, count)
	return names, err
}

func (f *fixture) silence() {
	f.Object.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
}

func pod(name string, changes ...func(*corev1.Pod)) *corev1.Pod {
	p := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID("uid-" + name), Labels: map[string]string{"app": name}},
		Spec:       corev1.PodSpec{NodeName: "node"},
	}
	for _, change := range changes {
		change(p)
	}
	return p
}

func skipped(p *corev1.Pod) { p.Labels[clusterv1.PodDrainLabel] = "skip" }

func TestPodsGoInWavesByClusterAPIsRules(t *testing.T) {
	f := newFixture(t, pod("web"), pod("api"), pod("storage"), pod("excused", skipped),
		pod("elsewhere", func(p *corev1.Pod) { p.Spec.NodeName = "other" }),
		pod("static", func(p *corev1.Pod) { p.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "x"} }),
		pod("agent", func(p *corev1.Pod) {
			p.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Name: "agent", Controller: ptr.To(true)}}
		}),
		&appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "agent"}},
		&clusterv1.MachineDrainRule{ObjectMeta: metav1.ObjectMeta{Namespace: "prod", Name: "storage-last"}, Spec: clusterv1.MachineDrainRuleSpec{
			Drain: clusterv1.MachineDrainRuleDrainConfig{Behavior: clusterv1.MachineDrainRuleDrainBehaviorDrain, Order: ptr.To[int32](10)},
			Pods:  []clusterv1.MachineDrainRulePodSelector{{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "storage"}}}},
		}})
	for _, wave := range [][]string{{"api", "web"}, {"storage"}} {
		evicted, err := f.pass(t)
		require.ErrorAs(t, err, new(*teardown.Waiting))
		assert.ElementsMatch(t, wave, evicted)
	}
	evicted, err := f.pass(t)
	require.NoError(t, err)
	assert.Empty(t, evicted)
}

func TestAWaveIsEvictedAllAtOnce(t *testing.T) {
	f := newFixture(t, pod("a"), pod("b"), pod("c"))
	var arrivals sync.WaitGroup
	arrivals.Add(3)
	waiting, allArrived := context.WithTimeout(t.Context(), 30*time.Second)
	go func() { arrivals.Wait(); allArrived() }()
	f.refuse = func(http.ResponseWriter, string) bool {
		arrivals.Done()
		<-waiting.Done()
		return false
	}
	evicted, _ := f.pass(t)
	assert.Len(t, evicted, 3)
	assert.ErrorIs(t, waiting.Err(), context.Canceled)
}

func TestABudgetBlocksOnlyItsOwnPodAndIsNamed(t *testing.T) {
	f := newFixture(t, pod("db"), pod("web"))
	f.refuse = func(w http.ResponseWriter, pod string) bool {
		if pod == "db" {
			w.WriteHeader(http.StatusTooManyRequests)
			_, _ = fmt.Fprint(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","code":429,
				"details":{"causes":[{"reason":"DisruptionBudget","message":"budget db needs 2 healthy pods"}]}}`)
		}
		return pod == "db"
	}
	evicted, err := f.pass(t)
	assert.Equal(t, []string{"web"}, evicted)
	assert.ErrorContains(t, err, "cannot evict Pod shop/db (PodDisruptionBudget shop/db: budget db needs 2 healthy pods)")
}

func TestAnEvictionNamesItsPodsUIDAndCutsGraceOnlyOnASilentNode(t *testing.T) {
	for _, grace := range []*int64{nil, ptr.To[int64](1)} {
		f := newFixture(t, pod("web"))
		if grace != nil {
			f.silence()
		}
		_, err := f.evictWave(t)
		require.ErrorAs(t, err, new(*teardown.Waiting))
		assert.Equal(t, &metav1.DeleteOptions{GracePeriodSeconds: grace, Preconditions: metav1.NewUIDPreconditions("uid-web")}, f.evicted["web"])
	}
}

func TestAPodThatWasLeftToCompleteIsEvictedOnceItHasFinished(t *testing.T) {
	in := func(phase corev1.PodPhase) func(*corev1.Pod) { return func(p *corev1.Pod) { p.Status.Phase = phase } }
	rule := func(app string, drain clusterv1.MachineDrainRuleDrainConfig) client.Object {
		return &clusterv1.MachineDrainRule{ObjectMeta: metav1.ObjectMeta{Namespace: "prod", Name: app}, Spec: clusterv1.MachineDrainRuleSpec{
			Drain: drain, Pods: []clusterv1.MachineDrainRulePodSelector{{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}}},
		}}
	}
	running := pod("running", waitCompleted, in(corev1.PodRunning))
	f := newFixture(t, running, pod("done", waitCompleted, in(corev1.PodSucceeded)), pod("failed", in(corev1.PodFailed)), pod("storage"),
		rule("failed", clusterv1.MachineDrainRuleDrainConfig{Behavior: clusterv1.MachineDrainRuleDrainBehaviorWaitCompleted}),
		rule("storage", clusterv1.MachineDrainRuleDrainConfig{Behavior: clusterv1.MachineDrainRuleDrainBehaviorDrain, Order: new(int32(10))}))
	var facts teardown.DrainFacts
	_, err := f.forecastWaves(t.Context(), &facts)
	require.NoError(t, err)
	assert.Equal(t, []teardown.Wave{
		{Evict: []string{"shop/done", "shop/failed"}, Await: []string{"shop/running"}}, {Evict: []string{"shop/storage"}},
	}, facts.Waves)

	expect := func(want ...string) {
		t.Helper()
		evicted, err := f.pass(t)
		require.ErrorAs(t, err, new(*teardown.Waiting))
		assert.ElementsMatch(t, want, evicted)
	}
	expect("done", "failed")
	expect()
	running.Status.Phase = corev1.PodSucceeded
	require.NoError(t, f.Cluster.Client.Status().Update(t.Context(), running))
	expect("running")
	expect("storage")
	_, err = f.pass(t)
	assert.NoError(t, err)
}

func TestVolumesBlockUnlessTheirPodStays(t *testing.T) {
	attachment := func(node string, attached bool) client.Object {
		return &storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: "va"}, Status: storagev1.VolumeAttachmentStatus{Attached: attached},
			Spec: storagev1.VolumeAttachmentSpec{NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: ptr.To("pv")}}}
	}
	using := func(source corev1.VolumeSource) func(*corev1.Pod) {
		return func(p *corev1.Pod) { p.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}} }
	}
	claim := using(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "db-data"}})
	ephemeral := using(corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}})
	const handle = "kubernetes.io/csi/driver^handle"
	for name, c := range map[string]struct {
		object client.Object
		onNode corev1.UniqueVolumeName
		silent bool
		blocks string
	}{
		"by an attachment":           {object: attachment("node", true), blocks: "pv"},
		"attached elsewhere":         {object: attachment("other", true)},
		"detached":                   {object: attachment("node", false)},
		"on a silent Node":           {object: attachment("node", true), silent: true},
		"of a Pod that is evicted":   {object: pod("db", claim), onNode: handle, blocks: "pv"},
		"of a Pod that stays":        {object: pod("db", claim, skipped), onNode: handle},
		"ephemeral, and staying":     {object: pod("db", ephemeral, skipped), onNode: handle},
		"with no PersistentVolume":   {object: pod("db", claim, skipped), onNode: "in-tree", blocks: "in-tree"},
		"not the staying Pod's, too": {object: pod("web", ephemeral, skipped), onNode: handle, blocks: "pv"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.object, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv"}, Spec: corev1.PersistentVolumeSpec{
				ClaimRef:               &corev1.ObjectReference{Namespace: "shop", Name: "db-data"},
				PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "driver", VolumeHandle: "handle"}},
			}})
			if c.onNode != "" {
				f.Object.Status.VolumesAttached = []corev1.AttachedVolume{{Name: c.onNode}}
			}
			if c.silent {
				f.silence()
			}
			if err := f.AwaitVolumes(t.Context()); c.blocks == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, "still has volume "+c.blocks+" attached")
			}
		})
	}
}

// evictWave evicts the next wave, and returns what a drain would then wait for.
func (f *fixture) evictWave(t *testing.T) (int, error) {
	wave, err := f.NextWave(t.Context())
	require.NoError(t, err)
	evictions, err := f.Evict(t.Context(), wave.Evict)
	if err != nil {
		return len(evictions.Accepted), wave.Explain(err)
	}
	return len(evictions.Accepted), wave.Await()
}
