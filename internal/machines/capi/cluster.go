package capi

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/machines/marks"
	"github.com/decom/decom/internal/teardown"
)

// controlPlane is what decom reads of any control-plane provider's object.
type controlPlane struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Replicas          int `json:"replicas"`
		KubeadmConfigSpec struct {
			ClusterConfiguration struct {
				Etcd struct {
					External *struct{} `json:"external"`
				} `json:"etcd"`
			} `json:"clusterConfiguration"`
		} `json:"kubeadmConfigSpec"`
		// ServerConfig is RKE2's.
		ServerConfig struct {
			ExternalDatastoreSecret *struct{} `json:"externalDatastoreSecret"`
		} `json:"serverConfig"`
	} `json:"spec"`
	Status struct {
		Replicas                    int                `json:"replicas"`
		ExternalManagedControlPlane bool               `json:"externalManagedControlPlane"`
		Conditions                  []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

func readCluster(ctx context.Context, reader client.Reader, m *teardown.Machine) (*clusterv1.Cluster, error) {
	name := fmt.Sprintf("Cluster %s/%s", m.Target.Namespace, m.Target.Cluster)
	var cluster clusterv1.Cluster
	err := reader.Get(ctx, client.ObjectKey{Namespace: m.Target.Namespace, Name: m.Target.Cluster}, &cluster)
	if err != nil {
		m.Cluster.Gone = apierrors.IsNotFound(err)
		return nil, kube.Failed("reading "+name, client.IgnoreNotFound(err))
	}
	m.Cluster = teardown.Cluster{
		UID:              string(cluster.UID),
		Labels:           cluster.Labels,
		Infra:            objectRef(cluster.Namespace, cluster.Spec.InfrastructureRef),
		Deleting:         cluster.DeletionTimestamp != nil,
		ControlPlaneKind: cluster.Spec.ControlPlaneRef.Kind,
		ExternalEtcd:     cluster.Annotations[etcdAnnotation] == "external",
		StopAPIServer:    cluster.Annotations[teardown.StopAPIServerAnnotation],
	}
	if ptr.Deref(cluster.Spec.Paused, false) || metav1.HasAnnotation(cluster.ObjectMeta, clusterv1.PausedAnnotation) {
		m.Paused, m.Cluster.Paused = name, true
	}
	m.Moving = m.Moving || metav1.HasAnnotation(cluster.ObjectMeta, deleteForMoveAnnotation)
	mode, labelled := cluster.Labels[marks.ModeLabel]
	if !labelled {
		var namespace corev1.Namespace
		if err := reader.Get(ctx, client.ObjectKey{Name: cluster.Namespace}, &namespace); err != nil {
			return nil, kube.Failed("reading Namespace "+cluster.Namespace, err)
		}
		mode = namespace.Labels[marks.ModeLabel]
	}
	m.Mode = teardown.Mode(mode)
	return &cluster, nil
}

func (a *API) readControlPlane(ctx context.Context, cluster *clusterv1.Cluster, m *teardown.Machine) (err error) {
	read, ownerErr := a.readControlPlaneObject(ctx, cluster, m)
	if m.Peers, err = machines.ListPeers(ctx, *m, func(ctx context.Context, options ...client.ListOption) (peers []teardown.Peer, _ error) {
		var list clusterv1.MachineList
		err := a.Client.List(ctx, &list, append(options, client.InNamespace(cluster.Namespace),
			client.MatchingLabels{clusterv1.ClusterNameLabel: cluster.Name}, client.HasLabels{clusterv1.MachineControlPlaneLabel})...)
		for i := range list.Items {
			if machine := &list.Items[i]; string(machine.UID) != m.Target.UID {
				peers = append(peers, describePeer(machine))
			}
		}
		return peers, err
	}); err != nil {
		return kube.Failed("listing the control-plane Machines of Cluster "+cluster.Name, err)
	}
	noNodes := !slices.ContainsFunc(m.Peers, func(p teardown.Peer) bool { return p.NodeName != "" })
	if !read && ownerErr == nil {
		// Only a hosted control plane is available without a Node.
		m.Cluster.Hosted = noNodes && (!m.ControlPlane || m.NodeName == "") &&
			meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ClusterControlPlaneAvailableCondition)
	}
	// This lifts the quorum guard, so it takes Cluster API's word and no sign to the contrary. A status that
	// is merely missing, as after a restore, is not that word.
	initialised := meta.FindStatusCondition(cluster.Status.Conditions, clusterv1.ClusterControlPlaneInitializedCondition)
	m.Cluster.NeverInitialised = initialised != nil && initialised.Status != metav1.ConditionTrue &&
		!ptr.Deref(cluster.Status.Initialization.ControlPlaneInitialized, false) && m.NodeName == "" && noNodes
	return ownerErr
}

// readControlPlaneObject returns false for an object that decom may not read.
func (a *API) readControlPlaneObject(ctx context.Context, cluster *clusterv1.Cluster, m *teardown.Machine) (bool, error) {
	if !cluster.Spec.ControlPlaneRef.IsDefined() {
		return true, nil
	}
	ref := objectRef(cluster.Namespace, cluster.Spec.ControlPlaneRef)
	if crd, err := a.forbiddenCRD(ctx, ref); err != nil || crd != "" {
		m.Unreadable = append(m.Unreadable, crd)
		return false, err
	}
	kind, err := a.servedKind(ref)
	if err != nil {
		return false, err
	}
	owner, _, err := kube.Get[controlPlane](ctx, a.Client, ref, kind.Version)
	m.Cluster.Deleting = m.Cluster.Deleting || owner.Metadata.DeletionTimestamp != nil
	m.Cluster.Hosted = owner.Status.ExternalManagedControlPlane
	m.Cluster.ExternalEtcd = m.Cluster.ExternalEtcd || owner.Spec.KubeadmConfigSpec.ClusterConfiguration.Etcd.External != nil ||
		owner.Spec.ServerConfig.ExternalDatastoreSecret != nil
	return true, err
}
