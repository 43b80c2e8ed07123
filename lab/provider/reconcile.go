package provider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/cloudstack"
)

// StuckAnnotation freezes an InfraMachine's provisioning where it stands. Its delete path still works.
const StuckAnnotation = "lab.decom.dev/stuck"

// pass is one reconcile, with what it read at its start.
type pass struct {
	*Controller
	ref     Ref
	cluster string
	tenant  Tenant
	machine Machine
	// network is empty for a PlainMachine.
	network Network
}

func (c *Controller) reconcile(ctx context.Context, ref Ref) error {
	// The real providers read from their informers, so their polls of a paused machine cost the API server nothing.
	if cached := ref.Kind.Object(ref.ObjectKey); c.cache.Get(ctx, ref.ObjectKey, cached) == nil && annotations.HasPaused(cached) {
		c.queue.AddAfter(ref, pollInterval)
		return nil
	}
	p := &pass{Controller: c, ref: ref}
	if err := read(ctx, c.client, ref.Kind, ref.ObjectKey, &p.machine); err != nil {
		return client.IgnoreNotFound(err)
	}
	p.cluster = p.machine.Labels[clusterv1.ClusterNameLabel]
	var registered bool
	c.mu.Lock()
	p.tenant, registered = c.tenants[p.key(p.cluster)]
	c.mu.Unlock()
	if !registered {
		return nil
	}
	var cluster clusterv1.Cluster
	if err := c.client.Get(ctx, p.key(p.cluster), &cluster); err != nil {
		return err
	}
	if paused(&cluster) || metav1.HasAnnotation(p.machine.ObjectMeta, clusterv1.PausedAnnotation) {
		c.queue.AddAfter(ref, pollInterval)
		return nil
	}
	if err := p.readFailureDomain(ctx); err != nil {
		return err
	}
	deleting := p.machine.DeletionTimestamp != nil
	return c.throughGate(ctx, gateKey{ref, deleting}, func() error {
		provision, destroy := p.paths()
		// The CKS controller sends a single request, so it is ahead of a destroy that begins at the same time.
		cksErr := p.syncWithCKS(ctx)
		if deleting {
			return errors.Join(cksErr, destroy(ctx))
		}
		return errors.Join(cksErr, provision(ctx))
	})
}

func (p *pass) paths() (provision, destroy func(context.Context) error) {
	switch p.ref.Kind {
	case AWSMachine:
		return p.provisionInstance, p.terminateInstance
	case HCloudMachine:
		return p.provisionServer, p.deleteServer
	case HetznerBareMetalMachine:
		return p.provisionHost, p.deprovisionHost
	default:
		return p.provision, p.destroy
	}
}

func read[Spec, Status any](ctx context.Context, api client.Client, kind Kind, key client.ObjectKey, into *Resource[Spec, Status]) error {
	object := kind.Object(key)
	if err := api.Get(ctx, key, object); err != nil {
		return err
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, into)
}

func (p *pass) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: p.ref.Namespace, Name: name}
}

// readFailureDomain fails, as CAPC does on both paths, without the failure domain or its Secret.
func (p *pass) readFailureDomain(ctx context.Context) error {
	if p.ref.Kind != CloudStackMachine {
		return nil
	}
	var domain FailureDomain
	key := p.key(FailureDomainName(p.machine.Spec.FailureDomainName, p.cluster))
	if err := read(ctx, p.client, CloudStackFailureDomain, key, &domain); err != nil {
		return err
	}
	p.network = domain.Spec.Zone.Network
	secret := domain.Spec.ACSEndpoint
	return p.client.Get(ctx, client.ObjectKey{Namespace: secret.Namespace, Name: secret.Name}, &corev1.Secret{})
}

func (p *pass) provision(ctx context.Context) error {
	owner := slices.IndexFunc(p.machine.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "Machine" })
	if owner < 0 || metav1.HasAnnotation(p.machine.ObjectMeta, StuckAnnotation) {
		return nil
	}
	vm, found, err := p.find()
	switch {
	case err != nil:
		return err
	case !found && p.ref.Kind == PlainMachine && p.machine.Spec.InstanceID != "":
		return nil
	case !found:
		var machine clusterv1.Machine
		if err := p.client.Get(ctx, p.key(p.machine.OwnerReferences[owner].Name), &machine); err != nil || !hasBootstrapData(&machine) {
			return err
		}
		// CAPC cannot tell a VM that was destroyed from one that it has yet to deploy.
		spec := cloudstack.VMSpec{Name: p.ref.Name, NICs: []cloudstack.NIC{p.tenant.NewNIC()}}
		if offering := p.machine.Spec.DiskOffering; offering != nil {
			spec.DiskOfferingID = offering.ID
		}
		vm = p.tenant.Session.Deploy(spec)
		p.log.Info("deployed a VM", "machine", p.ref.String(), "vm", vm.ID)
		p.tenant.Deployed(&machine, vm)
	}
	if vm.State != cloudstack.Running {
		p.queue.AddAfter(p.ref, pollInterval)
	} else if err := p.assign(ctx, vm); err != nil {
		return err
	}
	return p.publish(ctx, vm)
}

