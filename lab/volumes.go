package lab

import (
	"context"
	"fmt"

	"github.com/google/uuid"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decom/decom/lab/cloudstack"
	"github.com/decom/decom/lab/kubelet"
)

const csiDriver = "csi.cloudstack.apache.org"

// AttachVolume creates a PersistentVolume, and attaches its disk to the VM and the Node. Nothing ever
// detaches it, so a deletion waits for the Machine's VolumeDetachTimeout.
func (m *Machine) AttachVolume(ctx context.Context, name string) (cloudstack.Volume, error) {
	disk, err := m.createVolume(ctx, name)
	if err != nil {
		return disk, err
	}
	return disk, kubelet.UpdateNodeStatus(ctx, m.cluster.Clientset, m.NodeName, func(status *corev1.NodeStatus) {
		attached := corev1.AttachedVolume{Name: corev1.UniqueVolumeName("kubernetes.io/csi/" + csiDriver + "^" + disk.ID)}
		status.VolumesAttached = append(status.VolumesAttached, attached)
	})
}

// AddVolumeAttachment is AttachVolume, but only a VolumeAttachment of the same name shows it, and not the Node.
func (m *Machine) AddVolumeAttachment(ctx context.Context, name string) (cloudstack.Volume, error) {
	disk, err := m.createVolume(ctx, name)
	if err != nil {
		return disk, err
	}
	api, attachment := m.cluster.Workload.Client, &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: storagev1.VolumeAttachmentSpec{
			Attacher: csiDriver, NodeName: m.NodeName, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &name},
		},
	}
	if err := api.Create(ctx, attachment); err != nil {
		return disk, fmt.Errorf("create VolumeAttachment %s: %w", name, err)
	}
	return disk, api.Status().Patch(ctx, attachment, mergePatch(`{"status":{"attached":true}}`))
}

// AddDaemonSetVolume is AddVolumeAttachment with a DaemonSet's running Pod that claims the volume. All share the name.
func (m *Machine) AddDaemonSetVolume(ctx context.Context, name string) (cloudstack.Volume, error) {
	disk, err := m.AddVolumeAttachment(ctx, name)
	if err != nil {
		return disk, err
	}
	api, pod := m.cluster.Workload.Client, kubelet.NewPod(metav1.NamespaceDefault, name, m.NodeName)
	pod.Labels = map[string]string{appLabel: name}
	pod.Spec.Volumes = []corev1.Volume{{
		Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}},
	}}
	set := &appsv1.DaemonSet{
		ObjectMeta: pod.ObjectMeta,
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
		},
	}
	if err := api.Create(ctx, set); err != nil {
		return disk, fmt.Errorf("create DaemonSet %s: %w", name, err)
	}
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
	if err := api.Create(ctx, pod); err != nil {
		return disk, fmt.Errorf("create Pod %s: %w", name, err)
	}
	return disk, m.cluster.Workload.awaitRunning(ctx, pod)
}

func (m *Machine) createVolume(ctx context.Context, name string) (cloudstack.Volume, error) {
	c := m.cluster
	disk := c.lab.Cloud.AttachDisk(m.VMID, name, uuid.NewString())
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
			AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			ClaimRef:               &corev1.ObjectReference{Kind: "PersistentVolumeClaim", Namespace: metav1.NamespaceDefault, Name: name},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: csiDriver, VolumeHandle: disk.ID}},
		},
	}
	if err := c.Workload.Client.Create(ctx, volume); err != nil {
		return disk, fmt.Errorf("create PersistentVolume %s: %w", name, err)
	}
	return disk, nil
}
