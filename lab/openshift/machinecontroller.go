package openshift

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/aws"
)

// syncMachines is one pass of the machine, node link and drain controllers, and of the machine sets.
func (c *Cluster) syncMachines(ctx context.Context) error {
	objects, err := c.objects(ctx)
	if err != nil {
		return err
	}
	errs := []error{c.replace(ctx, objects)}
	for _, object := range objects {
		reconcile := c.reconcileLive
		if deleting(object) {
			reconcile = c.reconcileDeleting
		}
		if err := reconcile(ctx, object); !apierrors.IsConflict(err) {
			errs = append(errs, client.IgnoreNotFound(err))
		}
	}
	return errors.Join(errs...)
}

func (c *Cluster) replace(ctx context.Context, objects []*Object) error {
	if !c.Replaces {
		return nil
	}
	for _, m := range c.Machines() {
		if m.replaced || slices.ContainsFunc(objects, func(o *Object) bool { return o.Name == m.Name && !deleting(o) }) {
			continue
		}
		if err := c.createMachine(ctx, m.Replacement()); err != nil {
			return err
		}
		m.replaced = true
	}
	return nil
}

// instanceOf returns the machine of an object, or nil if EC2 shows no instance for it, or a terminated one.
func (c *Cluster) instanceOf(o *Object) *Machine {
	m := c.machineWhere(func(m *Machine) bool {
		return strings.HasSuffix(o.Spec.ProviderID, "/"+m.InstanceID) || o.Spec.ProviderID == "" && m.Name == o.Name
	})
	if m == nil {
		return nil
	}
	if instance, listed := c.lab.AWS.Controller(c.Place).Describe(m.InstanceID); !listed || instance.State == aws.Terminated {
		return nil
	}
	return m
}

func (c *Cluster) setPhase(ctx context.Context, o *Object, phase Phase) error {
	return o.editStatus(ctx, c.API.Client, func() {
		o.Status.Phase = phase
		o.Status.setCondition("Drainable", len(o.Spec.Hooks.PreDrain) == 0, "HookPresent")
		o.Status.setCondition("Terminable", len(o.Spec.Hooks.PreTerminate) == 0, "HookPresent")
	})
}

func (c *Cluster) reconcileLive(ctx context.Context, o *Object) error {
	err := o.edit(ctx, c.API.Client, func() {
		if !slices.Contains(o.Finalizers, machineFinalizer) {
			o.Finalizers = append(o.Finalizers, machineFinalizer)
		}
	})
	if err != nil || o.Status.Phase == Failed {
		return err
	}
	switch m := c.instanceOf(o); {
	case m != nil:
		return c.update(ctx, o, m)
	case o.Spec.ProviderID != "":
		return o.editStatus(ctx, c.API.Client, func() {
			o.Status.Phase = Failed
			o.Status.setCondition("InstanceExists", false, "InstanceMissing")
		})
	}
	if err := c.setPhase(ctx, o, Provisioning); err != nil {
		return err
	}
	_, err = c.launch(ctx, o.Name, isMaster(o))
	return err
}

// update puts a running instance back in its load balancers at every pass, whoever took it out.
func (c *Cluster) update(ctx context.Context, o *Object, m *Machine) error {
	instance := m.Instance()
	if instance.State == aws.Running && len(o.Spec.ProviderSpec.Value.LoadBalancers) > 0 {
		for _, group := range c.TargetGroups {
			if c.lab.AWS.Pool(group).Serves(m.InstanceID) {
				continue
			}
			if err := c.lab.AWS.Controller(c.Place).Register(group, m.InstanceID); err != nil {
				return err
			}
		}
	}
	if err := o.edit(ctx, c.API.Client, func() { o.Spec.ProviderID = instance.ProviderID() }); err != nil {
		return err
	}
	node, err := c.linkNode(ctx, o, m)
	if err != nil {
		return err
	}
	err = o.editStatus(ctx, c.API.Client, func() {
		o.Status.NodeRef = node
		o.Status.ProviderStatus = &awsStatus{InstanceID: m.InstanceID, InstanceState: instance.State}
		o.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: instance.IP}, {Type: corev1.NodeInternalDNS, Address: m.NodeName}}
		o.Status.setCondition("InstanceExists", true, "")
	})
	if err != nil {
		return err
	}
	if node == nil {
		return c.setPhase(ctx, o, Provisioned)
	}
	return c.setPhase(ctx, o, Running)
}

// linkNode returns the Machine's nodeRef, which outlives the Node.
func (c *Cluster) linkNode(ctx context.Context, o *Object, m *Machine) (*corev1.ObjectReference, error) {
	if o.Status.NodeRef != nil {
		return o.Status.NodeRef, nil
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.NodeName}}
	before := client.MergeFrom(node.DeepCopy())
	node.Annotations = map[string]string{"machine.openshift.io/machine": Namespace + "/" + o.Name}
	if err := c.API.Client.Patch(ctx, node, before); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return &corev1.ObjectReference{Kind: "Node", Name: node.Name, UID: node.UID}, nil
}

func (c *Cluster) reconcileDeleting(ctx context.Context, o *Object) error {
	if !slices.Contains(o.Finalizers, machineFinalizer) {
		return nil
	}
	if err := c.setPhase(ctx, o, Deleting); err != nil {
		return err
	}
	if !drained(o) {
		return c.drain(ctx, o)
	}
	if len(o.Spec.Hooks.PreTerminate) > 0 {
		return nil
	}
	// The targets of an instance that is gone already stay registered.
	if m := c.instanceOf(o); m != nil {
		return c.terminate(m)
	}
	if node := o.Status.NodeRef; node != nil {
		if err := c.API.Client.Delete(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return o.edit(ctx, c.API.Client, func() {
		o.Finalizers = slices.DeleteFunc(o.Finalizers, func(name string) bool { return name == machineFinalizer })
	})
}

// terminate deregisters only from groups of addresses, and does not wait for their connections.
func (c *Cluster) terminate(m *Machine) error {
	if m.Instance().State == aws.ShuttingDown {
		return nil
	}
	cloud := c.lab.AWS.Controller(c.Place)
	for _, group := range m.ServedGroups() {
		if c.lab.AWS.Pool(group).TargetType != "ip" {
			continue
		}
		if err := cloud.Deregister(group, m.InstanceID); err != nil {
			return err
		}
	}
	return cloud.Terminate(m.InstanceID)
}
