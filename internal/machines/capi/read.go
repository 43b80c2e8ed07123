package capi

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/decom/decom/internal/machines/base"
	"github.com/decom/decom/internal/teardown"
)

// Read implements machines.API.
func (a *API) Read(ctx context.Context, target teardown.Target) (teardown.Machine, error) {
	m, err := a.Find(ctx, target.Namespace, target.Name)
	if err != nil {
		return m, err
	}
	if m.Gone || m.Target.UID != target.UID {
		m = teardown.Machine{Target: target, Gone: true}
	} else if err := a.readAttachments(ctx, &m); err != nil {
		return m, err
	}
	cluster, err := readCluster(ctx, a.Client, &m)
	if err != nil || m.Cluster.Gone {
		return m, err
	}
	return m, a.readControlPlane(ctx, cluster, &m)
}

func (a *API) readAttachments(ctx context.Context, m *teardown.Machine) error {
	if err := a.readInfra(ctx, a.Client, m); err != nil {
		return err
	}
	if err := a.readRequest(ctx, a.Client, m); err != nil {
		return err
	}
	return a.readProviderVerdict(ctx, m)
}

func describe(machine *clusterv1.Machine, m *teardown.Machine) error {
	has := func(annotation string) bool { return metav1.HasAnnotation(machine.ObjectMeta, annotation) }
	m.Target.Cluster = machine.Spec.ClusterName
	m.ControlPlane = metav1.HasLabel(machine.ObjectMeta, clusterv1.MachineControlPlaneLabel)
	m.Pooled = metav1.HasLabel(machine.ObjectMeta, clusterv1.MachinePoolNameLabel) ||
		slices.ContainsFunc(machine.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == "MachinePool" })
	m.Provisioned = ptr.Deref(machine.Status.Initialization.InfrastructureProvisioned, false)
	m.NodeName, m.ProviderID, m.Addresses = machine.Status.NodeRef.Name, machine.Spec.ProviderID, addresses(machine)
	m.FailureDomain = machine.Spec.FailureDomain
	m.Moving = has(deleteForMoveAnnotation)
	m.Health, m.Set, m.CreatedAt = describeHealth(machine), describeSet(machine), machine.CreationTimestamp.Time
	if deployment := machine.Labels[clusterv1.MachineDeploymentNameLabel]; deployment != "" && m.TopOwner != "" {
		m.TopOwner = "MachineDeployment " + deployment
	}
	m.Available = meta.IsStatusConditionTrue(machine.Status.Conditions, clusterv1.MachineAvailableCondition)
	m.Outdated = meta.IsStatusConditionFalse(machine.Status.Conditions, clusterv1.MachineUpToDateCondition)
	m.Drain = teardown.DrainSettings{
		SkipPods:       has(clusterv1.ExcludeNodeDrainingAnnotation),
		SkipVolumes:    has(clusterv1.ExcludeWaitForNodeVolumeDetachAnnotation),
		PodsTimeout:    seconds(machine.Spec.Deletion.NodeDrainTimeoutSeconds),
		VolumesTimeout: seconds(machine.Spec.Deletion.NodeVolumeDetachTimeoutSeconds),
	}
	m.Infra = teardown.Infra{Ref: objectRef(machine.Namespace, machine.Spec.InfrastructureRef)}
	m.InfraByStatus = infraByStatus(machine, m.Infra.Ref)
	m.Holds, m.NativeSays = describeHolds(machine), describeDeletion(machine)
	m.Marked = m.Marked || machine.Annotations[blockMoveAnnotation] == ours || machine.Annotations[clusterv1.MachineSkipRemediationAnnotation] == ours
	if has(clusterv1.PausedAnnotation) {
		m.Paused = "Machine " + m.Target.String()
	}
	return nil
}

