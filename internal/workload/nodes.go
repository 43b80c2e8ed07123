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
	// ControlPlaneRole is the label of a control-plane Node.
	ControlPlaneRole = "node-role.kubernetes.io/control-plane"
	// MasterRole is its older name, which OpenShift keeps.
	MasterRole = "node-role.kubernetes.io/master"
	// MachineAnnotation is where Cluster API writes the name of a Node's Machine. It stays when that is gone.
	MachineAnnotation = "cluster.x-k8s.io/machine"
	nodePageSize      = 500
)

// EtcdHostRoles are the labels of the Nodes on which an etcd operator runs members. Any one is enough.
func EtcdHostRoles() []string {
	return []string{ControlPlaneRole, MasterRole, "node-role.kubernetes.io/arbiter"}
}

// IsWorker reports whether a Node is labelled as a worker, and as nothing that hosts etcd.
func IsWorker(node *corev1.Node) bool {
	has := func(role string) bool { return metav1.HasLabel(node.ObjectMeta, role) }
	return has("node-role.kubernetes.io/worker") && !slices.ContainsFunc(EtcdHostRoles(), has)
}

// DeleteNode deletes a Node by its UID. One that is gone already is no fault.
func (c *Cluster) DeleteNode(ctx context.Context, node *corev1.Node) error {
	err := c.Client.Delete(ctx, node, client.Preconditions{UID: &node.UID})
	return c.Failed("deleting Node "+node.Name, client.IgnoreNotFound(err))
}

// EachNode visits every Node that the options select, a page at a time.
func (c *Cluster) EachNode(ctx context.Context, visit func(*corev1.Node), options ...client.ListOption) error {
	for next := ""; ; {
		var page corev1.NodeList
		if err := c.Client.List(ctx, &page, append([]client.ListOption{client.Limit(nodePageSize), client.Continue(next)}, options...)...); err != nil {
			return c.Failed("listing Nodes", err)
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		next = page.Continue
		if next == "" {
			return nil
		}
	}
}

// WatchControlPlanes calls seen with the UIDs of the Nodes of one role, now and whenever one comes or goes,
// until ctx or the watch ends.
func (c *Cluster) WatchControlPlanes(ctx context.Context, role string, seen func(uids []string)) error {
	nodes := c.Core.Nodes()
	// A server that has lost its etcd member keeps its connections, and lets a list hang.
	listing, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	list, err := nodes.List(listing, metav1.ListOptions{LabelSelector: role})
	if err != nil {
		return c.Failed("listing the control-plane Nodes", err)
	}
	var uids []string
	for _, node := range list.Items {
		uids = append(uids, string(node.UID))
	}
	seen(slices.Clone(uids))
	watcher, err := nodes.Watch(ctx, metav1.ListOptions{LabelSelector: role, ResourceVersion: list.ResourceVersion})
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
