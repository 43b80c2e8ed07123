// Package workload connects to the cluster that a Machine is part of.
package workload

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"
	authorizationv1client "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	policyv1client "k8s.io/client-go/kubernetes/typed/policy/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/bounded"
	"github.com/decom/decom/internal/kube"
)

const (
	connectTimeout = 5 * time.Second
	// largestReply must hold all of a cluster's PersistentVolumes.
	largestReply = bounded.MiB(128)
)

// Cluster is a connection of its own to a workload cluster. A shared one could end at the very machine
// that has just left the load balancer.
type Cluster struct {
	Config *rest.Config
	Client client.Client
	// A whole clientset is 50 KiB, and the starter keeps a connection to every cluster.
	Core          corev1client.CoreV1Interface
	Policy        policyv1client.PolicyV1Interface
	Authorization authorizationv1client.AuthorizationV1Interface
	dialer        *connrotation.Dialer
}

// Connect prepares a connection. It makes no request.
func Connect(config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = kube.FieldManager
	config.QPS = -1
	dialer := connrotation.NewDialer((&net.Dialer{Timeout: connectTimeout}).DialContext)
	plain, err := newTransport(config, dialer.DialContext)
	if err != nil {
		return nil, err
	}
	transport, err := rest.HTTPWrappersForConfig(config, utilnet.SetTransportDefaults(plain))
	if err != nil {
		return nil, err
	}
	httpClient := &http.Client{Transport: limited{kube.Deadlines(transport)}}
	core, coreErr := corev1client.NewForConfigAndClient(config, httpClient)
	policy, policyErr := policyv1client.NewForConfigAndClient(config, httpClient)
	authorization, authorizationErr := authorizationv1client.NewForConfigAndClient(config, httpClient)
	objects, err := client.New(config, client.Options{HTTPClient: httpClient, Scheme: scheme.Scheme, Mapper: knownKinds()})
	if err := cmp.Or(coreErr, policyErr, authorizationErr, err); err != nil {
		return nil, err
	}
	return &Cluster{Config: config, Client: objects, Core: core, Policy: policy, Authorization: authorization, dialer: dialer}, nil
}

// newTransport does without client-go's cache of transports, whose connections would outlive a Cluster.
func newTransport(config *rest.Config, dial utilnet.DialFunc) (*http.Transport, error) {
	tlsConfig, err := rest.TLSConfigFor(config)
	return &http.Transport{Proxy: config.Proxy, DialContext: dial, TLSClientConfig: tlsConfig, TLSHandshakeTimeout: connectTimeout}, err
}

// limited bounds the size of a reply, so that one cluster's API cannot use up the memory that all clusters share. A
// watch is exempt, since its reply never ends.
type limited struct{ next http.RoundTripper }

func (l limited) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Query().Get("watch") == "true" {
		return l.next.RoundTrip(request)
	}
	return bounded.Transport{Next: l.next, Limit: largestReply}.RoundTrip(request)
}

// knownKinds spares each new connection a round of discovery.
var knownKinds = sync.OnceValue(func() meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Pod"), meta.RESTScopeNamespace)
	mapper.Add(appsv1.SchemeGroupVersion.WithKind("DaemonSet"), meta.RESTScopeNamespace)
	mapper.Add(batchv1.SchemeGroupVersion.WithKind("Job"), meta.RESTScopeNamespace)
	mapper.Add(storagev1.SchemeGroupVersion.WithKind("VolumeAttachment"), meta.RESTScopeRoot)
	for _, kind := range []string{"Node", "Namespace", "PersistentVolume"} {
		mapper.Add(corev1.SchemeGroupVersion.WithKind(kind), meta.RESTScopeRoot)
	}
	return mapper
})

// Close ends the connection.
func (c *Cluster) Close() { c.dialer.CloseAll() }

// Node returns the Node of this name, or nil on a NotFound or for a name that no Node can have.
func (c *Cluster) Node(ctx context.Context, name string) (*corev1.Node, error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, nil
	}
	var node corev1.Node
	if err := c.Client.Get(ctx, client.ObjectKey{Name: name}, &node); err != nil {
		return nil, c.Failed("reading Node "+name, client.IgnoreNotFound(err))
	}
	return &node, nil
}
