package lab

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
)

// claimPort is held open on a range's first address, which keeps other labs out of that range.
const claimPort = 20001

// addressRange hands out the loopback addresses of one 127.x.0.0/16, each once.
type addressRange struct {
	claim net.Listener
	mu    sync.Mutex
	last  netip.Addr
}

func claimAddressRange(ctx context.Context) (*addressRange, error) {
	var err error
	for _, n := range rand.Perm(200) {
		first := netip.AddrFrom4([4]byte{127, byte(10 + n), 0, 1})
		var claim net.Listener
		if claim, err = new(net.ListenConfig).Listen(ctx, "tcp", netip.AddrPortFrom(first, claimPort).String()); err == nil {
			return &addressRange{claim: claim, last: first}, nil
		}
	}
	return nil, fmt.Errorf("the lab needs all of 127.0.0.0/8 on the loopback interface, as Linux has it: %w", err)
}

func (r *addressRange) next() netip.Addr {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last = r.last.Next()
	return r.last
}

func (r *addressRange) release() { r.claim.Close() }
