package hetzner

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

const (
	hostKind       = "HetznerBareMetalHost"
	hostAnnotation = group + "/" + hostKind
)

// infraMachine is either kind of machine.
type infraMachine struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		ProviderID string `json:"providerID"`
	} `json:"spec"`
	Status struct {
		BootState  string      `json:"bootState"`
		Conditions []condition `json:"conditions"`
	} `json:"status"`
}

type condition struct {
	Type   string `json:"type"`
	Status string `json:"status"`
	Reason string `json:"reason"`
}

// secretKeys are the names of a Secret's keys, not their values.
type secretKeys struct {
	Token         string `json:"hcloudToken"`
	RobotUser     string `json:"hetznerRobotUser,omitempty"`
	RobotPassword string `json:"hetznerRobotPassword,omitempty"`
}

type hetznerCluster struct {
	Spec struct {
		Secret struct {
			Name string     `json:"name"`
			Key  secretKeys `json:"key"`
		} `json:"hetznerSecretRef"`
		Endpoint struct {
			Port int `json:"port"`
		} `json:"controlPlaneEndpoint"`
		Balancer struct {
			Enabled *bool  `json:"enabled"`
			Family  string `json:"targetAddressFamily"`
		} `json:"controlPlaneLoadBalancer"`
	} `json:"spec"`
	Status struct {
		Balancer struct {
			ID int64 `json:"id"`
		} `json:"controlPlaneLoadBalancer"`
	} `json:"status"`
}

type host struct {
	Spec struct {
		ServerID    int64              `json:"serverID"`
		Consumer    teardown.ObjectRef `json:"consumerRef"`
		Maintenance bool               `json:"maintenanceMode"`
		Status      struct {
			State     string `json:"provisioningState"`
			ErrorType string `json:"errorType"`
			IPv4      string `json:"ipv4"`
			IPv6      string `json:"ipv6"`
		} `json:"status"`
	} `json:"spec"`
}

func (h host) names(machine teardown.ObjectRef) bool {
	c := h.Spec.Consumer
	return c.Name == machine.Name && c.Namespace == machine.Namespace && (c.UID == "" || machine.UID == "" || c.UID == machine.UID)
}

func hostRef(namespace, name string) teardown.ObjectRef {
	return teardown.ObjectRef{Group: group, Kind: hostKind, Namespace: namespace, Name: name}
}

// list returns nothing for a kind that is not installed.
func (s *session) list(ctx context.Context, kind string) ([]unstructured.Unstructured, error) {
	all, namespace := &unstructured.UnstructuredList{}, s.detail.Infra.Namespace
	all.SetGroupVersionKind(schema.GroupVersionKind{Group: group, Version: version, Kind: kind + "List"})
	if err := s.management.List(ctx, all, client.InNamespace(namespace)); err != nil && !meta.IsNoMatchError(err) {
		return nil, kube.Failed("listing the "+kind+"s of namespace "+namespace, err)
	}
	return all.Items, nil
}

// yieldToRival blocks the remediation of a Machine that the provider remediates itself. A reboot would be the
// second, and a hand-over would have it replaced in the middle of the first.
func (s *session) yieldToRival(ctx context.Context, kind string) error {
	requests, err := s.list(ctx, kind)
	for _, request := range requests {
		if slices.ContainsFunc(request.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return o.Kind == "Machine" && o.Name == s.detail.Machine }) {
			return teardown.Block(teardown.ReasonBadInput, "the provider's own "+kind+" "+request.GetName()+" exists for this Machine, so decom leaves it alone",
				"point the Machine's health checks at decom's template or at the provider's, not at both")
		}
	}
	return err
}

// refuseRemediation blocks the remediation of a machine that Hetzner refused to create, since a replacement would fail alike.
func refuseRemediation(m teardown.Machine, infra infraMachine) error {
	if m.Deleting() || m.Infra.Going() ||
		!slices.Contains(infra.Status.Conditions, condition{"ServerCreateSucceeded", "False", "ServerCreateFailedIrrecoverableError"}) {
		return nil
	}
	return teardown.Block(teardown.ReasonBadInput, m.Infra.Ref.String()+" has an irrecoverable error, which a replacement would have too",
		"correct what its condition ServerCreateSucceeded names in the machine template, then delete the Machine")
}
