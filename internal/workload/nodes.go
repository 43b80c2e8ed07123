package workload

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	controlPlaneRole = "node-role.kubernetes.io/control-plane"
	nodePageSize     = 500
)

// EachNode visits every Node, a page at a time.
func (c *Cluster) EachNode(ctx context.Context, visit func(*corev1.Node)) error {
	for next := ""; ; {
		var page corev1.NodeList
		if err := c.Client.List(ctx, &page, client.Limit(nodePageSize), client.Continue(next)); err != nil {
			return c.Failed("listing Nodes", err)
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		if next = page.Continue; next == "" {
			return nil
		}
	}
}

// FollowControlPlanes calls seen with the UIDs of the control-plane Nodes, now and whenever one comes or goes,
// until ctx or the watch ends.
func (c *Cluster) FollowControlPlanes(ctx context.Context, seen func(uids []string)) error {
	nodes := c.Clientset.CoreV1().Nodes()
	list, err := nodes.List(ctx, metav1.ListOptions{LabelSelector: controlPlaneRole})
	if err != nil {
		return c.Failed("listing the control-plane Nodes", err)
	}
	var uids []string
	for _, node := range list.Items {
		uids = append(uids, string(node.UID))
	}
	seen(slices.Clone(uids))
	watcher, err := nodes.Watch(ctx, metav1.ListOptions{LabelSelector: controlPlaneRole, ResourceVersion: list.ResourceVersion})
	if err != nil {
		return c.Failed("watching the control-plane Nodes", err)
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		node, isNode := event.Object.(*corev1.Node)
		if !isNode || event.Type != watch.Added && event.Type != watch.Deleted {
			continue
		}
		uids = slices.DeleteFunc(uids, func(uid string) bool { return uid == string(node.UID) })
		if event.Type == watch.Added {
			uids = append(uids, string(node.UID))
		}
		seen(slices.Clone(uids))
	}
	return nil
}
