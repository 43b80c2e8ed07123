package kube

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const rewatchDelay = 2 * time.Second

// FromServerCache lets the API server answer a list, or begin a watch, from its cache and without asking etcd.
func FromServerCache() client.ListOption {
	return &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}
}

// OpenWatch begins a watch, which first reports the objects that exist.
type OpenWatch func(context.Context) (watch.Interface, error)

// Notify calls changed for every event of a watch, and opens it again when it breaks, until ctx ends.
// Callers poll as well, so a watch that cannot be opened only costs time.
func Notify(ctx context.Context, open OpenWatch, changed func()) {
	keepOpen(ctx, open, func(events <-chan watch.Event) {
		// A deletion just before the watch began brings no event.
		changed()
		for range events {
			changed()
		}
	})
}

// NotifyOfDeletion is Notify for only the events of an object that is deleting or gone. It misses one that was gone
// before the watch began.
func NotifyOfDeletion(ctx context.Context, open OpenWatch, changed func()) {
	keepOpen(ctx, open, func(events <-chan watch.Event) {
		for event := range events {
			if object, ok := event.Object.(metav1.Object); event.Type == watch.Deleted || ok && object.GetDeletionTimestamp() != nil {
				changed()
			}
		}
	})
}

func keepOpen(ctx context.Context, open OpenWatch, follow func(<-chan watch.Event)) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if watcher, err := open(ctx); err == nil {
			defer watcher.Stop()
			follow(watcher.ResultChan())
		}
	}, rewatchDelay)
}
