package aws

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

var (
	instanceIDForm = regexp.MustCompile(`^i-[0-9a-f]{8,32}$`)
	// A region becomes part of a host name.
	regionForm = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+$`)
)

// placement is the Detail of an Instance.
type placement struct {
	Region string `json:"region"`
	// Namespace and Machine name the Machine, and Cluster is the name in the ownership tag.
	Namespace string `json:"namespace"`
	Machine   string `json:"machine"`
	Cluster   string `json:"cluster"`
	// ClassicPrimary means that the first balancer is a classic one.
	ClassicPrimary bool `json:"classicPrimary,omitempty"`
	// UserNICs are spec.networkInterfaces. If the AWSMachine was never read, any interface may be among them.
	UserNICs        []string `json:"userNICs,omitempty"`
	UserNICsUnknown bool     `json:"userNICsUnknown,omitempty"`
	// Established means that the instance got past its launch, during which EC2 may not list it yet.
	Established bool `json:"established,omitempty"`
	// Leaving means that the machine will never be attached again.
	Leaving bool `json:"leaving,omitempty"`

	// OpenShift means that OpenShift's provider launched the instance, and tagged it in its own way.
	OpenShift bool `json:"openShift,omitempty"`
	// Classics is how many of the first balancers are classic ones, where there can be several.
	Classics int `json:"classics,omitempty"`
	// Addresses are those by which a target group of type ip can have the instance.
	Addresses []string `json:"addresses,omitempty"`
}

func (p placement) isClassic(balancer int) bool {
	return balancer < p.Classics || balancer == 0 && p.ClassicPrimary
}

// ownership returns the key of the tag that the cluster's own resources have as "owned", and the Machine's tag.
func (p placement) ownership() (clusterKey, machineKey, machineValue string) {
	if p.OpenShift {
		return "kubernetes.io/cluster/" + p.Cluster, "Name", p.Machine
	}
	return clusterTagPrefix + p.Cluster, machineTag, p.Namespace + "/" + p.Machine
}

func (p placement) valid() bool {
	return regionForm.MatchString(p.Region) && p.Namespace != "" && p.Machine != "" && p.Cluster != ""
}

type awsMachine struct {
	Spec struct {
		ProviderID        string   `json:"providerID"`
		InstanceID        string   `json:"instanceID"`
		NetworkInterfaces []string `json:"networkInterfaces"`
	} `json:"spec"`
	Status struct {
		InstanceState string `json:"instanceState"`
	} `json:"status"`
}

type reference struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

type balancerSpec struct {
	Name string `json:"name"`
	Type string `json:"loadBalancerType"`
}

type balancerStatus struct {
	Name string `json:"name"`
	ARN  string `json:"arn"`
}

// awsCluster is an AWSCluster or an AWSManagedControlPlane.
type awsCluster struct {
	Metadata struct {
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Region         string        `json:"region"`
		IdentityRef    reference     `json:"identityRef"`
		EKSClusterName string        `json:"eksClusterName"`
		Primary        balancerSpec  `json:"controlPlaneLoadBalancer"`
		Secondary      *balancerSpec `json:"secondaryControlPlaneLoadBalancer"`
	} `json:"spec"`
	Status struct {
		Network struct {
			Primary   balancerStatus `json:"apiServerElb"`
			Secondary balancerStatus `json:"secondaryAPIServerELB"`
		} `json:"networkStatus"`
	} `json:"status"`
}

// Locate implements cloud.Provider.
func (p *Provider) Locate(ctx context.Context, m teardown.Machine) (teardown.Instance, error) {
	infra, found, err := kube.Get[awsMachine](ctx, p.management, m.Infra.Ref, version)
	if err != nil {
		return teardown.Instance{}, err
	}
	if !found && !m.Infra.Gone {
		return teardown.Instance{}, teardown.ErrChanged
	}
	id, err := instanceID(m, infra)
	if err != nil {
		return teardown.Instance{}, err
	}
	if id == "" {
		// The provider may be about to launch one, so none is ever looked up by its tags.
		return teardown.Instance{NoID: m.Infra.Ref.String() + " has no instance ID"}, nil
	}
	ref, err := p.clusterRef(ctx, m)
	if err != nil {
		return teardown.Instance{}, err
	}
	cluster, clusterFound := awsCluster{}, false
	if ref.Name != "" {
		cluster, clusterFound, err = kube.Get[awsCluster](ctx, p.management, ref, version)
	}
	switch {
	case err != nil:
		return teardown.Instance{}, err
	case !clusterFound && found && (ref.Name != "" || m.Cluster.Gone):
		// The provider cannot go on either, and an answer without an ID would erase the record.
		return teardown.Instance{}, teardown.Block(teardown.ReasonBadInput,
			fmt.Sprintf("the AWSCluster or AWSManagedControlPlane of %s does not exist", m.Infra.Ref), "restore it, or use `decom release`")
	case !clusterFound:
		return teardown.Instance{NoID: "its Cluster has no AWSCluster or AWSManagedControlPlane to name a region and an identity"}, nil
	case !regionForm.MatchString(cluster.Spec.Region):
		return teardown.Instance{}, teardown.Block(teardown.ReasonBadInput,
			fmt.Sprintf("spec.region %q of %s is not a region", teardown.Clip(cluster.Spec.Region, 80), ref), "write it like eu-west-1")
	}

	instance := teardown.Instance{ID: id, Scope: teardown.Scope{Credentials: identityRef(cluster.Spec.IdentityRef)}, Neighbours: neighbours(m)}
	where := placement{
		Region: cluster.Spec.Region, Namespace: m.Target.Namespace, Machine: m.Target.Name,
		Cluster:  cmp.Or(cluster.Spec.EKSClusterName, m.Target.Cluster),
		UserNICs: infra.Spec.NetworkInterfaces, UserNICsUnknown: !found,
		Established: m.NodeName != "" || infra.Status.InstanceState != "" && infra.Status.InstanceState != "pending",
		Leaving:     m.Deleting() || m.Infra.Going(),
	}
	if !m.ControlPlane || ref.Kind == eksKind {
		instance.NoBalancer = "a worker machine is in no API load balancer"
	} else if instance.Balancers, where.ClassicPrimary, err = cluster.balancers(ref, m); err != nil {
		return teardown.Instance{}, err
	} else if len(instance.Balancers) == 0 {
		instance.NoBalancer = ref.String() + " has no load balancer"
	}
	instance.Detail, err = json.Marshal(where)
	return instance, err
}

func neighbours(m teardown.Machine) (ids []string) {
	for _, peer := range m.Peers {
		if id, ok := parseProviderID(peer.ProviderID); ok {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

const eksKind = "AWSManagedControlPlane"

// clusterRef names the object that has the cluster's region and identity, or nothing.
func (p *Provider) clusterRef(ctx context.Context, m teardown.Machine) (teardown.ObjectRef, error) {
	cluster, _, err := kube.Get[struct {
		Spec struct {
			ControlPlane   reference `json:"controlPlaneRef"`
			Infrastructure reference `json:"infrastructureRef"`
		} `json:"spec"`
	}](ctx, p.management, teardown.ObjectRef{Group: "cluster.x-k8s.io", Kind: "Cluster", Namespace: m.Target.Namespace, Name: m.Target.Cluster}, "v1beta2")
	switch spec := cluster.Spec; {
	case spec.ControlPlane.Kind == eksKind:
		return teardown.ObjectRef{Group: "controlplane.cluster.x-k8s.io", Kind: eksKind, Namespace: m.Target.Namespace, Name: spec.ControlPlane.Name}, err
	case spec.Infrastructure.Kind == "AWSCluster":
		return teardown.ObjectRef{Group: group, Kind: "AWSCluster", Namespace: m.Target.Namespace, Name: spec.Infrastructure.Name}, err
	}
	return teardown.ObjectRef{}, err
}

// balancers names each balancer by its ARN, or by its name if it has none. A generated name is never derived.
func (c awsCluster) balancers(ref teardown.ObjectRef, m teardown.Machine) (all []teardown.Balancer, classicPrimary bool, _ error) {
	primary, status := c.Spec.Primary, c.Status.Network
	_, external := c.Metadata.Annotations["cluster.x-k8s.io/managed-by"]
	// Type "elb" is a gateway balancer.
	isClassic := primary.Type == "" || primary.Type == "classic"
	id := cmp.Or(status.Primary.Name, primary.Name)
	if !isClassic {
		id = cmp.Or(status.Primary.ARN, id)
	}
	switch {
	case primary.Type == "disabled":
	case id != "":
		all, classicPrimary = []teardown.Balancer{{ID: id}}, isClassic
	case !external && m.ClusterEnding() == "":
		// A status is empty for a while after a move or a restore, although the balancer exists.
		return nil, false, teardown.Block(teardown.ReasonBadInput, ref.String()+" does not name its load balancer in status.networkStatus.apiServerElb",
			"let the provider reconcile it")
	}
	if secondary := c.Spec.Secondary; secondary != nil {
		if id := cmp.Or(status.Secondary.ARN, status.Secondary.Name, secondary.Name); id != "" {
			all = append(all, teardown.Balancer{ID: id})
		}
	}
	return all, classicPrimary, nil
}

// instanceID returns the one ID that all three fields agree on, or "" if none is set.
func instanceID(m teardown.Machine, infra awsMachine) (string, error) {
	id := infra.Spec.InstanceID
	if id != "" && !instanceIDForm.MatchString(id) {
		return "", teardown.Block(teardown.ReasonBadInput,
			fmt.Sprintf("spec.instanceID %q of %s is malformed", teardown.Clip(id, 80), m.Infra.Ref), "set it to the instance's ID")
	}
	for _, field := range []struct{ owner, value string }{
		{m.Infra.Ref.String(), infra.Spec.ProviderID}, {"Machine " + m.Target.String(), m.ProviderID},
	} {
		parsed, ok := parseProviderID(field.value)
		switch {
		case field.value == "":
		case !ok:
			return "", teardown.Block(teardown.ReasonBadInput,
				fmt.Sprintf("spec.providerID %q of %s is malformed", teardown.Clip(field.value, 80), field.owner),
				"set it to aws:///<zone>/<instance ID>")
		case id != "" && parsed != id:
			return "", teardown.Block(teardown.ReasonIdentity,
				fmt.Sprintf("spec.providerID of %s names instance %s, but %s names instance %s", field.owner, parsed, m.Infra.Ref, id),
				"make both name the instance that is to be destroyed")
		default:
			id = parsed
		}
	}
	return id, nil
}

func parseProviderID(providerID string) (string, bool) {
	id := providerID[strings.LastIndex(providerID, "/")+1:]
	return id, strings.HasPrefix(providerID, "aws://") && instanceIDForm.MatchString(id)
}
