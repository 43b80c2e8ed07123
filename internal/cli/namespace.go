package cli

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// noNamespaceError means that the management cluster has no such namespace.
type noNamespaceError struct {
	name    string
	similar []string
}

func (e noNamespaceError) Error() string { return e.what() + ". Fix: " + e.fix() }

func (e noNamespaceError) what() string { return "there is no namespace " + e.name }

func (e noNamespaceError) fix() string {
	if len(e.similar) > 0 {
		return "use -n " + strings.Join(e.similar[:min(len(e.similar), pointersShown)], " or -n ")
	}
	return "check -n and --context; `kubectl get namespaces` lists them"
}

// requireNamespace returns an error only when the cluster says that the namespace does not exist. An empty name stands
// for all namespaces.
func (c managementCluster) requireNamespace(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	if name == "" || c.client == nil || !apierrors.IsNotFound(c.client.Get(ctx, client.ObjectKey{Name: name}, &corev1.Namespace{})) {
		return nil
	}
	// An account that may not list them gets the error without a suggestion.
	var all corev1.NamespaceList
	_ = c.client.List(ctx, &all)
	names := make([]string, len(all.Items))
	for i := range all.Items {
		names[i] = all.Items[i].Name
	}
	return noNamespaceError{name: name, similar: nearest(name, names)}
}
