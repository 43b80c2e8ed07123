package etcd

import (
	"context"
	"crypto/tls"
	"net"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/cluster-api/controlplane/kubeadm/pkg/proxy"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/workload"
)

const clientPort = 2379

// Endpoint is a way to one member, and to no other.
type Endpoint struct {
	// Dial returns a connection on which TLS is established for the given protocol.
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
			conn, err := forward(ctx, cluster.Config, pod.Name)
			if err != nil {
				return nil, err
			}
			return handshake(ctx, conn, tlsConfig, protocol)
		}})
	}
	return endpoints, nil
}

// forward makes Cluster API's dialer obey ctx. That dialer ignores cancellation, and closes the connection
// at a deadline that is meant only for dialling.
func forward(ctx context.Context, config *rest.Config, pod string) (net.Conn, error) {
	dialer, err := proxy.NewDialer(proxy.Proxy{Kind: "pods", Namespace: metav1.NamespaceSystem, KubeConfig: rest.CopyConfig(config), Port: clientPort})
	if err != nil {
		return nil, err
	}
	type dialled struct {
		conn net.Conn
		err  error
	}
	results := make(chan dialled)
	go func() {
		conn, err := dialer.DialContextWithAddr(context.WithoutCancel(ctx), pod)
		select {
		case results <- dialled{conn, err}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close()
			}
		}
	}()
	select {
	case result := <-results:
		return result.conn, result.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// handshake is done here and not by gRPC, which would report a bad certificate as a timeout.
func handshake(ctx context.Context, conn net.Conn, config *tls.Config, protocol string) (net.Conn, error) {
	config = config.Clone()
	config.NextProtos = []string{protocol}
	secured := tls.Client(conn, config)
	// A tunnel to a dead machine can block both a handshake and the Close that would interrupt it.
	result := make(chan error, 1)
	go func() { result <- secured.HandshakeContext(ctx) }()
	var err error
	select {
	case err = <-result:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		go func() { _ = conn.Close() }()
		return nil, err
	}
	return secured, nil
}
