package drain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/decom/decom/internal/teardown"
)

// AwaitVolumes returns nil when no volume is attached but those of Pods that the drain leaves running.
func (n Node) AwaitVolumes(ctx context.Context) error {
	blocking, err := n.awaitedVolumes(ctx)
	if err != nil || len(blocking) == 0 {
		return err
	}
	return teardown.Block(teardown.ReasonVolumes, fmt.Sprintf("Node %s still has volume %s attached", n.Object.Name, teardown.Some(blocking)),
		"let its storage driver detach it; or set the Machine's spec.deletion.nodeVolumeDetachTimeoutSeconds, "+
			"which ends the VM with the volume attached and can lose unwritten data")
}

func (n Node) awaitedVolumes(ctx context.Context) ([]string, error) {
	if n.Unreachable() {
		return nil, nil
	}
	var attachments storagev1.VolumeAttachmentList
	if err := n.Cluster.Client.List(ctx, &attachments); err != nil {
		return nil, n.Cluster.Failed("listing VolumeAttachments", err)
	}
	attached := attachedTo(n.Object, attachments.Items)
	if len(attached) == 0 {
		return nil, nil
	}
	var volumes corev1.PersistentVolumeList
	if err := n.Cluster.Client.List(ctx, &volumes); err != nil {
		return nil, n.Cluster.Failed("listing PersistentVolumes", err)
	}
	_, pods, err := n.classify(ctx, n.Cluster.Client)
	if err != nil {
		return nil, err
	}
	return blockingVolumes(attached, volumes.Items, pods.SkippedPods()), nil
}

// attachedTo returns volumes by the Node's name for them, or by the name of their PersistentVolume.
func attachedTo(node *corev1.Node, attachments []storagev1.VolumeAttachment) []string {
	var attached []string
	for _, volume := range node.Status.VolumesAttached {
		attached = append(attached, string(volume.Name))
	}
	for _, attachment := range attachments {
		if name := attachment.Spec.Source.PersistentVolumeName; attachment.Spec.NodeName == node.Name && attachment.Status.Attached && name != nil {
			attached = append(attached, *name)
		}
	}
	return attached
}

func blockingVolumes(attached []string, volumes []corev1.PersistentVolume, staying []*corev1.Pod) []string {
	var blocking []string
	for _, name := range attached {
		i := slices.IndexFunc(volumes, func(volume corev1.PersistentVolume) bool {
			csi := volume.Spec.CSI
			return volume.Name == name || csi != nil && name == "kubernetes.io/csi/"+csi.Driver+"^"+csi.VolumeHandle
		})
		switch {
		case i < 0:
			blocking = append(blocking, name)
		case !slices.ContainsFunc(staying, func(pod *corev1.Pod) bool { return claims(pod, volumes[i].Spec.ClaimRef) }):
			blocking = append(blocking, volumes[i].Name)
		}
	}
	return blocking
}

func claims(pod *corev1.Pod, claim *corev1.ObjectReference) bool {
	return claim != nil && claim.Namespace == pod.Namespace && slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == claim.Name ||
			volume.Ephemeral != nil && pod.Name+"-"+volume.Name == claim.Name
	})
}
