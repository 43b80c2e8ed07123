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

// installProxies sends all of decom's calls through the shard's interceptor. It changes only kubeconfigs and Secrets.
func (sh *shard) installProxies(ctx context.Context, dir string) error {
	managementErr := sh.proxyManagement(dir)
	workloadErr := sh.proxyWorkload(ctx)
	cloudErr := sh.proxyCloud(ctx)
	etcdErr := sh.proxyEtcd()
	return errors.Join(managementErr, workloadErr, cloudErr, etcdErr)
}

// proxyManagement passes decom's own token on, so decom keeps the chart's permissions.
func (sh *shard) proxyManagement(dir string) error {
	management := sh.lab.Management
	ca := management.Trust().CA
	pair, err := ca.Issue("proxy-" + sh.Name)
	mkdirErr := os.MkdirAll(dir, 0o700)
	if err := errors.Join(err, mkdirErr); err != nil {
		return err
	}
	through := func(account lab.Account, p proxy) (lab.Decom, error) {
		decom, path := sh.lab.DecomWith(), filepath.Join(dir, string(account))
		p.serverTLS, p.clientTLS = ca.TLS(pair), ca.TLS(pair)
		p.serverTLS.ClientAuth, p.clientTLS.Certificates = tls.NoClientCert, nil
		address, serveErr := p.serve(sh.ctx)
		kubeconfig, loadErr := clientcmd.LoadFromFile(decom.Kubeconfig(account))
		if err := errors.Join(serveErr, loadErr); err != nil {
			return decom, err
		}
		for _, cluster := range kubeconfig.Clusters {
			cluster.Server = "https://" + address
		}
		return decom.With("KUBECONFIG=" + path), clientcmd.WriteToFile(*kubeconfig, path)
	}
	if sh.starterEnv, err = through(lab.Starter, sh.interceptor.bareProxyTo(managementAPI, management.Config.Host)); err != nil {
		return err
	}
	sh.workerEnv, err = through(lab.Worker, sh.interceptor.proxyTo(managementAPI, management.Config.Host))
	return err
}

func (sh *shard) proxyWorkload(ctx context.Context) error {
	pair, err := sh.Trust.CA.Issue("proxy")
	if err != nil {
		return err
	}
	p := sh.interceptor.proxyTo(workloadAPI, sh.Balancer.URL())
	p.serverTLS, p.clientTLS = sh.Trust.CA.TLS(pair), sh.Trust.CA.TLS(sh.Trust.Admin)
	address, err := p.serve(sh.ctx)
	if err != nil {
		return err
	}
	return sh.redirect(ctx, sh.Name+"-kubeconfig", "value", sh.Balancer.URL(), "https://"+address)
}

func (sh *shard) proxyCloud(ctx context.Context) error {
	address, err := sh.interceptor.proxyTo(cloudAPI, sh.lab.CloudURL).serve(sh.ctx)
	if err != nil {
		return err
	}
	return sh.redirect(ctx, sh.CredentialsSecret().Name, "api-url", sh.lab.CloudURL, "http://"+address+"/client/api")
}

// redirect replaces an address in a Secret.
func (sh *shard) redirect(ctx context.Context, name, key, from, to string) error {
	var secret corev1.Secret
	api := sh.lab.Management.Client
	if err := api.Get(ctx, client.ObjectKey{Namespace: sh.Namespace, Name: name}, &secret); err != nil {
		return err
	}
	before := secret.DeepCopy()
	secret.Data[key] = []byte(strings.ReplaceAll(string(secret.Data[key]), from, to))
	return api.Patch(ctx, &secret, client.MergeFrom(before))
}

// proxyEtcd has the kubelets lead each port-forward to a proxy that can read it.
func (sh *shard) proxyEtcd() error {
	ca := sh.Trust.EtcdCA
	pair, err := ca.Issue("proxy")
	if err != nil {
		return err
	}
	var mu sync.Mutex
	proxies := map[netip.AddrPort]string{}
	sh.Kubelets.SetEtcdRoute(func(ctx context.Context, member netip.AddrPort) (string, error) {
		// A member that is down must refuse the connection, as it would with no proxy.
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", member.String())
		if err != nil {
			return "", err
		}
		conn.Close()
		mu.Lock()
		defer mu.Unlock()
		if proxies[member] == "" {
			p := sh.interceptor.proxyTo(etcdAPI, "https://"+member.String())
			p.serverTLS, p.clientTLS, p.grpc = ca.TLS(pair), ca.TLS(sh.Trust.EtcdClient), true
			proxies[member], err = p.serve(sh.ctx)
		}
		return proxies[member], err
	})
	return nil
}