func infraByStatus(machine *clusterv1.Machine, ref teardown.ObjectRef) teardown.Infra {
	infra := teardown.Infra{Ref: ref}
	for _, condition := range machine.Status.Conditions {
		switch condition.Type + "/" + condition.Reason {
		case clusterv1.MachineDeletingCondition + "/" + clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason:
			infra.DeletedAt = condition.LastTransitionTime.Time
		case clusterv1.MachineDeletingCondition + "/" + clusterv1.MachineDeletingWaitingForBootstrapDeletionReason,
			clusterv1.MachineDeletingCondition + "/" + clusterv1.MachineDeletingDeletingNodeReason,
			clusterv1.MachineDeletingCondition + "/" + clusterv1.MachineDeletingDeletionCompletedReason,
			clusterv1.MachineInfrastructureReadyCondition + "/" + clusterv1.MachineInfrastructureDeletedReason:
			infra.Gone = true
		}
	}
	return infra
}

func describeHolds(machine *clusterv1.Machine) teardown.Holds {
	var holds teardown.Holds
	for key, value := range machine.Annotations {
		// Any other text is left as it is, since an owner's template may keep putting it back.
		holds.Outdated = holds.Outdated || (key == drainHook || key == terminateHook) && value == ours
		switch {
		case key == drainHook:
			holds.Drain = true
		case key == terminateHook:
			holds.Terminate = true
		case strings.HasPrefix(key, clusterv1.PreDrainDeleteHookAnnotationPrefix):
			holds.OthersDrain = append(holds.OthersDrain, key)
		case strings.HasPrefix(key, clusterv1.PreTerminateDeleteHookAnnotationPrefix):
			holds.OthersTerminate = append(holds.OthersTerminate, key)
		}
	}
	if deleting := meta.FindStatusCondition(machine.Status.Conditions, clusterv1.MachineDeletingCondition); deleting != nil {
		holds.Drained = slices.Contains([]string{
			clusterv1.MachineDeletingWaitingForPreTerminateHookReason,
			clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason,
			clusterv1.MachineDeletingWaitingForBootstrapDeletionReason,
			clusterv1.MachineDeletingDeletingNodeReason,
			clusterv1.MachineDeletingDeletionCompletedReason,
		}, deleting.Reason)
		holds.Draining = holds.Drained || deleting.Reason == clusterv1.MachineDeletingDrainingNodeReason ||
			deleting.Reason == clusterv1.MachineDeletingWaitingForVolumeDetachReason
	}
	return holds
}

// describeDeletion returns the Deleting condition, and while that waits for the provider, what the provider says too.
func describeDeletion(machine *clusterv1.Machine) string {
	deleting := meta.FindStatusCondition(machine.Status.Conditions, clusterv1.MachineDeletingCondition)
	if deleting == nil || deleting.Status != metav1.ConditionTrue {
		return ""
	}
	text := strings.TrimSuffix(deleting.Reason+": "+deleting.Message, ": ")
	if infra := meta.FindStatusCondition(machine.Status.Conditions, clusterv1.MachineInfrastructureReadyCondition); infra != nil &&
		infra.Message != "" && deleting.Reason == clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason {
		text += "; " + infra.Message
	}
	return teardown.Clip(teardown.OneLine(text), 1000)
}

func describePeer(machine *clusterv1.Machine) teardown.Peer {
	peer := base.NewPeer(machine)
	peer.NodeName, peer.ProviderID, peer.Addresses = machine.Status.NodeRef.Name, machine.Spec.ProviderID, addresses(machine)
	peer.Infra = objectRef(machine.Namespace, machine.Spec.InfrastructureRef)
	peer.CheckFailed = describeHealth(machine).CheckFailed
	return peer
}

func addresses(machine *clusterv1.Machine) (all []string) {
	for _, address := range machine.Status.Addresses {
		all = append(all, teardown.CanonicalAddress(address.Address))
	}
	return all
}

func objectRef(namespace string, ref clusterv1.ContractVersionedObjectReference) teardown.ObjectRef {
	return teardown.ObjectRef{Group: ref.APIGroup, Kind: ref.Kind, Namespace: namespace, Name: ref.Name}
}

func seconds(n *int32) time.Duration { return time.Duration(ptr.Deref(n, 0)) * time.Second }
