package drain

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/decom/decom/internal/teardown"
)

// terminating gives a Pod a grace period that ends after the given time.
func terminating(endsIn, grace time.Duration, finalizers ...string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.DeletionTimestamp, p.DeletionGracePeriodSeconds = new(metav1.NewTime(time.Now().Add(endsIn))), new(int64(grace.Seconds()))
		p.Finalizers = finalizers
	}
}

func waitCompleted(p *corev1.Pod) { p.Labels[clusterv1.PodDrainLabel] = "wait-completed" }

func waitOf(t *testing.T, wave Wave) (waiting *teardown.Waiting) {
	require.ErrorAs(t, wave.Await(), &waiting)
	return waiting
}

func TestAPodThatStaysAfterItsGracePeriodBlocks(t *testing.T) {
	for _, c := range []struct {
		finalizers []string
		cause, fix string
	}{
		{[]string{"b.example.com/x", "a.example.com/x"}, "kept by finalizer a.example.com/x, b.example.com/x", "owns the finalizer"},
		{nil, "the kubelet has not confirmed its end", "kubelet and container runtime"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ago := func(d time.Duration) Wave {
				return Wave{Terminating: []*corev1.Pod{pod("db", terminating(-d, 30*time.Second, c.finalizers...))}}
			}
			assert.Equal(t, "1 Pod to end: shop/db", waitOf(t, ago(overdueAfter-time.Second)).For)
			blocker := teardown.AsBlocker(ago(overdueAfter).Await())
			require.NotNil(t, blocker)
			assert.Equal(t, teardown.ReasonEviction, blocker.Reason)
			assert.Equal(t, "still terminating after the grace period: Pod shop/db ("+c.cause+")", blocker.What)
			assert.Contains(t, blocker.Fix, c.fix)
		})
	}
}

func TestALongGracePeriodDoesNotStallBeforeItsEnd(t *testing.T) {
	db := pod("db", terminating(time.Minute, 3*time.Hour))
	requested := db.DeletionTimestamp.Add(-3 * time.Hour)
	waiting := waitOf(t, Wave{Terminating: []*corev1.Pod{db}})
	assert.True(t, waiting.StallsAt(requested).After(db.DeletionTimestamp.Add(overdueAfter)))
}

func TestAPodThatIsLeftToCompleteStallsWithItsOwnFix(t *testing.T) {
	for fix, job := range map[string]*corev1.Pod{"cluster.x-k8s.io/drain=wait-completed": pod("job", waitCompleted), "MachineDrainRule": pod("job")} {
		wave := Wave{Completing: []*corev1.Pod{job}}
		waiting := waitOf(t, wave)
		assert.Equal(t, time.Hour, waiting.StallsAfter)
		assert.Contains(t, teardown.AsBlocker(waiting.Stalled()).Fix, fix)
	}
}

func TestAWaitNamesThePodsOfEveryWave(t *testing.T) {
	f := newFixture(t, pod("web"), pod("old", terminating(time.Minute, time.Minute, "example.com/x")), pod("job", waitCompleted),
		pod("storage"), pod("excused", skipped),
		&clusterv1.MachineDrainRule{ObjectMeta: metav1.ObjectMeta{Namespace: "prod", Name: "storage-last"}, Spec: clusterv1.MachineDrainRuleSpec{
			Drain: clusterv1.MachineDrainRuleDrainConfig{Behavior: clusterv1.MachineDrainRuleDrainBehaviorDrain, Order: new(int32(10))},
			Pods:  []clusterv1.MachineDrainRulePodSelector{{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "storage"}}}},
		}})
	wave, err := f.NextWave(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "2 Pods to end: shop/old, shop/web; 1 Pod to complete without eviction: shop/job; then 1 Pod in later waves: shop/storage",
		waitOf(t, wave).For)
	assert.Equal(t, []string{"shop/job", "shop/old", "shop/storage", "shop/web"}, wave.Remaining())
}
