package capi

import (
	"cmp"
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// ReadFleet implements machines.Fleets.
func (a *API) ReadFleet(ctx context.Context, cluster teardown.Target) (teardown.Fleet, error) {
	outsider := teardown.Machine{Target: cluster}
	if _, err := readCluster(ctx, a.Client, &outsider); err != nil || outsider.Cluster.Gone {
		return teardown.Fleet{Cluster: outsider.Cluster}, err
	}
	fleet := teardown.Fleet{Cluster: outsider.Cluster, Mode: outsider.Mode, Paused: outsider.Paused, Groups: map[string]teardown.Group{}}
	if outsider.Moving {
		fleet.Paused = "Cluster " + cluster.Namespace + "/" + cluster.Cluster
	}
	// A Machine that this list lacks counts as gone, so it goes by the spec, and not by a label that anybody may take off.
	var list clusterv1.MachineList
	if err := a.Client.List(ctx, &list, client.InNamespace(cluster.Namespace)); err != nil {
		return fleet, kube.Failed("listing the Machines of namespace "+cluster.Namespace, err)
	}
	for i := range list.Items {
		machine := &list.Items[i]
		m, err := a.Convert(machine)
		if err != nil {
			return fleet, err
		}
		if m.Target.Cluster != cluster.Cluster {
			continue
		}
		group, known := fleet.Groups[m.Health.Owner]
		if !known {
			if group, _, err = a.readOwner(ctx, machine); err != nil {
				return fleet, err
			}
		}
		group.Machines = append(group.Machines, m)
		fleet.Machines, fleet.Groups[m.Health.Owner] = append(fleet.Machines, m), group
	}
	return fleet, nil
}

// ReadGroup implements machines.Fleets.
func (a *API) ReadGroup(ctx context.Context, m teardown.Machine) (teardown.Group, error) {
	machine, err := a.same(ctx, m.Target)
	if err != nil {
		return teardown.Group{}, err
	}
	group, selector, err := a.readOwner(ctx, machine)
	if err != nil || selector == nil {
		return group, err
	}
	var list clusterv1.MachineList
	if err := a.Client.List(ctx, &list, client.InNamespace(machine.Namespace), selector); err != nil {
		return group, kube.Failed("listing the Machines of "+m.Health.Owner, err)
	}
	for i := range list.Items {
		member, err := a.Convert(&list.Items[i])
		if err != nil {
			return group, err
		}
		if member.Health.Owner == m.Health.Owner {
			group.Machines = append(group.Machines, member)
		}
	}
	return group, nil
}

// readOwner returns a Group without its Machines, and labels that all of those have, or nil if decom replaces none.
func (a *API) readOwner(ctx context.Context, machine *clusterv1.Machine) (teardown.Group, client.MatchingLabels, error) {
	owner := ptr.Deref(metav1.GetControllerOf(machine), metav1.OwnerReference{})
	ref := teardown.ObjectRef{Kind: owner.Kind, Namespace: machine.Namespace, Name: owner.Name, UID: string(owner.UID)}
	switch ref.Group = schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group; ref.Group + "/" + ref.Kind {
	case Group + "/MachineSet":
		return a.readSet(ctx, ref)
	case controlPlaneGroup + "/KubeadmControlPlane":
		group, err := a.readKubeadm(ctx, ref)
		return group, client.MatchingLabels{clusterv1.ClusterNameLabel: machine.Spec.ClusterName, clusterv1.MachineControlPlaneLabel: ""}, err
	}
	return teardown.Group{Obstacle: "decom replaces only the machines of a MachineDeployment or a KubeadmControlPlane"}, nil, nil
}

func (a *API) readSet(ctx context.Context, ref teardown.ObjectRef) (teardown.Group, client.MatchingLabels, error) {
	set, found, err := kube.Get[clusterv1.MachineSet](ctx, a.Client, ref, clusterv1.GroupVersion.Version)
	if !found {
		return teardown.Group{Busy: ref.String() + " is gone"}, nil, err
	}
	group := teardown.Group{Replicas: int(ptr.Deref(set.Spec.Replicas, 0)), Busy: whyBusy(ref, set.ObjectMeta, set.Status.Conditions)}
	selector, owner := maps.Clone(set.Spec.Selector.MatchLabels), metav1.GetControllerOf(&set)
	if _, byHash := selector[clusterv1.MachineDeploymentUniqueLabel]; !byHash || owner == nil {
		group.Obstacle = ref.String() + " belongs to no MachineDeployment, so it cannot be made to create the replacement first"
		return group, nil, nil
	}
	delete(selector, clusterv1.MachineDeploymentUniqueLabel)

	ref = teardown.ObjectRef{Group: Group, Kind: "MachineDeployment", Namespace: ref.Namespace, Name: owner.Name, UID: string(owner.UID)}
	deployment, found, err := kube.Get[clusterv1.MachineDeployment](ctx, a.Client, ref, clusterv1.GroupVersion.Version)
	switch {
	case !found:
		group.Busy = ref.String() + " is gone"
	case deployment.Annotations[clusterv1.RevisionAnnotation] != set.Annotations[clusterv1.RevisionAnnotation]:
		group.Busy = ref.String() + " is rolling out"
	default:
		group.Busy = cmp.Or(whyBusy(ref, deployment.ObjectMeta, deployment.Status.Conditions), group.Busy)
	}
	return group, selector, err
}

func (a *API) readKubeadm(ctx context.Context, ref teardown.ObjectRef) (teardown.Group, error) {
	kind, err := a.servedKind(ref)
	if err != nil {
		return teardown.Group{}, err
	}
	owner, found, err := kube.Get[controlPlane](ctx, a.Client, ref, kind.Version)
	if !found {
		return teardown.Group{Busy: ref.String() + " is gone"}, err
	}
	return teardown.Group{Replicas: owner.Spec.Replicas, Busy: whyBusy(ref, owner.Metadata, owner.Status.Conditions)}, nil
}

func whyBusy(ref teardown.ObjectRef, object metav1.ObjectMeta, conditions []metav1.Condition) string {
	switch {
	case object.DeletionTimestamp != nil:
		return ref.String() + " is deleting"
	case metav1.HasAnnotation(object, clusterv1.PausedAnnotation):
		return ref.String() + " is paused"
	case meta.IsStatusConditionTrue(conditions, clusterv1.RollingOutCondition):
		return ref.String() + " is rolling out"
	}
	return ""
}
