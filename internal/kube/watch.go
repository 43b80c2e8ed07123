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

// Notify calls changed for every event of a watch, and opens it again when it breaks, until ctx ends.
// Callers poll as well, so a watch that cannot be opened only costs time.
func Notify(ctx context.Context, open func(context.Context) (watch.Interface, error), changed func()) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		watcher, err := open(ctx)
		if err != nil {
			return
		}
		defer watcher.Stop()
		// A deletion just before the watch began brings no event.
		changed()
		for range watcher.ResultChan() {
			changed()
		}
	}, rewatchDelay)
}
