package drain

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/teardown"
)

// forecast asks a server that has these budgets, and takes nothing but their list.
func (f *fixture) forecast(t *testing.T, budgets ...policyv1.PodDisruptionBudget) (teardown.DrainFacts, error) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "GET /apis/policy/v1/poddisruptionbudgets", r.Method+" "+r.URL.Path)
		w.Header().Set("Content-Type", "application/json")
		assert.NoError(t, json.NewEncoder(w).Encode(policyv1.PodDisruptionBudgetList{Items: budgets}))
	}))
	defer server.Close()
	node, cluster := f.Node, *f.Cluster
	node.Cluster, cluster.Policy = &cluster, kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL}).PolicyV1()
	return node.Forecast(t.Context())
}

func TestAForecastHasTheWavesOfTheDrainThatFollows(t *testing.T) {
	f := newFixture(t, pod("web"), pod("api"), pod("storage"), pod("excused", skipped),
		&clusterv1.MachineDrainRule{ObjectMeta: metav1.ObjectMeta{Namespace: "prod", Name: "storage-last"}, Spec: clusterv1.MachineDrainRuleSpec{
			Drain: clusterv1.MachineDrainRuleDrainConfig{Behavior: clusterv1.MachineDrainRuleDrainBehaviorDrain, Order: ptr.To[int32](10)},
			Pods:  []clusterv1.MachineDrainRulePodSelector{{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "storage"}}}},
		}})
	facts, err := f.forecast(t)
	require.NoError(t, err)
	require.Len(t, facts.Waves, 2)
	assert.Equal(t, []string{"shop/excused"}, facts.Staying)
	for _, wave := range facts.Waves {
		evicted, _ := f.pass(t)
		for i := range evicted {
			evicted[i] = "shop/" + evicted[i]
		}
		assert.ElementsMatch(t, evicted, wave.Evict)
	}
	_, err = f.pass(t)
	assert.NoError(t, err)
}

func TestAForecastAwaitsAPodThatIsLeftToComplete(t *testing.T) {
	facts, err := newFixture(t, pod("web"), pod("job", func(p *corev1.Pod) { p.Labels[clusterv1.PodDrainLabel] = "wait-completed" })).forecast(t)
	require.NoError(t, err)
	assert.Equal(t, []teardown.Wave{{Evict: []string{"shop/web"}, Await: []string{"shop/job"}}}, facts.Waves)
}

func TestAForecastSaysWhichBudgetWouldBlock(t *testing.T) {
	ready := func(p *corev1.Pod) {
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	owned := func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web", Controller: ptr.To(true)}}
	}
	pending := func(p *corev1.Pod) { p.Status.Phase = corev1.PodPending }
	budget := func(name string, healthy, needed int32) policyv1.PodDisruptionBudget {
		return policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
			Status: policyv1.PodDisruptionBudgetStatus{CurrentHealthy: healthy, DesiredHealthy: needed, DisruptionsAllowed: max(healthy-needed, 0)},
		}
	}
	elsewhere, lenient := budget("all", 2, 2), budget("all", 1, 2)
	elsewhere.Namespace, lenient.Spec.UnhealthyPodEvictionPolicy = "other", ptr.To(policyv1.AlwaysAllow)
	type pods = []client.Object
	type budgets = []policyv1.PodDisruptionBudget
	for name, c := range map[string]struct {
		pods    pods
		budgets budgets
		force   bool
		blocker string
	}{
		"no room":                      {pods: pods{pod("a", ready, owned)}, budgets: budgets{budget("all", 2, 2)}, blocker: "shop/all needs 2 healthy Pods and has 2"},
		"no room, but the VM is off":   {pods: pods{pod("a", ready)}, budgets: budgets{budget("all", 2, 2)}, force: true},
		"room for all":                 {pods: pods{pod("a", ready), pod("b", ready)}, budgets: budgets{budget("all", 3, 1)}},
		"room for one at a time":       {pods: pods{pod("a", ready, owned), pod("b", ready, owned)}, budgets: budgets{budget("all", 3, 2)}},
		"room that nothing gives back": {pods: pods{pod("a", ready), pod("b", ready)}, budgets: budgets{budget("all", 3, 2)}, blocker: "Pod shop/b"},
		"another namespace's":          {pods: pods{pod("a", ready)}, budgets: budgets{elsewhere}},
		"a Pod that never ran":         {pods: pods{pod("a", pending)}, budgets: budgets{budget("all", 1, 2)}},
		"unready, and the rest whole":  {pods: pods{pod("a")}, budgets: budgets{budget("all", 2, 2)}},
		"unready, and too few healthy": {pods: pods{pod("a")}, budgets: budgets{budget("all", 1, 2)}, blocker: "Pod shop/a"},
		"unready, and always allowed":  {pods: pods{pod("a")}, budgets: budgets{lenient}},
		"two budgets":                  {pods: pods{pod("a", ready)}, budgets: budgets{budget("x", 9, 1), budget("y", 9, 1)}, blocker: "shop/x, shop/y"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.pods...)
			f.Force = c.force
			facts, err := f.forecast(t, c.budgets...)
			assert.Equal(t, len(c.pods), facts.Evictions())
			if c.blocker == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, c.blocker)
			}
		})
	}
}
