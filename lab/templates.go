package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/kubelet"
	"github.com/decom/decom/lab/proc"
	"github.com/decom/decom/lab/provider"
	"github.com/decom/decom/lab/server"
	"github.com/decom/decom/lab/tools"
)

var kcpKind = controlplanev1.GroupVersion.WithKind("KubeadmControlPlane")

// runOwners installs kubeadm's CRDs and starts the KubeadmControlPlane manager. It serves every cluster,
// so no one caller's context bounds it.
func (l *Lab) runOwners() error {
	ctx, management := l.ctx, l.Management
	if _, err := tools.Ensure(ctx, l.progress, tools.CAPIKubeadmControlPlane); err != nil {
		return err
	}
	source, err := tools.ClusterAPIDir(ctx)
	if err != nil {
		return err
	}
	bootstrap, bootstrapErr := server.ReadCRDs(os.DirFS(source), "bootstrap/kubeadm/config/crd/bases")
	controlPlane, controlPlaneErr := server.ReadCRDs(os.DirFS(source), "controlplane/kubeadm/config/crd/bases")
	if err := errors.Join(bootstrapErr, controlPlaneErr); err != nil {
		return err
	}
	crds := slices.Concat(bootstrap, controlPlane)
	for _, crd := range crds {
		withContractLabel(crd)
	}
	if err := management.InstallCRDs(ctx, crds...); err != nil {
		return err
	}
	manager, err := server.StartClusterAPI(ctx, management.workspace, string(tools.CAPIKubeadmControlPlane), management.Kubeconfig, management.trust)
	if err == nil {
		l.cleanups.add(manager.Kill)
	}
	return err
}

func reference(kind schema.GroupVersionKind, name string) clusterv1.ContractVersionedObjectReference {
	return clusterv1.ContractVersionedObjectReference{APIGroup: kind.Group, Kind: kind.Kind, Name: name}
}

func (c *Cluster) firstTemplate() string { return c.Name + "-template" }

func (c *Cluster) createTemplate(ctx context.Context, name string) error {
	template := &provider.MachineTemplate{ObjectMeta: c.meta(name)}
	template.Spec.Template.Spec.FailureDomainName = failureDomain
	return create(ctx, c.lab.Management.Client, c.machineKind().Template(), template)
}

// createKCP leaves the KubeadmControlPlane paused until its first Machines exist. The lab bootstraps those Machines
// together, which is several times as fast as one join after another.
func (c *Cluster) createKCP(ctx context.Context) (clusterv1.ContractVersionedObjectReference, error) {
	kcp := c.KCP()
	kcp.Annotations = map[string]string{
		clusterv1.PausedAnnotation: "", controlplanev1.SkipCoreDNSAnnotation: "", controlplanev1.SkipKubeProxyAnnotation: "",
	}
	kcp.Finalizers = []string{controlplanev1.KubeadmControlPlaneFinalizer}
	kcp.Spec.Replicas, kcp.Spec.Version = new(int32(c.ControlPlanes)), kubelet.Version
	kcp.Spec.MachineTemplate.Spec.InfrastructureRef = c.machineKind().Template().Reference(c.firstTemplate())
	kcp.Spec.MachineTemplate.Spec.Deletion.NodeDeletionTimeoutSeconds = new(defaultNodeDeletionTimeout)
	kcp.Spec.Rollout.Strategy.Type = controlplanev1.RollingUpdateStrategyType
	kcp.Spec.Rollout.Strategy.RollingUpdate.MaxSurge = new(intstr.FromInt32(1))
	if c.ExternalEtcd {
		kcp.Spec.KubeadmConfigSpec.ClusterConfiguration.Etcd.External = bootstrapv1.ExternalEtcd{
			Endpoints: []string{c.externalHost.EtcdURL()},
			CAFile:    c.Trust.EtcdCA.CertFile, CertFile: c.Trust.EtcdClient.CertFile, KeyFile: c.Trust.EtcdClient.KeyFile,
		}
	}
	// KubeadmControlPlane takes this ConfigMap as proof that kubeadm init has run.
	kubeadm := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "kubeadm-config"},
		Data: map[string]string{
			"ClusterConfiguration": "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: " + kubelet.Version + "\n",
		},
	}
	configErr := c.Workload.Client.Create(ctx, kubeadm)
	kcpErr := c.lab.Management.Client.Create(ctx, kcp)
	c.kcpOwner = *metav1.NewControllerRef(kcp, kcpKind)
	return reference(kcpKind, kcp.Name), errors.Join(configErr, kcpErr)
}

