package provider

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// instanceID is the end of the provider ID, or "".
func (p *pass) instanceID() string {
	id := p.machine.Spec.ProviderID
	return id[strings.LastIndex(id, "/")+1:]
}

// ensureLaunched returns the owning Machine and the ID of its VM, or no ID if there is nothing to do yet.
// Unlike CAPC, CAPA and CAPH never make a second VM for a machine that has a provider ID.
func (p *pass) ensureLaunched(ctx context.Context) (_ *clusterv1.Machine, id string, _ error) {
	i := slices.IndexFunc(p.machine.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "Machine" })
	if i < 0 || metav1.HasAnnotation(p.machine.ObjectMeta, StuckAnnotation) {
		return nil, "", nil
	}
	owner := &clusterv1.Machine{}
	if err := p.client.Get(ctx, p.key(p.machine.OwnerReferences[i].Name), owner); err != nil {
		return nil, "", client.IgnoreNotFound(err)
	}
	id = p.instanceID()
	if id == "" && hasBootstrapData(owner) {
		id = p.tenant.Launch(owner)
	}
	return owner, id, nil
}

func (p *pass) isControlPlane() bool {
	return metav1.HasLabel(p.machine.ObjectMeta, clusterv1.MachineControlPlaneLabel)
}

// removeFinalizer lets the InfraMachine's deletion finish, and logs why.
func (p *pass) removeFinalizer(ctx context.Context, why string) error {
	p.log.Info("removing the finalizer", "machine", p.ref.String(), "why", why)
	return client.IgnoreNotFound(p.setFinalizer(ctx, false))
}
