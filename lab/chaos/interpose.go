package chaos

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab"
)

// interpose sends all of decom's calls through the lane's wire, by its kubeconfigs and Secrets alone.
func (l *lane) interpose(ctx context.Context, dir string) error {
	return errors.Join(l.interposeManagement(dir), l.interposeWorkload(ctx), l.interposeCloud(ctx), l.interposeEtcd())
}

// interposeManagement passes decom's own token on, so it keeps the chart's permissions.
func (l *lane) interposeManagement(dir string) error {
	management := l.lab.Management
	ca := management.Trust().CA
	pair, err := ca.Issue("proxy-" + l.Name)
	if err := errors.Join(err, os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	through := func(account lab.Account, p proxy) (lab.Decom, error) {
		decom, path := l.lab.DecomWith(), filepath.Join(dir, string(account))
		p.serverTLS, p.clientTLS = ca.TLS(pair), ca.TLS(pair)
		p.serverTLS.ClientAuth, p.clientTLS.Certificates = tls.NoClientCert, nil
		address, serveErr := p.serve(l.ctx)
		kubeconfig, loadErr := clientcmd.LoadFromFile(decom.Kubeconfig(account))
		if err := errors.Join(serveErr, loadErr); err != nil {
			return decom, err
		}
		for _, cluster := range kubeconfig.Clusters {
			cluster.Server = "https://" + address
		}
		return decom.With("KUBECONFIG=" + path), clientcmd.WriteToFile(*kubeconfig, path)
	}
	if l.starterEnv, err = through(lab.Starter, l.wire.bareProxyTo(managementAPI, management.Config.Host)); err != nil {
		return err
	}
	l.workerEnv, err = through(lab.Worker, l.wire.proxyTo(managementAPI, management.Config.Host))
	return err
}

func (l *lane) interposeWorkload(ctx context.Context) error {
	pair, err := l.Trust.CA.Issue("proxy")
	if err != nil {
		return err
	}
	p := l.wire.proxyTo(workloadAPI, l.Balancer.URL())
	p.serverTLS, p.clientTLS = l.Trust.CA.TLS(pair), l.Trust.CA.TLS(l.Trust.Admin)
	address, err := p.serve(l.ctx)
	if err != nil {
		return err
	}
	return l.redirect(ctx, l.Name+"-kubeconfig", "value", l.Balancer.URL(), "https://"+address)
}

func (l *lane) interposeCloud(ctx context.Context) error {
	address, err := l.wire.proxyTo(cloudAPI, l.lab.CloudURL).serve(l.ctx)
	if err != nil {
		return err
	}
	return l.redirect(ctx, l.CredentialsSecret().Name, "api-url", l.lab.CloudURL, "http://"+address+"/client/api")
}

// redirect replaces an address in a Secret.
func (l *lane) redirect(ctx context.Context, name, key, from, to string) error {
	var secret corev1.Secret
	api := l.lab.Management.Client
	if err := api.Get(ctx, client.ObjectKey{Namespace: l.Namespace, Name: name}, &secret); err != nil {
		return err
	}
	before := secret.DeepCopy()
	secret.Data[key] = []byte(strings.ReplaceAll(string(secret.Data[key]), from, to))
	return api.Patch(ctx, &secret, client.MergeFrom(before))
}

// interposeEtcd has the kubelets lead each port-forward to a proxy that can read it.
func (l *lane) interposeEtcd() error {
	ca := l.Trust.EtcdCA
	pair, err := ca.Issue("proxy")
	if err != nil {
		return err
	}
	var mu sync.Mutex
	proxies := map[netip.AddrPort]string{}
	l.Kubelets.SetEtcdRoute(func(ctx context.Context, member netip.AddrPort) (string, error) {
		// A member that is down must refuse the connection, as it would with no proxy.
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", member.String())
		if err != nil {
			return "", err
		}
		conn.Close()
		mu.Lock()
		defer mu.Unlock()
		if proxies[member] == "" {
			p := l.wire.proxyTo(etcdAPI, "https://"+member.String())
			p.serverTLS, p.clientTLS, p.grpc = ca.TLS(pair), ca.TLS(l.Trust.EtcdClient), true
			proxies[member], err = p.serve(l.ctx)
		}
		return proxies[member], err
	})
	return nil
}
