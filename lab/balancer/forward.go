package balancer

import (
	"context"
	"io"
	"net"
	"slices"
	"time"
)

// link is an open connection.
type link struct {
	// backend is a name, and entry is an index in the log. The balancer's lock guards both.
	backend string
	entry   int
	// powered ends when the link is silenced.
	powered context.Context
	silence context.CancelFunc
}

// assign returns the backends to try, in order. It logs under the same lock as Remove, so no connection to a backend is
// dated after its removal.
func (b *Balancer) assign(conn net.Conn, l *link) (candidates []Backend) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l.entry = len(b.log)
	if serving := b.serving(); len(serving) > 0 {
		turn := l.entry % len(serving)
		candidates, l.backend = slices.Concat(serving[turn:], serving[:turn]), serving[turn].Name
		if !b.redispatch {
			candidates = candidates[:1]
		}
	}
	b.log = append(b.log, Connection{Time: time.Now(), Backend: l.backend})
	b.open[conn] = l
	return candidates
}

// connect returns nil if no candidate takes the connection.
func (b *Balancer) connect(l *link, candidates []Backend) net.Conn {
	for _, backend := range candidates {
		b.mu.Lock()
		l.backend, b.log[l.entry].Backend = backend.Name, backend.Name
		b.mu.Unlock()
		if upstream, err := (&net.Dialer{Timeout: probeTimeout}).DialContext(context.Background(), "tcp", backend.Address.String()); err == nil {
			return upstream
		}
	}
	return nil
}

func (b *Balancer) forward(conn net.Conn) {
	l := &link{}
	l.powered, l.silence = context.WithCancel(context.Background())
	defer func() {
		conn.Close()
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.open, conn)
	}()
	upstream := b.connect(l, b.assign(conn, l))
	if upstream == nil {
		return
	}
	// Either end may hang up. Both then learn it from the close, unless the link is silenced.
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		defer upstream.Close()
		_, _ = io.Copy(whilePowered{l.powered, upstream}, conn)
	}()
	_, _ = io.Copy(whilePowered{l.powered, conn}, upstream)
	if l.powered.Err() != nil {
		<-sent
	}
}

// whilePowered loses all that is written to it once its context has ended.
type whilePowered struct {
	powered context.Context
	to      io.Writer
}

func (w whilePowered) Write(chunk []byte) (n int, err error) {
	if w.powered.Err() == nil {
		n, err = w.to.Write(chunk)
	}
	select {
	case <-w.powered.Done():
		return len(chunk), nil
	default:
		return n, err
	}
}