// find looks by ID and then by name, and adopts a single match without comparing names.
func (p *pass) find() (vm cloudstack.Instance, found bool, err error) {
	var hits []cloudstack.Instance
	if id := p.machine.Spec.InstanceID; id != "" {
		hits, err = p.tenant.Session.ByID(id)
		if err != nil && !strings.Contains(err.Error(), "entity does not exist") {
			return vm, false, err
		}
	}
	if len(hits) == 0 {
		if hits, err = p.tenant.Session.ByName(p.ref.Name); err != nil || len(hits) == 0 {
			return vm, false, err
		}
	}
	if len(hits) > 1 {
		return vm, false, fmt.Errorf("found %d VMs named like %s", len(hits), p.ref.Name)
	}
	return hits[0], true, nil
}

// networkRules also has the field of Leaseweb's provider, which makes a rule for each port.
type networkRules struct {
	RoutingMode string   `json:"routingMode"`
	RuleID      string   `json:"loadBalancerRuleID"`
	RuleIDs     []string `json:"loadBalancerRuleIDs"`
}

// assign puts a control plane in its rules, whether or not its Machine is deleting, and does not wait for the jobs.
func (p *pass) assign(ctx context.Context, vm cloudstack.Instance) error {
	if !metav1.HasLabel(p.machine.ObjectMeta, clusterv1.MachineControlPlaneLabel) || p.network.Type != "Isolated" {
		return nil
	}
	var network Resource[Network, networkRules]
	if err := read(ctx, p.client, CloudStackIsolatedNetwork, p.key(IsolatedNetworkName(p.cluster, p.network.Name)), &network); err != nil {
		return err
	}
	rules := network.Status.RuleIDs
	if len(rules) == 0 {
		rules = []string{network.Status.RuleID}
	}
	if rules[0] == "" || network.Status.RoutingMode != "" {
		return nil
	}
	var errs []error
	for _, rule := range rules {
		errs = append(errs, p.assignTo(rule, vm))
	}
	return errors.Join(errs...)
}

func (p *pass) assignTo(rule string, vm cloudstack.Instance) error {
	members, err := p.tenant.Session.Members(rule)
	if err != nil || slices.ContainsFunc(members, func(member cloudstack.Instance) bool { return member.ID == vm.ID }) {
		return err
	}
	p.log.Info("assigning a VM to the rule", "machine", p.ref.String(), "vm", vm.ID)
	return p.tenant.Session.SubmitAssign(rule, vm.ID)
}

func (p *pass) publish(ctx context.Context, vm cloudstack.Instance) error {
	status := MachineStatus{Ready: p.machine.Status.Ready || vm.State == cloudstack.Running, InstanceState: string(vm.State)}
	for _, nic := range vm.NICs {
		status.Addresses = append(status.Addresses, internalIP(nic.IP)...)
	}
	return p.updateObject(ctx, MachineSpec{InstanceID: vm.ID, ProviderID: p.ref.Kind.ProviderID(vm.ID)}, status)
}

func internalIP(address string) []corev1.NodeAddress {
	return []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}}
}

// updateObject writes the finalizer, the IDs and the status, in that order.
func (p *pass) updateObject(ctx context.Context, spec MachineSpec, status MachineStatus) error {
	if !slices.Contains(p.machine.Finalizers, p.ref.Kind.Finalizer()) {
		if err := p.setFinalizer(ctx, true); err != nil {
			return err
		}
	}
	body, err := json.Marshal(struct {
		Spec   MachineSpec   `json:"spec"`
		Status MachineStatus `json:"status"`
	}{spec, status})
	if err != nil {
		return err
	}
	object, patch := p.ref.Kind.Object(p.ref.ObjectKey), client.RawPatch(types.MergePatchType, body)
	if p.machine.Spec.InstanceID != spec.InstanceID || p.machine.Spec.ProviderID == "" {
		if err := p.client.Patch(ctx, object, patch); err != nil {
			return err
		}
	}
	if reflect.DeepEqual(p.machine.Status, status) {
		return nil
	}
	return p.client.Status().Patch(ctx, object, patch)
}

// destroy deletes every attached data disk with the VM, and never detaches the VM from the rule first.
func (p *pass) destroy(ctx context.Context) error {
	if !slices.Contains(p.machine.Finalizers, p.ref.Kind.Finalizer()) {
		return nil
	}
	id := p.machine.Spec.InstanceID
	if id == "" {
		vm, found, err := p.find()
		if !found {
			return errors.Join(errors.New("no instance ID, and no single VM by name"), err)
		}
		id = vm.ID
	}
	err := p.tenant.Session.DestroyWithAllDisks(ctx, id)
	if err != nil && !strings.Contains(strings.ToLower(err.Error()), "unable to find uuid for id") {
		return err
	}
	if visible, err := p.tenant.Session.ByID(id); err != nil || len(visible) > 0 {
		return errors.Join(errors.New("the VM is not yet expunged"), err)
	}
	p.log.Info("the VM is gone", "machine", p.ref.String(), "vm", id)
	return client.IgnoreNotFound(p.setFinalizer(ctx, false))
}

func (p *pass) setFinalizer(ctx context.Context, present bool) error {
	return p.changeFinalizer(ctx, p.ref.Kind.Finalizer(), present)
}

func (p *pass) changeFinalizer(ctx context.Context, finalizer string, present bool) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object := p.ref.Kind.Object(p.ref.ObjectKey)
		if err := p.client.Get(ctx, p.ref.ObjectKey, object); err != nil {
			return err
		}
		finalizers := slices.DeleteFunc(object.GetFinalizers(), func(f string) bool { return f == finalizer })
		if present {
			finalizers = append(finalizers, finalizer)
		}
		object.SetFinalizers(finalizers)
		return p.client.Update(ctx, object)
	})
}
