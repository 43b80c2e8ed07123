// Package registry finds out which machine APIs a cluster has, and offers them as one.
package registry

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/machines/capi"
	"github.com/decom/decom/internal/machines/gardener"
	"github.com/decom/decom/internal/machines/openshift"
	"github.com/decom/decom/internal/teardown"
)

// machineAPI is a machine API that decom has an adapter for.
type machineAPI struct {
	api            teardown.MachineAPI
	group, version string
	connect        func(context.Context, *rest.Config, client.WithWatch) (machines.Adapter, error)
}

func supported() []machineAPI {
	return []machineAPI{
		{teardown.ClusterAPI, capi.Group, "v1beta2", capi.Connect},
		{teardown.OpenShift, openshift.Group, "v1beta1", openshift.Connect},
		{teardown.Gardener, gardener.Group, "v1alpha1", gardener.Connect},
	}
}

// entry is an installed machine API, with its adapter.
type entry struct {
	machineAPI
	machines.Adapter
}

// Registry passes each call to the adapter of the Machine or cluster that it concerns.
type Registry struct {
	entries []entry
	client  client.Reader
}

// Connect returns the machine APIs that are installed now, and an uncached client for their cluster.
func Connect(ctx context.Context, config *rest.Config) (*Registry, client.WithWatch, error) {
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, nil, fmt.Errorf("the kubeconfig for %s cannot be used: %w", config.Host, err)
	}
	var served metav1.APIGroupList
	if err := server.RESTClient().Get().AbsPath("/apis").Do(ctx).Into(&served); err != nil {
		return nil, nil, fmt.Errorf("cannot reach the management cluster at %s: %w. Fix: point --kubeconfig or KUBECONFIG at it", config.Host, err)
	}
	c, err := kube.NewClient(config)
	if err != nil {
		return nil, nil, err
	}
	r := &Registry{client: c}
	for _, api := range supported() {
		if !slices.ContainsFunc(served.Groups, func(g metav1.APIGroup) bool { return g.Name == api.group }) {
			continue
		}
		adapter, err := api.connect(ctx, config, c)
		if err != nil {
			return nil, nil, err
		}
		r.entries = append(r.entries, entry{api, adapter})
	}
	if len(r.entries) == 0 {
		return nil, nil, fmt.Errorf("the cluster at %s has neither OpenShift's nor Gardener's Machines, and has no CRD machines.cluster.x-k8s.io. "+
			"Fix: install Cluster API v1.11 or later there, or point --kubeconfig at the management cluster", config.Host)
	}
	return r, c, nil
}

// listable leaves out a machine API whose Machines this account may not list, as long as another remains. A
// management cluster that itself runs on OpenShift has two, and decom is usually meant for one.
func (r *Registry) listable(ctx context.Context, namespace string) []entry {
	if len(r.entries) < 2 {
		return r.entries
	}
	allowed := slices.DeleteFunc(slices.Clone(r.entries), func(e entry) bool {
		list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: e.group + "/" + e.version, Kind: "MachineList"}}
		return apierrors.IsForbidden(r.client.List(ctx, list, client.InNamespace(namespace), client.Limit(1)))
	})
	if len(allowed) == 0 {
		return r.entries
	}
	return allowed
}

// APIs returns the machine APIs that were found.
func (r *Registry) APIs() []teardown.MachineAPI {
	var apis []teardown.MachineAPI
	for _, e := range r.entries {
		apis = append(apis, e.api)
	}
	return apis
}

// Permitted returns the machine APIs that All would list, each by itself, for a caller that goes on when one fails.
func (r *Registry) Permitted(ctx context.Context, namespace string) map[teardown.MachineAPI]machines.API {
	apis := map[teardown.MachineAPI]machines.API{}
	for _, e := range r.listable(ctx, namespace) {
		apis[e.api] = e.Adapter
	}
	return apis
}

// lookup returns the adapter of one machine API.
func (r *Registry) lookup(api teardown.MachineAPI) (machines.Adapter, error) {
	for _, e := range r.entries {
		if e.api == api {
			return e.Adapter, nil
		}
	}
	return nil, teardown.Block(teardown.ReasonBadInput, "this Machine's machine API was not installed when the worker started",
		"restart the workers, and check that they use the starter's management cluster")
}
