package etcd

import (
	"context"
	"crypto/tls"
	"net"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/workload"
)

const clientPort = 2379

// Endpoint is a way to one member, and to no other.
type Endpoint struct {
	// Dial returns a connection on which TLS is established for the given protocol. gRPC would report a
	// bad certificate as a timeout.
	Dial func(ctx context.Context, protocol string) (net.Conn, error)
}

// Tunnels returns an Endpoint for each etcd Pod. They are port-forwards by way of the workload API, since a
// management cluster can seldom reach etcd's port.
func Tunnels(ctx context.Context, cluster *workload.Cluster, tlsConfig *tls.Config) ([]Endpoint, error) {
	var pods corev1.PodList
	if err := cluster.Client.List(ctx, &pods, client.InNamespace(metav1.NamespaceSystem), client.MatchingLabels{"component": "etcd"}); err != nil {
		return nil, cluster.Failed("listing etcd's Pods", err)
	}
	var endpoints []Endpoint
	for _, pod := range pods.Items {
		endpoints = append(endpoints, Endpoint{Dial: func(ctx context.Context, protocol string) (net.Conn, error) {
			return cluster.DialPod(ctx, pod.Name, clientPort, tlsConfig, protocol)
		}})
	}
	return endpoints, nil
}
