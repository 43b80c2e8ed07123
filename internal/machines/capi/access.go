package capi

import (
	"context"
	"crypto/tls"
	"crypto/x509"

	"k8s.io/client-go/rest"

	"github.com/decom/decom/internal/etcd"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
	"github.com/decom/decom/internal/workload"
)

const (
	kubeconfigKey = "value"
	certKey       = "tls.crt"
	privateKey    = "tls.key"
)

// Workload implements machines.API.
func (a *API) Workload(ctx context.Context, target teardown.Target) (*rest.Config, error) {
	secret, err := kube.GetSecret(kube.Lately(ctx), a.Client, kube.SecretRef(target.Namespace, target.Cluster+"-kubeconfig"),
		"restore it; Cluster API keeps the workload cluster's kubeconfig there")
	if err != nil {
		return nil, err
	}
	text, err := secret.Required(kubeconfigKey)
	if err != nil {
		return nil, err
	}
	config, err := workload.ParseKubeconfig([]byte(text))
	if err != nil {
		return nil, secret.Invalid(kubeconfigKey, err.Error(), "store a kubeconfig whose certificates or token are inline")
	}
	return config, nil
}

// EtcdTLS implements machines.API. Like KubeadmControlPlane, it signs itself a certificate if it has the
// CA's key, and otherwise borrows the API server's.
func (a *API) EtcdTLS(ctx context.Context, target teardown.Target) (*tls.Config, error) {
	orExternal := ", or annotate the Cluster with " + etcdAnnotation + "=external if its Machines run no etcd that decom should manage"
	authority, err := kube.GetSecret(ctx, a.Client, kube.SecretRef(target.Namespace, target.Cluster+"-etcd"),
		"restore etcd's CA there"+orExternal)
	if err != nil {
		return nil, noWayIfMissing(err)
	}
	rootText, err := authority.Required(certKey)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(rootText)) {
		return nil, authority.Invalid(certKey, "holds no certificate", "store etcd's CA certificate there, as PEM")
	}
	if authority.Optional(privateKey) == "" {
		borrowed, err := kube.GetSecret(ctx, a.Client, kube.SecretRef(target.Namespace, target.Cluster+"-apiserver-etcd-client"),
			"create it with a client certificate for etcd, or add key "+privateKey+" to "+authority.Ref.String()+orExternal)
		if err != nil {
			return nil, noWayIfMissing(err)
		}
		certificate, err := keyPair(borrowed)
		return etcd.ClientTLS(roots, certificate), err
	}
	signer, err := keyPair(authority)
	if err != nil {
		return nil, err
	}
	certificate, err := etcd.SignClientCertificate(signer)
	if err != nil {
		return nil, authority.Invalid(privateKey, "cannot sign a certificate", "store the key of etcd's CA there")
	}
	return etcd.ClientTLS(roots, certificate), nil
}

// noWayIfMissing takes an error of kube.GetSecret, which is bad input only for a Secret that does not exist.
func noWayIfMissing(err error) error {
	if teardown.HasReason(err, teardown.ReasonBadInput) {
		return &teardown.NoWayToEtcd{Err: err}
	}
	return err
}

func keyPair(secret kube.Secret) (tls.Certificate, error) {
	pair, err := tls.X509KeyPair([]byte(secret.Optional(certKey)), []byte(secret.Optional(privateKey)))
	if err != nil {
		return pair, secret.Invalid(privateKey, "does not make a pair with key "+certKey, "store a certificate and its key there, as PEM")
	}
	return pair, nil
}
