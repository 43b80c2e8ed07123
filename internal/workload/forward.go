package workload

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

const (
	// ExchangeTimeout is the time for each exchange with a Pod, or with a party on the way to it. A slow link thus gets
	// time for all of them, and a dead machine is still found out by the first that needs it.
	ExchangeTimeout = 5 * time.Second
	// pingPeriod keeps a load balancer from dropping an idle tunnel.
	pingPeriod = 10 * time.Second
	// longestFault bounds what is kept of a kubelet's message.
	longestFault = 1024
)

// exchange gives one exchange with a party its time. If that runs out, the error names the party.
func exchange(ctx context.Context, party string, do func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, ExchangeTimeout)
	defer cancel()
	err := do(limited)
	// A socket that was given the deadline can notice it before the context does.
	switch deadline, _ := limited.Deadline(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case !time.Now().Before(deadline):
		return fmt.Errorf("%s did not answer in time: %w", party, context.DeadlineExceeded)
	}
	return err
}

// DialPod returns a TLS connection to a Pod in kube-system, through a port-forward.
func (c *Cluster) DialPod(ctx context.Context, pod string, port int, config *tls.Config, protocol string) (net.Conn, error) {
	conn, err := c.ForwardPod(ctx, pod, port)
	if err != nil {
		return nil, err
	}
	config = config.Clone()
	config.NextProtos = []string{protocol}
	secured := tls.Client(conn, config)
	if err := exchange(ctx, "Pod "+pod, secured.HandshakeContext); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secured, nil
}

// ForwardPod returns a connection to a Pod in kube-system, through a port-forward. ctx is only for the dial.
func (c *Cluster) ForwardPod(ctx context.Context, pod string, port int) (net.Conn, error) {
	t, err := c.forward(ctx, pod, port)
	if err != nil {
		return nil, err
	}
	return t, nil
}

// PodAccepts reports whether a TLS port of a Pod in kube-system takes a connection. A tunnel also ends when anything on
// the way fails, so only the kubelet's own word counts as a refusal.
func (c *Cluster) PodAccepts(ctx context.Context, pod string, port int) (bool, error) {
	t, err := c.forward(ctx, pod, port)
	if err != nil {
		return false, err
	}
	defer t.Close()
	// Any answer shows a listener, and nothing is sent that would need the server's identity to be checked.
	err = exchange(ctx, "Pod "+pod, tls.Client(t, &tls.Config{InsecureSkipVerify: true}).HandshakeContext)
	if err == nil || errors.Is(err, context.DeadlineExceeded) {
		return err == nil, err
	}
	// The kubelet ends the error stream only once both sides have ended the data.
	_ = t.data.Close()
	return false, exchange(ctx, "the kubelet", func(ctx context.Context) error {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case fault := <-t.fault:
			if strings.Contains(strings.ToLower(fault), "connection refused") {
				return nil
			}
			return fmt.Errorf("forwarding a port of Pod %s: %s", pod, cmp.Or(fault, err.Error()))
		}
	})
}

func (c *Cluster) forward(ctx context.Context, pod string, port int) (*tunnel, error) {
	upgraded, err := c.upgrade(ctx, pod)
	if err != nil {
		return nil, err
	}
	session, err := spdy.NewClientConnectionWithPings(upgraded, pingPeriod)
	if err != nil {
		return nil, err
	}
	t := &tunnel{Conn: upgraded, session: session, fault: make(chan string, 1)}
	err = exchange(ctx, "the kubelet", func(ctx context.Context) error {
		// The library waits up to 30 s for a stream, whatever happens to its connection.
		opened := make(chan error, 1)
		go func() { opened <- t.open(port) }()
		select {
		case err := <-opened:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	if err != nil {
		_ = t.Close()
		return nil, fmt.Errorf("forwarding a port of Pod %s: %w", pod, err)
	}
	return t, nil
}

// tunnel is one forwarded port. Its addresses and deadlines are those of the connection to the API server.
type tunnel struct {
	net.Conn
	session httpstream.Connection
	data    httpstream.Stream
	// fault receives the kubelet's message, which may be empty, when the port-forward has ended.
	fault chan string
}

// open creates the pair of streams for which a kubelet dials the Pod.
func (t *tunnel) open(port int) error {
	create := func(kind string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, strconv.Itoa(port))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return t.session.CreateStream(headers)
	}
	faults, err := create(corev1.StreamTypeError)
	if err != nil {
		return err
	}
	// A message that nobody reads would hold up the session. The end of the data tells of a fault too.
	go func() {
		message, _ := io.ReadAll(io.LimitReader(faults, longestFault))
		t.fault <- string(message)
		_, _ = io.Copy(io.Discard, faults)
	}()
	if err := faults.Close(); err != nil {
		return err
	}
	t.data, err = create(corev1.StreamTypeData)
	return err
}

func (t *tunnel) Read(p []byte) (int, error)  { return t.data.Read(p) }
func (t *tunnel) Write(p []byte) (int, error) { return t.data.Write(p) }

// Close closes the socket first, so that the session cannot wait for a dead machine.
func (t *tunnel) Close() error {
	err := t.Conn.Close()
	_ = t.session.Close()
	return err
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
