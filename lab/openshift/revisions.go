package openshift

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/proc"
)

// revisionsAnnotation on the Etcd object, with the value neverSettle, brings a new revision whenever the last has reached every Node.
const (
	revisionsAnnotation = "lab.decom.dev/revisions"
	neverSettle         = "never-settle"
)

type etcdObject = Resource[etcdSpec, etcdStatus]

type etcdSpec struct {
	ManagementState string `json:"managementState,omitempty"`
	ObservedConfig  struct {
		ControlPlane struct {
			Replicas int `json:"replicas"`
		} `json:"controlPlane"`
	} `json:"observedConfig"`
}

type etcdStatus struct {
	Latest int          `json:"latestAvailableRevision,omitempty"`
	Nodes  []nodeStatus `json:"nodeStatuses,omitempty"`
}

type nodeStatus struct {
	Name    string `json:"nodeName"`
	Current int    `json:"currentRevision,omitempty"`
}

func (s etcdStatus) stable() bool {
	return s.Latest != 0 && !slices.ContainsFunc(s.Nodes, func(node nodeStatus) bool { return node.Current != s.Latest })
}

func newEtcdObject() *etcdObject {
	return &etcdObject{TypeMeta: metav1.TypeMeta{APIVersion: "operator.openshift.io/v1", Kind: "Etcd"}, ObjectMeta: metav1.ObjectMeta{Name: "cluster"}}
}

// StallRevisions returns once a rollout is under way that will not end, so that the etcd operator removes no member.
func (c *Cluster) StallRevisions(ctx context.Context) error {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, revisionsAnnotation, neverSettle))
	err := newEtcdObject().send("annotate", func(raw *unstructured.Unstructured) error { return c.API.Client.Patch(ctx, raw, patch) })
	if err != nil {
		return err
	}
	return proc.Await(ctx, "a rollout", func(ctx context.Context) error { return c.expectStable(ctx, false) })
}

// RevisionStable reports whether the latest revision is on every master's Node.
func (c *Cluster) RevisionStable(ctx context.Context) (bool, error) {
	etcd := newEtcdObject()
	err := etcd.get(ctx, c.API.Client)
	return etcd.Status.stable(), err
}

func (c *Cluster) expectStable(ctx context.Context, want bool) error {
	stable, err := c.RevisionStable(ctx)
	if err == nil && stable != want {
		return fmt.Errorf("whether the revision is stable: %t", stable)
	}
	return err
}

// roll makes a new revision for each change to the endpoints, and rolls the latest revision out to one more Node. A Node
// whose instance is off gets no revision, and so keeps the rollout from ending.
func (o *operator) roll(ctx context.Context, v *view) error {
	changed := !maps.Equal(o.revised, v.endpoints.Data)
	err := v.etcd.editStatus(ctx, o.API.Client, func() {
		status := &v.etcd.Status
		if changed {
			status.Latest++
		}
		status.Nodes = slices.DeleteFunc(status.Nodes, func(known nodeStatus) bool {
			return !slices.ContainsFunc(v.nodes, func(node corev1.Node) bool { return node.Name == known.Name })
		})
		for i, node := range status.Nodes {
			if node.Current != status.Latest && o.machineWhere(func(m *Machine) bool { return m.NodeName == node.Name && m.isOn() }) != nil {
				status.Nodes[i].Current = status.Latest
				break
			}
		}
		// The CRD refuses a new entry that has a revision.
		for _, node := range v.nodes {
			if !slices.ContainsFunc(status.Nodes, func(known nodeStatus) bool { return known.Name == node.Name }) {
				status.Nodes = append(status.Nodes, nodeStatus{Name: node.Name})
			}
		}
		if status.stable() && v.etcd.Annotations[revisionsAnnotation] == neverSettle {
			status.Latest++
		}
	})
	if err == nil {
		o.revised = v.endpoints.Data
	}
	return err
}
