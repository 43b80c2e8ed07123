package cloudstack

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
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

// placement is the instance's Detail.
type placement struct {
	// Account and Domain say whose project the Scope names.
	Account    string `json:"account,omitempty"`
	Domain     string `json:"domain,omitempty"`
	CKSCluster string `json:"cksCluster,omitempty"`
}

type failureDomainSpec struct {
	Account     string `json:"account"`
	Domain      string `json:"domain"`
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
	// LoadBalancerRuleIDs is set by Leaseweb's provider, which makes a rule for each port.
	LoadBalancerRuleIDs []string `json:"loadBalancerRuleIDs"`
	RoutingMode         string   `json:"routingMode"`
}

type withSpec[Spec any] struct {
	Metadata struct {
		Finalizers []string `json:"finalizers"`
	} `json:"metadata"`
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
	case id == "", found && infra.Spec.InstanceID == "" && infra.Spec.ProviderID == "":
		// CloudStack cannot show whose a VM is, so a provider ID that only the Machine has is not enough.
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
	if instance.Detail, err = p.detail(ctx, m, domain.Spec, infra.Metadata.Finalizers); err != nil {
		return teardown.Instance{}, err
	}
	instance.Balancers, instance.NoBalancer, err = p.balancerRules(ctx, m, domain.Spec)
	return instance, err
}

// detail encodes the machine's placement, which most machines do not need.
func (p Provider) detail(ctx context.Context, m teardown.Machine, domain failureDomainSpec, finalizers []string) (_ json.RawMessage, err error) {
	var where placement
	if domain.Project != "" {
		where.Account, where.Domain = domain.Account, domain.Domain
	}
	if where.CKSCluster, err = p.cksCluster(ctx, m, finalizers); err != nil || where == (placement{}) {
		return nil, err
	}
	return json.Marshal(where)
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

// balancerRules returns the rules that the machine belongs in, or else why there are none.
func (p Provider) balancerRules(ctx context.Context, m teardown.Machine, domain failureDomainSpec) (rules []teardown.Balancer, why string, err error) {
	network := domain.Zone.Network
	switch {
	case !m.ControlPlane:
		return nil, "a worker machine is in no API load balancer", nil
	case network.Type != "Isolated":
		return nil, fmt.Sprintf("network %q is not isolated, so it has no load balancer", network.Name), nil
	}
	ref := teardown.ObjectRef{Group: group, Kind: "CloudStackIsolatedNetwork", Namespace: m.Target.Namespace, Name: networkObjectName(m.Target.Cluster, network.Name)}
	isolated, found, err := kube.Get[struct {
		Status networkStatus `json:"status"`
	}](ctx, p.management, ref, version)
	switch {
	case err != nil:
		return nil, "", err
	case !found:
		return nil, ref.String() + " is gone", nil
	case isolated.Status.RoutingMode != "":
		return nil, fmt.Sprintf("network %q is routed, so it has no load balancer", network.Name), nil
	}
	for _, id := range append([]string{isolated.Status.LoadBalancerRuleID}, isolated.Status.LoadBalancerRuleIDs...) {
		if rule := (teardown.Balancer{ID: id}); id != "" && !slices.Contains(rules, rule) {
			rules = append(rules, rule)
		}
	}
	if len(rules) == 0 {
		return nil, ref.String() + " has no load-balancer rule", nil
	}
	return rules, "", nil
}

func networkObjectName(cluster, network string) string {
	return strings.TrimSuffix(notInKubeName.ReplaceAllString(cluster+"-"+strings.ToLower(network), "-"), "-")
}
