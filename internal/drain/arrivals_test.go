package drain

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/internal/teardown"
)

func of(owner string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: owner, Controller: new(true)}}
	}
}

// pacer remembers the arrivals as a drain does, which is only when it evicts.
type pacer struct{ arrivals teardown.Arrivals }

func (p *pacer) due(pods ...*corev1.Pod) Wave {
	wave := Wave{Evict: pods}.Paced(p.arrivals)
	if len(wave.Evict) > 0 {
		p.arrivals = wave.Arrivals
	}
	return wave
}

// exhaust evicts one Pod after another, until the next would be held back.
func (p *pacer) exhaust(t *testing.T, changes ...func(*corev1.Pod)) {
	for i := range 1 + freeRounds {
		wave := p.due(pod(fmt.Sprint("early-", i), changes...))
		require.Len(t, wave.Evict, 1)
		require.Nil(t, teardown.AsBlocker(wave.Await()))
	}
}

func TestOnlyTheOwnerWhosePodsKeepArrivingIsHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pacer
		p.exhaust(t, of("pinned"))
		pinned := pod("pinned", of("pinned"))
		wave := p.due(pinned, pod("late", of("web")))
		assert.Equal(t, []string{"shop/late"}, podNames(wave.Evict))
		assert.Equal(t, []string{"shop/late", "shop/pinned"}, wave.Remaining())
		blocker := teardown.AsBlocker(wave.Await())
		require.NotNil(t, blocker)
		assert.Equal(t, "new Pods of ReplicaSet shop/pinned keep arriving on the cordoned Node, and are evicted only every 30s", blocker.What)
		assert.Contains(t, blocker.Fix, "nodeName")
		assert.ErrorContains(t, wave.Explain(teardown.Block(teardown.ReasonEviction, "cannot evict", "")), blocker.What)

		time.Sleep(roundInterval)
		wave = p.due(pinned)
		assert.Len(t, wave.Evict, 1)
		assert.Equal(t, blocker, teardown.AsBlocker(wave.Await()))
		ending := Wave{Terminating: []*corev1.Pod{pod("pinned", of("pinned"), terminating(time.Minute, time.Minute))}}
		assert.Equal(t, blocker, teardown.AsBlocker(ending.Paced(p.arrivals).Await()))
		time.Sleep(roundInterval)
		assert.Nil(t, teardown.AsBlocker(ending.Paced(p.arrivals).Await()), "no Pod has followed")

		time.Sleep(forgetAfter)
		assert.Len(t, p.due(pod("other", of("other"))).Arrivals.Owners, 1)
	})
}

func TestPodsThatABudgetLetsGoOneByOneAreNoArrivals(t *testing.T) {
	var p pacer
	var pods []*corev1.Pod
	for i := range 10 {
		pods = append(pods, pod(fmt.Sprint("db-", i), of("db")))
	}
	p.due(pods...)
	pods = append(pods, pod("late", of("db")))
	for ; len(pods) > 0; pods = pods[1:] {
		wave := p.due(pods...)
		assert.Equal(t, pods, wave.Evict)
		assert.Empty(t, wave.Returning)
	}
}

func TestPodsWithNoControllerArePacedByNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pacer
		p.exhaust(t)
		assert.Equal(t, []string{"an unnamed owner in namespace shop"}, p.due(pod("next")).Returning)
	})
}

func TestARoundInTheFutureHoldsNoPodBack(t *testing.T) {
	var p pacer
	p.exhaust(t, of("pinned"))
	p.arrivals.Owners[0].Last = time.Now().Add(time.Hour)
	assert.Len(t, p.due(pod("next", of("pinned"))).Evict, 1)
}
