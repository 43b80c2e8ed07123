package step_test

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/internal/drain"
	"github.com/decom/decom/internal/remote"
	"github.com/decom/decom/internal/step"
	"github.com/decom/decom/internal/teardown"
)

// pinned is a Node that always has one Pod, since each eviction brings another.
type pinned struct {
	remote.Drain
	evictions int
}

func (p *pinned) NextWave(context.Context) (drain.Wave, error) {
	return drain.Wave{Evict: []*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "pinned-" + strconv.Itoa(p.evictions)}}}}, nil
}

func (p *pinned) Evict(_ context.Context, pods []*corev1.Pod) (drain.Evictions, error) {
	p.evictions++
	return drain.Evictions{Accepted: pods}, nil
}

func (w *watches) Drain(teardown.Machine, *corev1.Node, bool) remote.Drain { return w.drain }

func TestADrainIsParkedThoughItKeepsEvictingPinnedPods(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, pods := &corev1.Node{}, &pinned{}
		execution, cluster := begin(t, teardown.Drain, func(ctx context.Context, v *step.View) step.Decision {
			wave, err := v.NextWave(ctx, node)
			require.NoError(t, err)
			if len(wave.Evict) == 0 {
				return step.Wait(wave.Await())
			}
			return step.Do(step.Evict(node, wave, false)).AndWait(wave.Await())
		})
		cluster.drain = pods
		for began := time.Now(); execution.Park(step.ParkingTerms{Patience: time.Minute}) == 0; time.Sleep(time.Second) {
			require.Less(t, time.Since(began), 5*time.Minute, "the drain is never parked")
			_, err := execution.Pass(t.Context())
			require.Error(t, err)
		}
		assert.Greater(t, pods.evictions, 3, "no eviction came after the drain was blocked")
	})
}
