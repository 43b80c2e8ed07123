package deploy

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

//go:embed manifests/*.yaml
var manifests embed.FS

// Namespace is where the plain manifests install decom.
const Namespace = "decom-system"

// MachineAPI names one of the plain manifests.
type MachineAPI string

// There is a manifest for each machine API.
const (
	ClusterAPI MachineAPI = "cluster-api"
	OpenShift  MachineAPI = "openshift"
	Gardener   MachineAPI = "gardener"
)

// Role is a set of permissions. It is made of a ClusterRole and some Roles, which all have one name.
type Role string

// Starter, Worker and Uninstall have a service account. The other roles are for people.
const (
	Starter   Role = "starter"
	Worker    Role = "worker"
	Uninstall Role = "uninstall"
	Operator  Role = "operator"
	Planner   Role = "planner"
)

// Name returns the name of the role's objects, and of its service account, in the plain manifests.
func (r Role) Name() string { return "decom-" + string(r) }

// Grant is one rule of a role.
type Grant struct {
	rbacv1.PolicyRule
	// Namespace is empty for a rule of the ClusterRole.
	Namespace string
}

// Grants returns what the plain manifest of a machine API allows a role.
func Grants(api MachineAPI, role Role) ([]Grant, error) {
	objects, err := Objects(api)
	if err != nil {
		return nil, err
	}
	var grants []Grant
	for _, object := range objects {
		if kind := object.GetKind(); kind != "Role" && kind != "ClusterRole" || object.GetName() != role.Name() {
			continue
		}
		var either rbacv1.Role
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &either); err != nil {
			return nil, fmt.Errorf("reading role %s of manifest %s: %w", role, api, err)
		}
		for _, rule := range either.Rules {
			grants = append(grants, Grant{PolicyRule: rule, Namespace: either.Namespace})
		}
	}
	if len(grants) == 0 {
		return nil, fmt.Errorf("manifest %s has no role %q", api, role)
	}
	return grants, nil
}

// Objects returns the contents of a machine API's plain manifest.
func Objects(api MachineAPI) ([]*unstructured.Unstructured, error) {
	text, err := manifests.ReadFile("manifests/" + string(api) + ".yaml")
	if err != nil {
		return nil, fmt.Errorf("there is no manifest for machine API %q: %w", api, err)
	}
	return Parse(text)
}

// Parse returns the objects in a stream of YAML documents.
func Parse(text []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); ; {
		var object *unstructured.Unstructured
		switch err := decoder.Decode(&object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, fmt.Errorf("reading object %d of a manifest: %w", len(objects)+1, err)
		case object != nil:
			objects = append(objects, object)
		}
	}
}
