// Package openshift adapts OpenShift's Machine API, and reads its etcd operator.
package openshift

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/machines/base"
	"github.com/decom/decom/internal/teardown"
)

const (
	// Group is the API group whose presence shows that it is installed.
	Group = "machine.openshift.io"
	// Namespace is the only one whose Machines the Machine API serves. One elsewhere is nobody's machine, and must
	// have no say in the cluster's etcd.
	Namespace = "openshift-machine-api"
	// machineWebhook validates the whole providerSpec at every edit of a Machine, whatever the edit is about.
	machineWebhook = "validation.machine.machine.openshift.io"
)

// API implements machines.Adapter.
type API struct{ base.Namespaced }

// Connect returns the adapter. c reads the cluster uncached.
func Connect(_ context.Context, config *rest.Config, c client.WithWatch) (machines.Adapter, error) {
	return &API{base.NewNamespaced(config, c, base.Definition{
		Kind: schema.GroupVersionKind{Group: Group, Version: "v1beta1", Kind: "Machine"},
		API:  teardown.OpenShift, Namespace: Namespace, Describe: describe, Apply: applyHooks,
	})}, nil
}

// Read implements machines.API.
func (a *API) Read(ctx context.Context, target teardown.Target) (teardown.Machine, error) {
	if target.Namespace != Namespace {
		return teardown.Machine{Target: target, Gone: true, Cluster: teardown.Cluster{Gone: true}}, nil
	}
	m, err := a.Namespaced.Read(ctx, target)
	if err != nil {
		return m, err
	}
	// Deleting the Namespace deletes every Machine of a cluster that is meant to live, so it waives no guard.
	m.Cluster.Deleting = false
	var masters masters
	if _, err := machines.ListPeers(ctx, m, func(ctx context.Context, options ...client.ListOption) (_ []teardown.Peer, err error) {
		masters, err = a.masters(ctx, options...)
		return masters.peers, err
	}); err != nil {
		return m, err
	}
	m.Peers = slices.DeleteFunc(masters.peers, func(p teardown.Peer) bool { return !m.Gone && p.Name == target.Name })
	if m.ControlPlane || m.Gone {
		m.OpenShift.Operator = a.readOperator(ctx, masters)
		m.Cluster.ExternalEtcd = m.OpenShift.Operator.HandedOver
	}
	return m, nil
}

// Edit implements machines.API. decom adds no hook to a deleting Machine, so the Machine webhook can only object to the
// providerSpec, as after an upgrade that made its rules stricter.
func (a *API) Edit(ctx context.Context, m *teardown.Machine, edit machines.Edit) error {
	err := a.Namespaced.Edit(ctx, m, edit)
	if refusal := kube.Refused(err); refusal != nil && refusal.DeniedBy == machineWebhook {
		return teardown.Block(teardown.ReasonManagementAPI, teardown.Cause(err), fmt.Sprintf(
			"correct that in spec.providerSpec with `oc edit machines.%s -n %s %s`; until then OpenShift lets nobody add or remove a hook or an annotation",
			Group, m.Target.Namespace, m.Target.Name))
	}
	return err
}

// Workload implements machines.API. A Machine is in the same cluster as its Node.
func (a *API) Workload(context.Context, teardown.Target) (*rest.Config, error) {
	return kube.Unshared(a.Config), nil
}

// OptedIn implements machines.Clusters.
func (a *API) OptedIn(ctx context.Context, namespace string) ([]teardown.ClusterRef, error) {
	if !a.Covers(namespace) {
		return nil, nil
	}
	cluster, err := a.readNamespace(ctx)
	if err != nil || cluster.Mode != teardown.ModeEnforce {
		return nil, err
	}
	return []teardown.ClusterRef{{Namespace: Namespace, Name: Namespace, UID: cluster.Cluster.UID, API: teardown.OpenShift}}, nil
}

// ReadControlPlane implements machines.Clusters.
func (a *API) ReadControlPlane(ctx context.Context, ref teardown.ClusterRef) (teardown.ControlPlane, error) {
	controlPlane, err := a.readNamespace(ctx)
	if err != nil || ref.Namespace != Namespace || ref.UID != controlPlane.Cluster.UID {
		return teardown.ControlPlane{Cluster: teardown.Cluster{Gone: err == nil}}, err
	}
	masters, err := a.masters(ctx)
	if err != nil {
		return teardown.ControlPlane{}, err
	}
	controlPlane.Machines, controlPlane.Operator = masters.peers, a.readOperator(ctx, masters)
	return controlPlane, nil
}

func (a *API) readNamespace(ctx context.Context) (teardown.ControlPlane, error) {
	outsider := teardown.Machine{Target: teardown.Target{Namespace: Namespace}}
	err := base.ReadNamespace(ctx, a.Client, &outsider)
	return teardown.ControlPlane{Cluster: outsider.Cluster, Mode: outsider.Mode}, err
}
