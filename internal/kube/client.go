// Package kube is what every adapter needs to talk to a Kubernetes API server.
package kube

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/api/v1alpha1"
)

// FieldManager owns what decom writes, so that an owner's server-side apply leaves it alone.
const FieldManager = "decom"

// Scheme returns the types that decom reads as structs.
func Scheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, clusterv1.AddToScheme, v1alpha1.AddToScheme)
	return scheme, builder.AddToScheme(scheme)
}

// NewClient returns an uncached client for the management cluster.
func NewClient(config *rest.Config) (client.WithWatch, error) {
	scheme, err := Scheme()
	if err != nil {
		return nil, err
	}
	c, err := client.NewWithWatch(config, client.Options{Scheme: scheme, FieldOwner: FieldManager})
	if err != nil {
		return nil, fmt.Errorf("setting up the client for %s: %w", config.Host, err)
	}
	return c, nil
}
