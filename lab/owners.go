package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/proc"
)

// Role tells control-plane machines from worker machines.
type Role int

// The roles.
const (
	WorkerRole Role = iota
	ControlPlaneRole
)

func (r Role) String() string {
	if r == ControlPlaneRole {
		return "control-planes"
	}
	return "workers"
}

// KCP returns an empty object that names the KubeadmControlPlane of a cluster with Owners.
func (c *Cluster) KCP() *controlplanev1.KubeadmControlPlane {
	return &controlplanev1.KubeadmControlPlane{ObjectMeta: c.meta(c.Name + "-kcp")}
}

// MachineDeployment is like KCP, for the owner of the worker machines.
func (c *Cluster) MachineDeployment() *clusterv1.MachineDeployment {
	return &clusterv1.MachineDeployment{ObjectMeta: c.meta(c.Name + "-md")}
}

// Scale sets the replicas of a role's owner, and does not wait.
func (c *Cluster) Scale(ctx context.Context, role Role, replicas int) error {
	return c.patchOwner(ctx, role, fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas))
}

// Roll gives a role's owner a new machine template, so that it replaces every Machine. It does not wait.
func (c *Cluster) Roll(ctx context.Context, role Role) error {
	name, field := c.lab.unique(c.firstTemplate()), "template"
	if role == ControlPlaneRole {
		field = "machineTemplate"
	}
	if err := c.createTemplate(ctx, name); err != nil {
		return err
	}
	return c.patchOwner(ctx, role, fmt.Sprintf(`{"spec":{%q:{"spec":{"infrastructureRef":{"name":%q}}}}}`, field, name))
}

func (c *Cluster) patchOwner(ctx context.Context, role Role, patch string) error {
	var owner client.Object = c.MachineDeployment()
	if role == ControlPlaneRole {
		owner = c.KCP()
	}
	return c.lab.Management.Client.Patch(ctx, owner, mergePatch(patch))
}

// SetNextJoin decides how the join of the next control plane that the KubeadmControlPlane creates will end.
func (c *Cluster) SetNextJoin(join Join) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nextJoin = join
}

// SetWorkersJoin decides whether the worker machines that the MachineDeployment creates from now on get a Node.
func (c *Cluster) SetWorkersJoin(join bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.workersStage = NoNode; join {
		c.workersStage = Joined
	}
}

// MachineNamed returns the machine of a Machine object, or nil if an owner's Machine has no VM yet.
func (c *Cluster) MachineNamed(name string) *Machine {
	for _, m := range slices.Backward(c.Machines()) {
		if m.Name == name {
			return m
		}
	}
	return nil
}

// Live returns the machines of a role whose Machine exists and is not deleting, oldest first.
func (c *Cluster) Live(ctx context.Context, role Role) ([]*Machine, error) {
	var list clusterv1.MachineList
	err := c.lab.Management.Client.List(ctx, &list, c.labelled())
	return slices.DeleteFunc(c.Machines(), func(m *Machine) bool {
		return m.ControlPlane != (role == ControlPlaneRole) || !slices.ContainsFunc(list.Items, func(object clusterv1.Machine) bool {
			return object.Name == m.Name && object.DeletionTimestamp == nil
		})
	}), err
}

// AwaitSettled waits, for at most 4 minutes, until CheckSettled passes.
func (c *Cluster) AwaitSettled(ctx context.Context) error {
	return proc.Await(ctx, "Cluster "+c.Name+" to settle", c.CheckSettled)
}

// CheckSettled fails unless each owner has just the Machines that it wants: Ready, from its template and not deleting.
func (c *Cluster) CheckSettled(ctx context.Context) error {
	if c.hasKCP() {
		if err := c.checkKCP(ctx); err != nil {
			return err
		}
	}
	owner := c.MachineDeployment()
	if err := c.lab.Management.Client.Get(ctx, client.ObjectKeyFromObject(owner), owner); err != nil {
		return err
	}
	selector := client.MatchingLabels(owner.Spec.Selector.MatchLabels)
	return c.checkMachines(ctx, selector, *owner.Spec.Replicas, owner.Spec.Template.Spec.InfrastructureRef.Name)
}

func (c *Cluster) checkKCP(ctx context.Context) error {
	owner := c.KCP()
	if err := c.lab.Management.Client.Get(ctx, client.ObjectKeyFromObject(owner), owner); err != nil {
		return err
	}
	if owner.DeletionTimestamp != nil {
		return errors.New("the KubeadmControlPlane is deleting")
	}
	selector := client.MatchingLabels{clusterv1.ClusterNameLabel: c.Name, clusterv1.MachineControlPlaneLabel: ""}
	if err := c.checkMachines(ctx, selector, *owner.Spec.Replicas, owner.Spec.MachineTemplate.Spec.InfrastructureRef.Name); err != nil {
		return err
	}
	if available := controlplanev1.KubeadmControlPlaneAvailableCondition; !meta.IsStatusConditionTrue(owner.Status.Conditions, available) {
		return fmt.Errorf("the KubeadmControlPlane is not available: %s", describeCondition(owner.Status.Conditions, available))
	}
	return nil
}

func (c *Cluster) checkMachines(ctx context.Context, selector client.MatchingLabels, replicas int32, template string) error {
	api := c.lab.Management.Client
	var list clusterv1.MachineList
	if err := api.List(ctx, &list, client.InNamespace(c.Namespace), selector); err != nil {
		return err
	}
	for _, machine := range list.Items {
		switch conditions := machine.Status.Conditions; {
		case machine.DeletionTimestamp != nil:
			return fmt.Errorf("the Machine %s is deleting: %s", machine.Name, describeCondition(conditions, clusterv1.MachineDeletingCondition))
		case !meta.IsStatusConditionTrue(conditions, clusterv1.MachineReadyCondition):
			return fmt.Errorf("the Machine %s is not Ready: %s", machine.Name, describeCondition(conditions, clusterv1.MachineReadyCondition))
		case !machine.Status.NodeRef.IsDefined():
			// Cluster API writes the conditions before the rest of the status.
			return fmt.Errorf("the Machine %s has no nodeRef", machine.Name)
		}
	}
	if len(list.Items) != int(replicas) {
		return fmt.Errorf("an owner has %d Machines and wants %d", len(list.Items), replicas)
	}
	for _, machine := range list.Items {
		infra := c.machineKind().Object(c.key(machine.Spec.InfrastructureRef.Name))
		if err := api.Get(ctx, client.ObjectKeyFromObject(infra), infra); err != nil {
			return err
		}
		if infra.GetAnnotations()[clusterv1.TemplateClonedFromNameAnnotation] != template {
			return fmt.Errorf("the Machine %s is from an old template", machine.Name)
		}
	}
	return nil
}
