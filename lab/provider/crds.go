package provider

import (
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// CRDs returns the definitions of every Kind, under Cluster API's v1beta1 contract.
func CRDs() []*apiextensionsv1.CustomResourceDefinition {
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, kind := range Kinds() {
		crd := OpenCRD(kind.groupVersionKind())
		crd.Labels = map[string]string{"cluster.x-k8s.io/v1beta1": crd.Spec.Versions[0].Name}
		if name, identity := strings.CutSuffix(crd.Spec.Names.Plural, "identitys"); identity {
			crd.Spec.Names.Plural, crd.Spec.Scope = name+"identities", apiextensionsv1.ClusterScoped
			crd.Name = crd.Spec.Names.Plural + "." + Group
		}
		crds = append(crds, crd)
	}
	return crds
}

// OpenCRD defines a namespaced kind, with a status subresource, that accepts any fields.
func OpenCRD(kind schema.GroupVersionKind) *apiextensionsv1.CustomResourceDefinition {
	plural := strings.ToLower(kind.Kind) + "s"
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + kind.Group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: kind.Group, Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind.Kind, Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: kind.Version, Served: true, Storage: true,
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
				},
			}},
		},
	}
}
