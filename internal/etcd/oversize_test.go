package etcd

import (
	"context"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/decom/decom/internal/bounded/boundedtest"
	"github.com/decom/decom/internal/teardown"
)

func plainEndpoint(address string) Endpoint {
	return Endpoint{Dial: func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}}
}

func TestOversizedMetricsAreNoEvidence(t *testing.T) {
	boundedtest.Refuses(t, 16, "text/plain", leaderLines, func(t *testing.T, url string) error {
		c := &Cluster{probes: []*probe{{endpoint: plainEndpoint(strings.TrimPrefix(url, "http://")), health: teardown.Healthy}}}
		_, err := c.Connected(t.Context())
		return err
	})
}

type talkativeMember struct {
	etcdserverpb.UnimplementedMaintenanceServer
}

func (*talkativeMember) Status(context.Context, *etcdserverpb.StatusRequest) (*etcdserverpb.StatusResponse, error) {
	return &etcdserverpb.StatusResponse{Version: strings.Repeat("3", 1<<20)}, nil
}

func TestAMemberWithAnOversizedStatusIsNotHealthy(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer()
	etcdserverpb.RegisterMaintenanceServer(server, &talkativeMember{})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	p := newProbe(t.Context(), plainEndpoint(listener.Addr().String()))
	defer p.close()
	require.ErrorContains(t, p.fault, "larger than max")
	require.ErrorContains(t, p.fault, "1048576")
	require.Equal(t, teardown.Unreachable, p.health)
}
