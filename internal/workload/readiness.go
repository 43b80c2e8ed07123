package workload

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/teardown"
)

// DefaultSecurePort is where an API server serves unless it is told otherwise.
const DefaultSecurePort = 6443

// Readiness returns the status of a Node's Ready condition, or "" if it has none.
func Readiness(node *corev1.Node) corev1.ConditionStatus {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status
		}
	}
	return ""
}

// NodeReady reports whether a Node of this name exists and is Ready.
func (c *Cluster) NodeReady(ctx context.Context, nodeName string) (bool, error) {
	node, err := c.Node(ctx, nodeName)
	return node != nil && Readiness(node) == corev1.ConditionTrue, err
}

// ServesAPI reports whether a control-plane Node is Ready, and its API server's Pod too where it has one.
func (c *Cluster) ServesAPI(ctx context.Context, nodeName string) (bool, error) {
	if ready, err := c.NodeReady(ctx, nodeName); !ready {
		return false, err
	}
	pod, err := c.APIServerPod(ctx, nodeName)
	if apierrors.IsNotFound(err) {
		return true, nil
	}
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	}), c.Failed("reading the API server's Pod on Node "+nodeName, err)
}

// APIServerPod returns the mirror Pod of the API server on a Node. Its error is the client's own.
func (c *Cluster) APIServerPod(ctx context.Context, nodeName string) (*corev1.Pod, error) {
	var pod corev1.Pod
	err := c.Client.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "kube-apiserver-" + nodeName}, &pod)
	return &pod, err
}

// APIServerFault asks the API server on one Node for /readyz, and says what is wrong, or returns "".
// A Pod's Ready condition would not do, since it can date from before a reboot. An API server that has no Pod, as on k3s
// and k0s, cannot be asked.
func (c *Cluster) APIServerFault(ctx context.Context, nodeName string) string {
	reading, cancel := context.WithTimeout(ctx, ExchangeTimeout)
	defer cancel()
	pod, err := c.APIServerPod(reading, nodeName)
	switch {
	case apierrors.IsNotFound(err):
		return ""
	case err == nil:
		err = c.askReady(ctx, pod)
	}
	if err != nil {
		return "its API server is not ready (" + teardown.Clip(err.Error(), 200) + ")"
	}
	return ""
}

func (c *Cluster) askReady(ctx context.Context, pod *corev1.Pod) error {
	tlsConfig, err := rest.TLSConfigFor(c.Config)
	if err != nil {
		return err
	}
	if tlsConfig == nil {
		tlsConfig = &tls.Config{}
	}
	if !tlsConfig.InsecureSkipVerify {
		TrustChain(tlsConfig, tlsConfig.RootCAs)
	}
	conn, err := c.DialPod(ctx, pod.Name, SecurePort(pod), tlsConfig, "http/1.1")
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, ExchangeTimeout)
	defer cancel()
	transport, err := rest.HTTPWrappersForConfig(c.Config, &http.Transport{
		DisableKeepAlives: true,
		DialTLSContext:    func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://kube-apiserver.invalid/readyz", nil)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("/readyz answers %d", response.StatusCode)
	}
	return nil
}

// SecurePort is the port of the Pod's own readiness probe, which kubeadm gives by number or by name.
func SecurePort(pod *corev1.Pod) int {
	for _, container := range pod.Spec.Containers {
		probe := container.ReadinessProbe
		if probe == nil || probe.HTTPGet == nil {
			continue
		}
		for _, port := range container.Ports {
			if port.Name != "" && port.Name == probe.HTTPGet.Port.StrVal {
				return int(port.ContainerPort)
			}
		}
		if number := probe.HTTPGet.Port.IntValue(); number > 0 {
			return number
		}
	}
	return DefaultSecurePort
}
