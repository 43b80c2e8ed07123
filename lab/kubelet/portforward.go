package kubelet

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"time"

	"k8s.io/cri-streaming/pkg/streaming/portforward"
)

// EtcdProxy begins the name of a Pod that passes its port 2379 on to its Node's member, and no other port.
const EtcdProxy = "etcd-proxy"

// ReplyHook runs before each chunk that an etcd member sends back through a port-forward.
// It may block, and the chunk waits. The bytes are encrypted, so it gets only the Node's name.
type ReplyHook func(node string)

// SetReplyHook installs a hook on every port-forward of the cluster; nil removes it.
func (f *Fleet) SetReplyHook(hook ReplyHook) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.replyHook = hook
}

// EtcdRoute returns the address to which a port-forward for a member is to lead, such as a proxy's.
type EtcdRoute func(ctx context.Context, member netip.AddrPort) (string, error)

// SetEtcdRoute installs a route for every later port-forward to the cluster's etcd; nil removes it.
func (f *Fleet) SetEtcdRoute(route EtcdRoute) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.etcdRoute = route
}

func (k *Kubelet) dial(ctx context.Context, target netip.AddrPort) (_ net.Conn, err error) {
	k.fleet.mu.Lock()
	route, address := k.fleet.etcdRoute, target.String()
	k.fleet.mu.Unlock()
	if route != nil && target == k.host.Etcd {
		if address, err = route(ctx, target); err != nil {
			return nil, err
		}
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func (k *Kubelet) listen(ctx context.Context) error {
	pair, err := k.fleet.ca.Issue("kubelet-"+k.host.NodeName, k.host.IP)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", netip.AddrPortFrom(k.host.IP, port).String())
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/portForward/{namespace}/{pod}", k.servePortForward)
	k.server = &http.Server{
		Handler: mux, ErrorLog: log.New(io.Discard, "", 0),
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateHijacked {
				k.conns.Store(conn.(*tls.Conn).NetConn(), nil)
			}
		},
	}
	go func() { _ = k.server.Serve(tls.NewListener(listener, k.fleet.ca.TLS(pair))) }() // It returns when killed.
	return nil
}

func (k *Kubelet) servePortForward(w http.ResponseWriter, r *http.Request) {
	if !k.working() {
		panic(http.ErrAbortHandler)
	}
	if !k.reachesAPI(r.Context()) {
		// A kubelet asks its API server whether the caller may, unless it has the answer cached.
		http.Error(w, "Authorization error: "+errNoAPI.Error(), http.StatusInternalServerError)
		return
	}
	options, err := portforward.NewV4Options(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	pod := r.PathValue("namespace") + "/" + r.PathValue("pod")
	portforward.ServePortForward(w, r, k, pod, "", options, time.Hour, 30*time.Second, portforward.SupportedProtocols)
}

// PortForward connects a stream to the only things that listen in any Pod: etcd on its usual ports,
// and the API server on the port of its readiness probe.
func (k *Kubelet) PortForward(ctx context.Context, pod, _ string, podPort int32, stream io.ReadWriteCloser) error {
	defer stream.Close()
	var target netip.AddrPort
	var replies io.Writer = stream
	is := func(component string) bool { return pod == "kube-system/"+component+"-"+k.host.NodeName }
	switch {
	case (is("etcd") || is(EtcdProxy)) && podPort == 2379:
		target, replies = k.host.Etcd, hookedWriter{k, stream}
	case is("etcd") && podPort == int32(k.host.EtcdMetrics.Port()):
		target = k.host.EtcdMetrics
	case is("kube-apiserver") && podPort == int32(k.host.APIServer.Port()):
		target = k.host.APIServer
	}
	if !target.IsValid() {
		return fmt.Errorf("connect to port %d of Pod %s: connection refused", podPort, pod)
	}
	conn, err := k.dial(ctx, target)
	if err != nil {
		return err
	}
	defer conn.Close()
	go func() {
		defer conn.Close()
		_, _ = io.Copy(conn, stream) // Either end may hang up; both then learn it from the close.
	}()
	_, _ = io.Copy(replies, conn)
	return nil
}

type hookedWriter struct {
	kubelet *Kubelet
	stream  io.Writer
}

func (w hookedWriter) Write(chunk []byte) (int, error) {
	fleet := w.kubelet.fleet
	fleet.mu.Lock()
	hook := fleet.replyHook
	fleet.mu.Unlock()
	if hook != nil {
		hook(w.kubelet.host.NodeName)
	}
	return w.stream.Write(chunk)
}
