package openshift

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/etcd"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

const (
	etcdNamespace = "openshift-etcd"
	askOperator   = "let the etcd operator restore it; `oc describe clusteroperator etcd` shows its state"
)

// etcdObject is etcds.operator.openshift.io/cluster.
type etcdObject struct {
	Spec struct {
		Observed  operatorConfig `json:"observedConfig"`
		Overrides operatorConfig `json:"unsupportedConfigOverrides"`
	} `json:"spec"`
	Status struct {
		Conditions     conditions     `json:"conditions"`
		LatestRevision int            `json:"latestAvailableRevision"`
		Nodes          []nodeRevision `json:"nodeStatuses"`
	} `json:"status"`
}

type operatorConfig struct {
	ControlPlane struct {
		Replicas *int `json:"replicas"`
	} `json:"controlPlane"`
}

type nodeRevision struct {
	Current int `json:"currentRevision"`
}

// readOperator keeps a fault in its result, so that it stops only the steps that need etcd.
func (a *API) readOperator(ctx context.Context, masters masters) teardown.EtcdOperator {
	operator := teardown.EtcdOperator{Present: true, NoRunningMachine: !masters.anyRunning}
	for _, read := range []func(context.Context, *teardown.EtcdOperator) error{a.readEtcdObject, a.readBootstrap, a.readEndpoints} {
		if operator.Fault = read(ctx, &operator); operator.Fault != nil {
			break
		}
	}
	return operator
}

func (a *API) readEtcdObject(ctx context.Context, operator *teardown.EtcdOperator) error {
	ref := teardown.ObjectRef{Group: "operator.openshift.io", Kind: "Etcd", Name: "cluster"}
	object, found, err := kube.Get[etcdObject](ctx, a.Client, ref, "v1")
	if err != nil {
		return err
	}
	if !found {
		return teardown.Block(teardown.ReasonBadInput, ref.String()+" does not exist", askOperator)
	}
	latest := object.Status.LatestRevision
	operator.RollingOut = latest == 0 || slices.ContainsFunc(object.Status.Nodes, func(n nodeRevision) bool { return n.Current != latest })
	// Only a two-node cluster ever gets this condition.
	operator.HandedOver = object.Status.Conditions.hold("ExternalEtcdHasCompletedTransition")
	operator.Size = ptr.Deref(object.Spec.Overrides.ControlPlane.Replicas, ptr.Deref(object.Spec.Observed.ControlPlane.Replicas, 0))
	return nil
}

func (a *API) readBootstrap(ctx context.Context, operator *teardown.EtcdOperator) error {
	data, err := a.configMap(ctx, metav1.NamespaceSystem, "bootstrap")
	operator.Bootstrapping = err == nil && data["status"] != "complete"
	return err
}

// readEndpoints ignores the keys, which are member IDs at some times and Node names at others.
func (a *API) readEndpoints(ctx context.Context, operator *teardown.EtcdOperator) error {
	data, err := a.configMap(ctx, etcdNamespace, "etcd-endpoints")
	if err != nil {
		return err
	}
	for _, value := range slices.Sorted(maps.Values(data)) {
		if address, err := netip.ParseAddr(strings.Trim(value, "[] \n")); err == nil {
			operator.Endpoints = append(operator.Endpoints, address)
		}
	}
	if len(operator.Endpoints) == 0 {
		return teardown.Block(teardown.ReasonEtcdUnreachable, "ConfigMap "+etcdNamespace+"/etcd-endpoints is missing, or has no IP address", askOperator)
	}
	return nil
}

// configMap returns no data for one that does not exist.
func (a *API) configMap(ctx context.Context, namespace, name string) (map[string]string, error) {
	var object corev1.ConfigMap
	err := a.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &object)
	return object.Data, kube.Failed(fmt.Sprintf("reading ConfigMap %s/%s", namespace, name), client.IgnoreNotFound(err))
}

// EtcdTLS implements machines.API.
func (a *API) EtcdTLS(ctx context.Context, _ teardown.Target) (*tls.Config, error) {
	bundle, err := a.configMap(ctx, etcdNamespace, "etcd-ca-bundle")
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(bundle["ca-bundle.crt"])) {
		return nil, teardown.Block(teardown.ReasonBadInput,
			"ConfigMap "+etcdNamespace+"/etcd-ca-bundle is missing, or has no certificate in key ca-bundle.crt", askOperator)
	}
	secret, err := kube.GetSecret(ctx, a.Client, kube.SecretRef(etcdNamespace, "etcd-client"), askOperator)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair([]byte(secret.Optional(corev1.TLSCertKey)), []byte(secret.Optional(corev1.TLSPrivateKeyKey)))
	if err != nil {
		return nil, secret.Invalid(corev1.TLSPrivateKeyKey, "does not make a pair with key "+corev1.TLSCertKey, askOperator)
	}
	return etcd.ClientTLS(roots, pair), nil
}
