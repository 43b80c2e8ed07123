package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/cloudstack"
)

const (
	bootstrapInterval = 500 * time.Millisecond
	wakeInterval      = 2 * time.Second
	wakeAnnotation    = "lab.decom.dev/prodded"
)

// every repeats a task until the cluster is closed.
func (c *Cluster) every(interval time.Duration, task func(context.Context) error) {
	for {
		select {
		case <-c.ctx.Done():
			return
		case <-time.After(interval):
		}
		if err := client.IgnoreNotFound(task(c.ctx)); err != nil && c.ctx.Err() == nil {
			c.lab.log.Error("run a periodic task", "cluster", c.Name, "error", err)
		}
	}
}

// bootstrap stands in for the kubeadm bootstrap provider. The data that it provides does nothing.
func (c *Cluster) bootstrap(ctx context.Context) error {
	api := c.lab.Management.Client
	var configs bootstrapv1.KubeadmConfigList
	errs := []error{api.List(ctx, &configs, c.labelled())}
	for _, config := range configs.Items {
		if config.Status.DataSecretName != "" {
			continue
		}
		secret := &corev1.Secret{
			ObjectMeta: c.meta(config.Name), Type: clusterv1.ClusterSecretType,
			StringData: map[string]string{"value": "#cloud-config\n", "format": string(bootstrapv1.CloudConfig)},
		}
		secret.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&config, bootstrapv1.GroupVersion.WithKind("KubeadmConfig"))}
		if err := api.Create(ctx, secret); client.IgnoreAlreadyExists(err) != nil {
			errs = append(errs, err)
			continue
		}
		// Without the date, KubeadmControlPlane would look for it through a port-forward to the API server's Pod.
		expiry := annotation(clusterv1.MachineCertificatesExpiryDateAnnotation, time.Now().AddDate(1, 0, 0).Format(time.RFC3339))
		ready := mergePatch(fmt.Sprintf(`{"status":{"dataSecretName":%q,"initialization":{"dataSecretCreated":true}}}`, config.Name))
		errs = append(errs, api.Patch(ctx, &config, expiry))
		errs = append(errs, api.Status().Patch(ctx, &config, ready))
	}
	return errors.Join(errs...)
}

// wakeKCP wakes a KubeadmControlPlane that has work left, as any unrelated change would.
func (c *Cluster) wakeKCP(ctx context.Context) error {
	if c.checkKCP(ctx) == nil {
		return nil
	}
	return c.wake(ctx, c.KCP())
}

func (c *Cluster) wake(ctx context.Context, object client.Object) error {
	return c.lab.Management.Client.Patch(ctx, object, annotation(wakeAnnotation, time.Now().Format(time.RFC3339)))
}

// onDeployed boots the first VM of a Machine that an owner created.
func (c *Cluster) onDeployed(owner *clusterv1.Machine, vm cloudstack.Instance) {
	if !c.Owners || c.MachineNamed(owner.Name) != nil {
		return
	}
	m := c.ownedMachine(owner, netip.MustParseAddr(vm.NICs[0].IP))
	m.VMID, m.Disks = vm.ID, c.lab.Cloud.Disks(vm.ID)
	c.bootOwned(m)
}

// launchOwned is onDeployed for the providers that leave the launch to the lab.
func (c *Cluster) launchOwned(owner *clusterv1.Machine) string {
	m := c.MachineNamed(owner.Name)
	if m == nil {
		m = c.ownedMachine(owner, c.lab.addresses.next())
		c.cloudFixture.launch(m)
		c.bootOwned(m)
	}
	return m.VMID
}

func (c *Cluster) ownedMachine(owner *clusterv1.Machine, ip netip.Addr) *Machine {
	spec := MachineSpec{
		Name: owner.Name, VMName: owner.Spec.InfrastructureRef.Name,
		ControlPlane: metav1.HasLabel(owner.ObjectMeta, clusterv1.MachineControlPlaneLabel),
	}
	c.mu.Lock()
	if spec.ControlPlane {
		spec.Join, c.nextJoin = c.nextJoin, FullJoin
	} else {
		spec.Stage = c.workersStage
	}
	c.mu.Unlock()
	m := &Machine{MachineSpec: spec.withDefaults(), IP: ip, cluster: c}
	m.NodeName = c.nodeName(m)
	return m
}

func (c *Cluster) bootOwned(m *Machine) {
	c.trackMachine(m)
	go func() {
		if err := m.provision(c.ctx); err != nil {
			c.lab.log.Error("join", "vm", m.VMName, "error", err)
		}
	}()
}
