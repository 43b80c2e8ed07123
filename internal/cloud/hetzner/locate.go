package hetzner

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// detail is an Instance's Detail.
type detail struct {
	// Number is a cloud server's ID or a dedicated server's number, by Infra's kind. The two may collide.
	Number  int64              `json:"number"`
	Infra   teardown.ObjectRef `json:"infra"`
	Machine string             `json:"machine"`
	// Cluster is the HetznerCluster's name.
	Cluster string     `json:"cluster"`
	Keys    secretKeys `json:"keys"`
	// Balancer is kept for worker machines too: a token that sees it is of the right project.
	Balancer int64  `json:"balancer,omitempty"`
	Port     int    `json:"port,omitempty"`
	Family   string `json:"family,omitempty"`
	Host     string `json:"host,omitempty"`
}

func decimal(id int64) string { return strconv.FormatInt(id, 10) }

func instanceID(kind string, number int64) string {
	if kind == metalKind {
		return "bm-" + decimal(number)
	}
	return decimal(number)
}

func providerIDPrefixes(kind string) []string {
	if kind == metalKind {
		return []string{"hcloud://bm-", "hrobot://"}
	}
	return []string{"hcloud://"}
}

// parseProviderID returns 0 for anything but this kind's own forms.
func parseProviderID(kind, providerID string) int64 {
	for _, prefix := range providerIDPrefixes(kind) {
		digits, prefixed := strings.CutPrefix(providerID, prefix)
		if number, err := strconv.ParseInt(digits, 10, 64); prefixed && err == nil && number > 0 && decimal(number) == digits {
			return number
		}
	}
	return 0
}

// Locate implements cloud.Provider.
func (p Provider) Locate(ctx context.Context, m teardown.Machine) (teardown.Instance, error) {
	infra, found, err := kube.Get[infraMachine](ctx, p.management, m.Infra.Ref, version)
	if err != nil {
		return teardown.Instance{}, err
	}
	if !found && !m.Infra.Gone {
		return teardown.Instance{}, teardown.ErrChanged
	}
	if err := refuseRemediation(m, infra); err != nil {
		return teardown.Instance{}, err
	}
	number, err := p.agreedNumber(m, infra)
	if err != nil || number == 0 {
		return teardown.Instance{NoID: m.Infra.Ref.String() + " has no provider ID"}, err
	}
	var cluster hetznerCluster
	var clusterFound bool
	if m.Cluster.Infra.Name != "" {
		if cluster, clusterFound, err = kube.Get[hetznerCluster](ctx, p.management, m.Cluster.Infra, version); err != nil {
			return teardown.Instance{}, err
		}
	}
	secret := cluster.Spec.Secret
	switch {
	case !found && (!clusterFound || p.kind == metalKind):
		return teardown.Instance{NoID: m.Infra.Ref.String() + " was gone before decom could read it"}, nil
	case !clusterFound:
		return teardown.Instance{}, teardown.Block(teardown.ReasonBadInput, "the HetznerCluster of "+m.Infra.Ref.String()+" does not exist",
			"restore it, or correct the Cluster's spec.infrastructureRef")
	case secret.Name == "" || secret.Key.Token == "":
		return teardown.Instance{}, teardown.Block(teardown.ReasonBadInput, m.Cluster.Infra.String()+" names no token",
			"set its spec.hetznerSecretRef.name and spec.hetznerSecretRef.key.hcloudToken")
	}

	// The provider ignores the annotation's namespace, and so does decom.
	hostName := infra.Metadata.Annotations[hostAnnotation]
	d := detail{
		Number: number, Infra: m.Infra.Ref, Machine: m.Target.Name, Cluster: m.Cluster.Infra.Name, Keys: secret.Key,
		Balancer: cluster.Status.Balancer.ID, Port: cluster.Spec.Endpoint.Port, Family: cluster.Spec.Balancer.Family,
		Host: hostName[strings.LastIndex(hostName, "/")+1:],
	}
	instance := teardown.Instance{ID: instanceID(p.kind, number), Scope: teardown.Scope{Credentials: kube.SecretRef(m.Target.Namespace, secret.Name)}}
	instance.Rented = p.kind == metalKind
	// A deleting machine gives its host up, and its load balancer is still checked afterwards.
	hostless := p.kind == metalKind && m.ControlPlane && infra.Metadata.DeletionTimestamp == nil
	if hostless && d.Host != "" {
		_, hostFound, err := kube.Get[host](ctx, p.management, hostRef(m.Infra.Ref.Namespace, d.Host), version)
		if err != nil {
			return teardown.Instance{}, err
		}
		hostless = !hostFound
	}
	switch enabled := cluster.Spec.Balancer.Enabled; {
	case !m.ControlPlane:
		instance.NoBalancer = "a worker machine is in no API load balancer"
	case enabled != nil && !*enabled || d.Balancer == 0:
		instance.NoBalancer = m.Cluster.Infra.String() + " has no load balancer"
	case hostless:
		instance.NoBalancer = m.Infra.Ref.String() + " has no host, so decom cannot tell which IP targets are its own"
	default:
		instance.Balancers = []teardown.Balancer{{ID: decimal(d.Balancer)}}
	}
	// Neighbours are whole provider IDs, since a cluster may mix both kinds.
	for _, peer := range m.Peers {
		if peer.ProviderID != "" {
			instance.Neighbours = append(instance.Neighbours, peer.ProviderID)
		}
	}
	slices.Sort(instance.Neighbours)
	instance.Detail, err = json.Marshal(d)
	return instance, err
}

// agreedNumber returns the one number that both provider IDs name, or 0 if neither is set.
func (p Provider) agreedNumber(m teardown.Machine, infra infraMachine) (agreed int64, _ error) {
	for _, field := range []struct{ owner, value string }{
		{m.Infra.Ref.String(), infra.Spec.ProviderID}, {"Machine " + m.Target.String(), m.ProviderID},
	} {
		number := parseProviderID(p.kind, field.value)
		switch {
		case field.value == "":
		case number == 0:
			return 0, teardown.Block(teardown.ReasonBadInput,
				fmt.Sprintf("spec.providerID %q of %s is not one that a %s can have", teardown.Clip(field.value, 80), field.owner, p.kind),
				"set it to "+providerIDPrefixes(p.kind)[0]+"<number>")
		case number != cmp.Or(agreed, number):
			return 0, teardown.Block(teardown.ReasonIdentity,
				fmt.Sprintf("spec.providerID of %s names server %d, but %s names server %d", field.owner, number, m.Infra.Ref, agreed),
				"make both name this machine's server")
		default:
			agreed = number
		}
	}
	return agreed, nil
}
