package bench

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	restclient "k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

const (
	hook = clusterv1.PreTerminateDeleteHookAnnotationPrefix + "/decom"
	// stableFor is longer than the second for which Cluster API ignores a Machine after a reconcile, so that no deletion is
	// delayed by it.
	stableFor = 1500 * time.Millisecond
)

// tracker watches Machines, so that a clock stops on an event and no polling competes with what is measured.
type tracker struct {
	store cache.Store

	mu      sync.Mutex
	goneAt  map[string]time.Time // by name
	changed time.Time
}

// track watches until ctx ends.
func track(ctx context.Context, config *restclient.Config, namespace string) (*tracker, error) {
	api, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	informer := metadatainformer.NewFilteredMetadataInformer(api, clusterv1.GroupVersion.WithResource("machines"), namespace, 0, nil, nil).Informer()
	t := &tracker{store: informer.GetStore(), goneAt: map[string]time.Time{}}
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { t.record("") },
		UpdateFunc: func(_, _ any) { t.record("") },
		DeleteFunc: func(object any) {
			name, _ := cache.DeletionHandlingObjectToName(object) // It fails only for what is no object.
			t.record(name.Name)
		},
	}); err != nil {
		return nil, err
	}
	go informer.RunWithContext(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return nil, context.Cause(ctx)
	}
	return t, nil
}

func (t *tracker) record(gone string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.changed = time.Now()
	if gone != "" {
		t.goneAt[gone] = t.changed
	}
}

// progress counts the Machines that are deleting, and all that have gone.
func (t *tracker) progress() (deleting, gone int) {
	for _, object := range t.store.List() {
		if object.(*metav1.PartialObjectMetadata).DeletionTimestamp != nil {
			deleting++
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return deleting, len(t.goneAt)
}

// awaitGone returns when the last of these Machines went.
func (t *tracker) awaitGone(ctx context.Context, names ...string) (last time.Time, _ error) {
	err := until(ctx, "the Machines to go", func() error {
		t.mu.Lock()
		defer t.mu.Unlock()
		var left []string
		for _, name := range names {
			if at, gone := t.goneAt[name]; !gone {
				left = append(left, name)
			} else if at.After(last) {
				last = at
			}
		}
		if len(left) > 0 {
			return fmt.Errorf("%d of %d remain, such as %s", len(left), len(names), left[0])
		}
		return nil
	})
	return last, err
}

// awaitStable waits until nothing has changed for a while, and decom holds every Machine or none.
func (t *tracker) awaitStable(ctx context.Context, held bool) error {
	return until(ctx, "the Machines to stop changing", func() error {
		t.mu.Lock()
		since := time.Since(t.changed)
		t.mu.Unlock()
		if since < stableFor {
			return fmt.Errorf("one changed %s ago", since)
		}
		for _, object := range t.store.List() {
			if machine := object.(*metav1.PartialObjectMetadata); metav1.HasAnnotation(machine.ObjectMeta, hook) != held {
				return fmt.Errorf("decom's hold on %s/%s is %t", machine.Namespace, machine.Name, !held)
			}
		}
		return nil
	})
}
