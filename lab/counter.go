package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

const (
	counterInterval = 200 * time.Millisecond
	// counterTimeout is short because a watch's delay goes unmeasured while a write hangs.
	counterTimeout = time.Second
	counterKey     = "count"
)

// watchedCounter is a number in a ConfigMap that one client raises and another watches.
type watchedCounter struct {
	// stopWriting returns once the last write has ended.
	stopWriting func()

	mu   sync.Mutex
	seen int
	// unseen has the time at which each value was acknowledged, until the watch shows it or a later one.
	unseen  map[int]time.Time
	writes  int
	longest time.Duration
}

// watchCounter watches a new counter until ctx ends, with an informer as a controller does. The writes bypass the cloud's
// balancer.
func (c *Cluster) watchCounter(ctx context.Context, watcher kubernetes.Interface) (*watchedCounter, error) {
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: c.lab.unique("counter")}}
	if err := c.Workload.Client.Create(ctx, object); err != nil {
		return nil, err
	}
	w := &watchedCounter{unseen: map[int]time.Time{}}
	informer := coreinformers.NewFilteredConfigMapInformer(watcher, object.Namespace, 0, nil, func(options *metav1.ListOptions) {
		options.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, object.Name).String()
	})
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: w.see, UpdateFunc: func(_, object any) { w.see(object) }}); err != nil {
		return nil, err
	}
	go informer.RunWithContext(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return nil, context.Cause(ctx)
	}
	writing, stop := context.WithCancel(ctx)
	var writer sync.WaitGroup
	w.stopWriting = func() {
		stop()
		writer.Wait()
	}
	writer.Go(func() {
		for value := 1; writing.Err() == nil; value++ {
			ctx, cancel := context.WithTimeout(ctx, counterTimeout)
			if c.Workload.Client.Patch(ctx, object.DeepCopy(), mergePatch(fmt.Sprintf(`{"data":{%q:"%d"}}`, counterKey, value))) == nil {
				w.acknowledge(value)
			}
			cancel()
			time.Sleep(counterInterval)
		}
	})
	return w, nil
}

func (w *watchedCounter) acknowledge(value int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writes++
	if value > w.seen {
		w.unseen[value] = time.Now()
	}
}

func (w *watchedCounter) see(object any) {
	value, _ := strconv.Atoi(object.(*corev1.ConfigMap).Data[counterKey]) // A new counter has no value, which is 0.
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen = max(w.seen, value)
	w.longest = w.longestDelay()
	maps.DeleteFunc(w.unseen, func(value int, _ time.Time) bool { return value <= w.seen })
}

// longestDelay includes the delays that are under way. The caller holds mu.
func (w *watchedCounter) longestDelay() time.Duration {
	longest := w.longest
	for _, acknowledged := range w.unseen {
		longest = max(longest, time.Since(acknowledged))
	}
	return longest
}

func (w *watchedCounter) checkCaughtUp() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.unseen) > 0 {
		return errors.New("its watch is behind")
	}
	return nil
}

func (w *watchedCounter) result() (writes int, longestDelay time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.writes, w.longestDelay()
}
