package proc

import (
	"context"
	"net"
	"net/netip"
)

// Accepts reports whether something listens at a TCP address.
func Accepts(ctx context.Context, address netip.AddrPort) bool {
	conn, err := (&net.Dialer{Timeout: attemptTimeout}).DialContext(ctx, "tcp", address.String())
	if err == nil {
		conn.Close()
	}
	return err == nil
}
