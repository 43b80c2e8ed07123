package workload

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/cluster-api/controlplane/kubeadm/pkg/proxy"
)

// DialPod returns a TLS connection to a Pod in kube-system, through a port-forward.
func (c *Cluster) DialPod(ctx context.Context, pod string, port int, config *tls.Config, protocol string) (net.Conn, error) {
	dialer, err := proxy.NewDialer(proxy.Proxy{Kind: "pods", Namespace: metav1.NamespaceSystem, KubeConfig: rest.CopyConfig(c.Config), Port: port})
	if err != nil {
		return nil, err
	}
	config = config.Clone()
	config.NextProtos = []string{protocol}
	dial := func() (net.Conn, error) {
		// Cluster API's dialer would close the connection at a deadline that is meant only for dialling.
		conn, err := dialer.DialContextWithAddr(context.WithoutCancel(ctx), pod)
		if err != nil {
			return nil, err
		}
		secured := tls.Client(conn, config)
		err = secured.HandshakeContext(ctx)
		return secured, err
	}

	// A tunnel to a dead machine blocks in the dial, the handshake and even Close, whatever ctx says.
	type dialled struct {
		conn net.Conn
		err  error
	}
	results := make(chan dialled)
	go func() {
		conn, err := dial()
		select {
		case results <- dialled{conn, err}:
			if err == nil {
				return
			}
		case <-ctx.Done():
		}
		if conn != nil {
			_ = conn.Close()
		}
	}()
	select {
	case result := <-results:
		if result.err != nil {
			return nil, result.err
		}
		return result.conn, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// TrustChain makes config verify the server's chain but not its name, which a tunnel does not have.
func TrustChain(config *tls.Config, roots *x509.CertPool) *tls.Config {
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if len(state.PeerCertificates) == 0 {
			return errors.New("the server sent no certificate")
		}
		options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
		for _, intermediate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(intermediate)
		}
		_, err := state.PeerCertificates[0].Verify(options)
		return err
	}
	return config
}
