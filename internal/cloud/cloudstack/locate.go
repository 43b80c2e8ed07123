package cloudstack

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

const providerIDPrefix = "cloudstack:///"

type machineSpec struct {
	InstanceID        string            `json:"instanceID"`
	ProviderID        string            `json:"providerID"`
	FailureDomainName string            `json:"failureDomainName"`
	DiskOffering      teardown.DiskKind `json:"diskOffering"`
}

type failureDomainSpec struct {
	Project     string `json:"project"`
	ACSEndpoint struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
	} `json:"acsEndpoint"`
	Zone struct {
		Network struct {
			Name string `json:"name"`
			Type string `json:"type"`
		} `json:"network"`
	} `json:"zone"`
}

type networkStatus struct {
	LoadBalancerRuleID string `json:"loadBalancerRuleID"`
	RoutingMode        string `json:"routingMode"`
}

type withSpec[Spec any] struct {
	Spec Spec `json:"spec"`
}

// Locate implements cloud.Provider.
func (p Provider) Locate(ctx context.Context, m teardown.Machine) (teardown.Instance, error) {
	infra, found, err := kube.Get[withSpec[machineSpec]](ctx, p.management, m.Infra.Ref, version)
	if err != nil {
		return teardown.Instance{}, err
	}
	if !found && !m.Infra.Gone {
		return teardown.Instance{}, teardown.ErrChanged
	}
	id, err := instanceID(m, infra.Spec)
	domainName := cmp.Or(infra.Spec.FailureDomainName, m.FailureDomain)
	switch {
	case err != nil:
		return teardown.Instance{}, err
	case id == "":
		// VM names repeat across clusters, so none is ever looked up.
		return teardown.Instance{NoID: m.Infra.Ref.String() + " has no instance ID"}, nil
	case !found && domainName == "":
		return teardown.Instance{NoID: m.Infra.Ref.String() + " was gone before decom could read it"}, nil
	}

	sum := md5.Sum([]byte(domainName + m.Target.Cluster))
	domainRef := teardown.ObjectRef{Group: group, Kind: "CloudStackFailureDomain", Namespace: m.Target.Namespace, Name: hex.EncodeToString(sum[:])}
	domain, domainFound, err := kube.Get[withSpec[failureDomainSpec]](ctx, p.management, domainRef, version)
	endpoint := domain.Spec.ACSEndpoint
	switch {
	case err != nil:
		return teardown.Instance{}, err
	case !domainFound && !found:
		return teardown.Instance{NoID: m.Infra.Ref.String() + " and its failure domain were gone before decom could read them"}, nil
	case !domainFound:
		return teardown.Instance{}, teardown.Block(teardown.ReasonBadInput,
			fmt.Sprintf("%s, for failure domain %q of %s, does not exist", domainRef, domainName, m.Infra.Ref),
			"restore it, or correct the machine's spec.failureDomainName")
	case endpoint.Name == "":
		return teardown.Instance{}, teardown.Block(teardown.ReasonBadInput, domainRef.String()+" names no Secret", "set its spec.acsEndpoint.name")
	}

	instance := teardown.Instance{ID: id, OwnDisk: infra.Spec.DiskOffering, Scope: teardown.Scope{
		Credentials: kube.SecretRef(cmp.Or(endpoint.Namespace, m.Target.Namespace), endpoint.Name), Project: domain.Spec.Project,
	}}
	for _, peer := range m.Peers {
		if neighbour, ok := parseProviderID(peer.ProviderID); ok {
			instance.Neighbours = append(instance.Neighbours, neighbour)
		}
	}
	rule, why, err := p.balancerRule(ctx, m, domain.Spec)
	if instance.NoBalancer = why; rule != "" {
		instance.Balancers = []teardown.Balancer{{ID: rule}}
	}
	return instance, err
}

// instanceID returns the one ID that all three fields agree on, or "" if none is set.
func instanceID(m teardown.Machine, infra machineSpec) (string, error) {
	id := infra.InstanceID
	if id != "" && !isUUID(id) {
		return "", teardown.Block(teardown.ReasonBadInput,
			fmt.Sprintf("spec.instanceID %q of %s is not a UUID", teardown.Clip(id, 80), m.Infra.Ref), "set it to the VM's ID")
	}
	for _, field := range []struct{ owner, value string }{
		{m.Infra.Ref.String(), infra.ProviderID}, {"Machine " + m.Target.String(), m.ProviderID},
	} {
		parsed, ok := parseProviderID(field.value)
		switch {
		case field.value == "":
		case !ok:
			return "", teardown.Block(teardown.ReasonBadInput,
				fmt.Sprintf("spec.providerID %q of %s is malformed", teardown.Clip(field.value, 80), field.owner),
				"set it to "+providerIDPrefix+"<instance ID>")
		case id != "" && !strings.EqualFold(parsed, id):
			return "", teardown.Block(teardown.ReasonIdentity,
				fmt.Sprintf("spec.providerID of %s names VM %s, but %s names VM %s", field.owner, parsed, m.Infra.Ref, id),
				"make both name the VM that is to be destroyed")
		default:
			id = parsed
		}
	}
	return strings.ToLower(id), nil
}

var (
	uuidForm      = regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`)
	notInKubeName = regexp.MustCompile(`[^a-z0-9-]+`)
)

func isUUID(text string) bool { return uuidForm.MatchString(text) }

func parseProviderID(providerID string) (string, bool) {
	id, prefixed := strings.CutPrefix(providerID, providerIDPrefix)
	return strings.ToLower(id), prefixed && isUUID(id)
}

// balancerRule returns the rule that the machine belongs in, or else why there is none.
func (p Provider) balancerRule(ctx context.Context, m teardown.Machine, domain failureDomainSpec) (rule, why string, err error) {
	network := domain.Zone.Network
	switch {
	case !m.ControlPlane:
		return "", "a worker machine is in no API load balancer", nil
	case network.Type != "Isolated":
		return "", fmt.Sprintf("network %q is not isolated, so it has no load balancer", network.Name), nil
	}
	ref := teardown.ObjectRef{Group: group, Kind: "CloudStackIsolatedNetwork", Namespace: m.Target.Namespace, Name: networkObjectName(m.Target.Cluster, network.Name)}
	isolated, found, err := kube.Get[struct {
		Status networkStatus `json:"status"`
	}](ctx, p.management, ref, version)
	switch {
	case err != nil:
		return "", "", err
	case !found:
		return "", ref.String() + " is gone", nil
	case isolated.Status.RoutingMode != "":
		return "", fmt.Sprintf("network %q is routed, so it has no load balancer", network.Name), nil
	case isolated.Status.LoadBalancerRuleID == "":
		return "", ref.String() + " has no load-balancer rule", nil
	}
	return isolated.Status.LoadBalancerRuleID, "", nil
}

func networkObjectName(cluster, network string) string {
	return strings.TrimSuffix(notInKubeName.ReplaceAllString(cluster+"-"+strings.ToLower(network), "-"), "-")
}