// handToOwners creates the MachineDeployment, unpauses the KubeadmControlPlane, and waits until both have the Machines that
// they want.
func (c *Cluster) handToOwners(ctx context.Context) error {
	if err := c.createTemplate(ctx, c.firstTemplate()); err != nil {
		return err
	}
	go c.every(bootstrapInterval, c.bootstrap)
	if c.hasKCP() {
		if err := c.unpauseKCP(ctx); err != nil {
			return err
		}
	}
	return inOrder(ctx, c.createMachineDeployment, c.awaitInitialized, c.AwaitSettled)
}

// unpauseKCP also waits until the KubeadmControlPlane reports its version. Without that, a MachineSet fails its preflight
// checks and tries again only after 15 s.
func (c *Cluster) unpauseKCP(ctx context.Context) error {
	api, kcp := c.lab.Management.Client, c.KCP()
	if err := api.Patch(ctx, kcp, mergePatch(`{"metadata":{"annotations":{"`+clusterv1.PausedAnnotation+`":null}}}`)); err != nil {
		return err
	}
	go c.every(wakeInterval, c.wakeKCP)
	return proc.Await(ctx, "KubeadmControlPlane "+kcp.Name, func(ctx context.Context) error {
		if err := api.Get(ctx, client.ObjectKeyFromObject(kcp), kcp); err != nil || len(kcp.Status.Versions) > 0 {
			return err
		}
		return errors.New("it reports no version")
	})
}

func (c *Cluster) createMachineDeployment(ctx context.Context) error {
	api, owner := c.lab.Management.Client, c.MachineDeployment()
	config := &bootstrapv1.KubeadmConfigTemplate{ObjectMeta: c.meta(owner.Name)}
	config.Spec.Template.Spec.Format = bootstrapv1.CloudConfig
	if err := api.Create(ctx, config); err != nil {
		return fmt.Errorf("create KubeadmConfigTemplate %s: %w", config.Name, err)
	}
	labels := map[string]string{clusterv1.ClusterNameLabel: c.Name, clusterv1.MachineDeploymentNameLabel: owner.Name}
	owner.Finalizers = []string{clusterv1.MachineDeploymentFinalizer}
	owner.Spec = clusterv1.MachineDeploymentSpec{
		ClusterName: c.Name, Replicas: new(int32(c.Workers)), Selector: metav1.LabelSelector{MatchLabels: labels},
		Template: clusterv1.MachineTemplateSpec{
			ObjectMeta: clusterv1.ObjectMeta{Labels: labels},
			Spec: clusterv1.MachineSpec{
				ClusterName: c.Name, Version: kubelet.Version, InfrastructureRef: c.machineKind().Template().Reference(c.firstTemplate()),
				Bootstrap: clusterv1.Bootstrap{ConfigRef: reference(bootstrapv1.GroupVersion.WithKind("KubeadmConfigTemplate"), config.Name)},
				Deletion:  clusterv1.MachineDeletionSpec{NodeDeletionTimeoutSeconds: new(defaultNodeDeletionTimeout)},
			},
		},
	}
	strategy := &owner.Spec.Rollout.Strategy
	strategy.Type = clusterv1.RollingUpdateMachineDeploymentStrategyType
	strategy.RollingUpdate.MaxSurge, strategy.RollingUpdate.MaxUnavailable = new(intstr.FromInt32(1)), new(intstr.FromInt32(0))
	return api.Create(ctx, owner)
}
