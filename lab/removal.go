package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/proc"
	"github.com/decom/decom/lab/provider"
)

// ForeignFinalizer holds the Machine of a HalfOrphan.
const ForeignFinalizer = "lab.decom.dev/foreign"

// Orphan removes the machine out of band: its VM, Machine, InfraMachine, Node and Pods go, and its member stays listed.
func (m *Machine) Orphan(ctx context.Context) error {
	return inOrder(ctx, m.expunge, func(ctx context.Context) error {
		return m.cluster.lab.deleteForMove(ctx, m.Object(), m.InfraObject())
	}, m.DeleteNode)
}

// HalfOrphan is Orphan, but the Machine stays, deleting, with no hooks and under ForeignFinalizer.
func (m *Machine) HalfOrphan(ctx context.Context) error {
	strip := func(ctx context.Context) error {
		return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			machine, err := m.Get(ctx)
			if err != nil {
				return err
			}
			machine.Finalizers = []string{ForeignFinalizer}
			maps.DeleteFunc(machine.Annotations, func(key, _ string) bool { return strings.Contains(key, ".delete.hook.") })
			return m.cluster.lab.Management.Client.Update(ctx, machine)
		})
	}
	// The Machine is stripped again after its deletion, because controllers put their hooks and finalizers back on a live
	// Machine.
	return inOrder(ctx, m.expunge, strip, m.Delete, strip, func(ctx context.Context) error {
		return m.cluster.lab.deleteForMove(ctx, m.InfraObject())
	}, m.DeleteNode)
}

// freeForSuccessor frees the machine's Node name and address for a successor.
func (m *Machine) freeForSuccessor(ctx context.Context) error {
	if err := inOrder(ctx, m.expunge, m.DeleteNode); err != nil || !m.hasOwnEtcd() {
		return err
	}
	return m.removeMember(ctx)
}

func (m *Machine) removeMember(ctx context.Context) error {
	return m.cluster.askEtcd(ctx, "etcd to remove "+m.Name, func(ctx context.Context, etcd *clientv3.Client) error {
		member, err := m.memberIn(ctx, etcd)
		if errors.Is(err, errNotListed) {
			return nil
		}
		if err == nil {
			_, err = etcd.MemberRemove(ctx, member.ID)
		}
		return err
	})
}

// expunge marks the InfraMachine so that the provider does not deploy the VM again, and then removes the VM.
func (m *Machine) expunge(ctx context.Context) error {
	l := m.cluster.lab
	err := client.IgnoreNotFound(l.Management.Client.Patch(ctx, m.InfraObject(), annotation(provider.StuckAnnotation, "")))
	if err == nil && m.VMID != "" {
		m.cluster.cloudFixture.setPower(m, Gone)
	}
	return err
}

// DeleteNode deletes the Node and its Pods, as the Pod garbage collector would.
func (m *Machine) DeleteNode(ctx context.Context) error {
	api := m.cluster.Workload.Client
	return proc.Await(ctx, "Node "+m.NodeName+" to go", func(ctx context.Context) error {
		var pods corev1.PodList
		errs := []error{api.List(ctx, &pods, client.MatchingFields{"spec.nodeName": m.NodeName})}
		for _, pod := range pods.Items {
			errs = append(errs, client.IgnoreNotFound(api.Delete(ctx, &pod, client.GracePeriodSeconds(0))))
		}
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.NodeName}}
		errs = append(errs, client.IgnoreNotFound(api.Delete(ctx, node)))
		return errors.Join(errs...)
	})
}

// Delete does what kubectl delete cluster --wait=false does.
func (c *Cluster) Delete(ctx context.Context) error {
	return c.lab.Management.Client.Delete(ctx, &clusterv1.Cluster{ObjectMeta: c.meta(c.Name)})
}

// AwaitGone waits until the Cluster object no longer exists.
func (c *Cluster) AwaitGone(ctx context.Context) error {
	return proc.Await(ctx, "Cluster "+c.Name+" to go", func(ctx context.Context) error {
		var cluster clusterv1.Cluster
		if err := c.lab.Management.Client.Get(ctx, c.Key(), &cluster); err != nil {
			return client.IgnoreNotFound(err)
		}
		return fmt.Errorf("it still exists: %s", describeCondition(cluster.Status.Conditions, clusterv1.ClusterDeletingCondition))
	})
}

// Close ends the cluster's processes, and deletes its objects as clusterctl move does,
// so that neither decom nor Cluster API has anything to tear down. The journal stays readable.
func (c *Cluster) Close(ctx context.Context) error {
	c.cleanups.run()
	api := c.lab.Management.Client
	cluster := &clusterv1.Cluster{ObjectMeta: c.meta(c.Name)}
	errs := []error{client.IgnoreNotFound(api.Patch(ctx, cluster, mergePatch(`{"spec":{"paused":true}}`)))}
	var objects []client.Object
	for _, m := range c.Machines() {
		objects = append(objects, m.Object(), m.InfraObject())
	}
	for _, kind := range c.labelledKinds() {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind)
		errs = append(errs, api.List(ctx, list, c.labelled()))
		for _, object := range list.Items {
			objects = append(objects, &object)
		}
	}
	objects = append(objects, cluster, c.infraKind().Object(c.Key()), c.FailureDomain(), c.IsolatedNetwork())
	errs = append(errs, c.lab.deleteForMove(ctx, objects...))
	errs = append(errs, api.DeleteAllOf(ctx, &corev1.Secret{}, &client.DeleteAllOfOptions{ListOptions: *c.labelled()}))
	return errors.Join(errs...)
}

// labelledKinds returns the kinds whose objects the lab can find only by their cluster label, with children before their
// owners.
func (c *Cluster) labelledKinds() []schema.GroupVersionKind {
	core, infra := clusterv1.GroupVersion.WithKind, c.machineKind()
	kinds := []schema.GroupVersionKind{core("MachineHealthCheck"), hostedKind}
	if c.Distribution != "" {
		kinds = append(kinds, c.shape().kind)
	}
	if c.Provider == HetznerBareMetal {
		kinds = append(kinds, provider.HetznerBareMetalHost.Object(c.Key()).GroupVersionKind())
	}
	if c.Owners {
		kinds = append(kinds,
			core("Machine"), infra.Object(c.Key()).GroupVersionKind(), bootstrapv1.GroupVersion.WithKind("KubeadmConfig"),
			core("MachineSet"), core("MachineDeployment"), kcpKind,
			infra.Template().Object(c.Key()).GroupVersionKind(), bootstrapv1.GroupVersion.WithKind("KubeadmConfigTemplate"),
		)
	}
	return kinds
}

// deleteForMove pauses objects, deletes them and strips their finalizers, so that no controller acts on the deletion.
func (l *Lab) deleteForMove(ctx context.Context, objects ...client.Object) error {
	api := l.Management.Client
	mark := mergePatch(`{"metadata":{"annotations":{"clusterctl.cluster.x-k8s.io/delete-for-move":"","` + clusterv1.PausedAnnotation + `":""}}}`)
	var errs []error
	for _, object := range objects {
		errs = append(errs, api.Patch(ctx, object, mark))
		errs = append(errs, api.Delete(ctx, object))
		errs = append(errs, api.Patch(ctx, object, mergePatch(`{"metadata":{"finalizers":null}}`)))
	}
	return errors.Join(slices.DeleteFunc(errs, apierrors.IsNotFound)...)
}
