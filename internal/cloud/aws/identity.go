package aws

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

const (
	controllerIdentity = "AWSClusterControllerIdentity"
	staticIdentity     = "AWSClusterStaticIdentity"
	roleIdentity       = "AWSClusterRoleIdentity"
)

// identity is an object of any of the three kinds.
type identity struct {
	ref  teardown.ObjectRef
	Spec struct {
		AllowedNamespaces *allowedNamespaces `json:"allowedNamespaces"`
		SecretRef         string             `json:"secretRef"`
		Source            reference          `json:"sourceIdentityRef"`
		RoleARN           string             `json:"roleARN"`
		ExternalID        string             `json:"externalID"`
		SessionName       string             `json:"sessionName"`
		DurationSeconds   int32              `json:"durationSeconds"`
		InlinePolicy      string             `json:"inlinePolicy"`
	} `json:"spec"`
}

type allowedNamespaces struct {
	List     []string             `json:"list"`
	Selector metav1.LabelSelector `json:"selector"`
}

func identityRef(ref reference) teardown.ObjectRef {
	if ref == (reference{}) {
		ref = reference{Kind: controllerIdentity, Name: "default"}
	}
	return teardown.ObjectRef{Group: group, Kind: ref.Kind, Name: ref.Name}
}

// identityChain returns the identity that has keys, followed by the roles to assume in turn. The namespace
// must be allowed to use every one, and that is settled before any key is read.
func (p *Provider) identityChain(ctx context.Context, ref teardown.ObjectRef, namespace string) ([]identity, error) {
	var chain []identity
	for next := (reference{Kind: ref.Kind, Name: ref.Name}); ; next = chain[0].Spec.Source {
		ref := identityRef(next)
		switch {
		case ref.Name == "" || !slices.Contains([]string{controllerIdentity, staticIdentity, roleIdentity}, ref.Kind):
			return nil, teardown.Block(teardown.ReasonBadInput, fmt.Sprintf("%q is not an AWS identity", ref), "correct the reference's kind and name")
		case ref.Kind == controllerIdentity && ref.Name != "default":
			return nil, teardown.Block(teardown.ReasonBadInput, ref.String()+" is not named default", "refer to the one named default")
		case slices.ContainsFunc(chain, func(earlier identity) bool { return earlier.ref == ref }):
			return nil, teardown.Block(teardown.ReasonBadInput, ref.String()+" is its own source, through a cycle",
				"end the chain of spec.sourceIdentityRef at a static or controller identity")
		}
		current, found, err := kube.Get[identity](ctx, p.management, ref, version)
		if err != nil {
			return nil, err
		}
		if !found {
			return nil, teardown.Block(teardown.ReasonBadInput, ref.String()+" does not exist", "create it, or correct the reference to it")
		}
		current.ref = ref
		if err := p.admit(ctx, current, namespace); err != nil {
			return nil, err
		}
		if chain = slices.Insert(chain, 0, current); ref.Kind != roleIdentity {
			return chain, nil
		}
	}
}

// admit follows the provider: {} allows everybody, but an empty list or selector within it allows nobody.
func (p *Provider) admit(ctx context.Context, id identity, namespace string) error {
	refusal := teardown.Block(teardown.ReasonCloudDenied, fmt.Sprintf("%s does not allow namespace %s", id.ref, namespace),
		"add the namespace to its spec.allowedNamespaces, or give the cluster another identity")
	allowed := id.Spec.AllowedNamespaces
	switch {
	case allowed == nil:
		return refusal
	case allowed.List == nil && allowed.Selector.MatchLabels == nil && allowed.Selector.MatchExpressions == nil,
		slices.Contains(allowed.List, namespace):
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(&allowed.Selector)
	if err != nil {
		return teardown.Block(teardown.ReasonBadInput, fmt.Sprintf("spec.allowedNamespaces.selector of %s is invalid: %v", id.ref, err), "correct it")
	}
	if selector.Empty() {
		return refusal
	}
	var object corev1.Namespace
	if err := p.management.Get(ctx, client.ObjectKey{Name: namespace}, &object); err != nil {
		return kube.Failed("reading Namespace "+namespace, err)
	}
	if !selector.Matches(labels.Set(object.Labels)) {
		return refusal
	}
	return nil
}
