// Package installed finds out which machine APIs a cluster has, and offers them as one.
package installed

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

// family is a machine API that decom has an adapter for.
type family struct {
	api            teardown.MachineAPI
	group, version string
	connect        func(context.Context, *rest.Config, client.WithWatch) (machines.Adapter, error)
}

func families() []family {
	return []family{
		{teardown.ClusterAPI, capi.Group, "v1beta2", capi.Connect},
		{teardown.OpenShift, openshift.Group, "v1beta1", openshift.Connect},
		{teardown.Gardener, gardener.Group, "v1alpha1", gardener.Connect},
	}
}

type member struct {
	family
	machines.Adapter
}

// Set passes each call to the adapter of the Machine or cluster that it concerns.
type Set struct {
	members []member
	client  client.Reader
}

// Connect returns the machine APIs that are installed now, and an uncached client for their cluster.
func Connect(ctx context.Context, config *rest.Config) (*Set, client.WithWatch, error) {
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
	set := &Set{client: c}
	for _, family := range families() {
		if !slices.ContainsFunc(served.Groups, func(g metav1.APIGroup) bool { return g.Name == family.group }) {
			continue
		}
		adapter, err := family.connect(ctx, config, c)
		if err != nil {
			return nil, nil, err
		}
		set.members = append(set.members, member{family, adapter})
	}
	if len(set.members) == 0 {
		return nil, nil, fmt.Errorf("the cluster at %s has neither OpenShift's nor Gardener's Machines, and has no CRD machines.cluster.x-k8s.io. "+
			"Fix: install Cluster API v1.11 or later there, or point --kubeconfig at the management cluster", config.Host)
	}
	return set, c, nil
}

// permitted leaves out a machine API whose Machines this account may not list, as long as another remains. A
// management cluster that itself runs on OpenShift has two, and decom is usually meant for one.
func (s *Set) permitted(ctx context.Context, namespace string) []member {
	if len(s.members) < 2 {
		return s.members
	}
	allowed := slices.DeleteFunc(slices.Clone(s.members), func(m member) bool {
		list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: m.group + "/" + m.version, Kind: "MachineList"}}
		return apierrors.IsForbidden(s.client.List(ctx, list, client.InNamespace(namespace), client.Limit(1)))
	})
	if len(allowed) == 0 {
		return s.members
	}
	return allowed
}

// APIs returns the machine APIs that were found.
func (s *Set) APIs() []teardown.MachineAPI {
	var apis []teardown.MachineAPI
	for _, m := range s.members {
		apis = append(apis, m.api)
	}
	return apis
}

// Adapter returns the adapter of one machine API.
func (s *Set) Adapter(api teardown.MachineAPI) (machines.Adapter, error) {
	for _, m := range s.members {
		if m.api == api {
			return m.Adapter, nil
		}
	}
	return nil, teardown.Block(teardown.ReasonBadInput, "this Machine's machine API was not installed when the worker started",
		"restart the workers, and check that they use the starter's management cluster")
}
