package balancer

import (
	"context"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func newBalancer(t *testing.T) *Balancer {
	b, err := Listen(t.Context(), netip.MustParseAddrPort("127.0.0.1:0"), func(context.Context, Backend) error { return nil })
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b
}

func addBackend(t *testing.T, b *Balancer, name string) net.Listener {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	b.Add(Backend{Name: name, Address: netip.MustParseAddrPort(listener.Addr().String())})
	require.Eventually(t, func() bool { return slices.Contains(b.Serving(), name) }, time.Minute, time.Millisecond)
	return listener
}

// connectTo returns both ends of a connection through the balancer, once a byte has passed.
func connectTo(t *testing.T, b *Balancer, backend net.Listener) (client, server net.Conn) {
	client, err := new(net.Dialer).DialContext(t.Context(), "tcp", b.listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	server, err = backend.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { server.Close() })
	send(t, server)
	require.NoError(t, receive(client))
	return client, server
}

func send(t *testing.T, conn net.Conn) {
	_, err := conn.Write([]byte{1})
	require.NoError(t, err)
}

func receive(conn net.Conn) error {
	_, err := conn.Read(make([]byte, 1))
	return err
}

func TestASilencedConnectionStaysOpenUntilItsClientGivesUp(t *testing.T) {
	b := newBalancer(t)
	off, on := addBackend(t, b, "off"), addBackend(t, b, "on")
	silenced, dead := connectTo(t, b, off)
	other, alive := connectTo(t, b, on)

	b.Silence("off")
	send(t, dead)
	dead.Close()
	alive.Close()

	require.ErrorIs(t, receive(other), io.EOF, "another backend's close still arrives")
	for range 2 {
		send(t, silenced)
		require.NoError(t, silenced.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
		require.ErrorIs(t, receive(silenced), os.ErrDeadlineExceeded)
	}
	silenced.Close()
	require.Eventually(t, func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return len(b.open) == 0
	}, time.Minute, time.Millisecond)
}

func TestOnlyRedispatchHidesABackendThatRefuses(t *testing.T) {
	b := newBalancer(t)
	refusing, accepting := addBackend(t, b, "refusing"), addBackend(t, b, "accepting")
	refusing.Close()
	client, err := new(net.Dialer).DialContext(t.Context(), "tcp", b.listener.Addr().String())
	require.NoError(t, err)
	defer client.Close()
	require.ErrorIs(t, receive(client), io.EOF)

	b.Redispatch()
	for range 2 {
		connectTo(t, b, accepting)
	}
	require.Equal(t, "accepting", b.Connections()[2].Backend)
}
