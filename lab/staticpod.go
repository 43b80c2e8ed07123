package lab

import (
	"context"
	"net/netip"
	"time"

	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/proc"
	"github.com/decom/decom/lab/server"
)

// A kubelet restarts a container at once the first time, and then backs off. It forgets that once the container has run
// for long enough.
const (
	firstBackOff = 10 * time.Second
	maxBackOff   = 5 * time.Minute
	backOffReset = 2 * maxBackOff
)

// APIServerAccepts reports whether the VM's API port takes a connection. It asks no balancer.
func (m *Machine) APIServerAccepts(ctx context.Context) bool {
	return proc.Accepts(ctx, netip.AddrPortFrom(m.IP, server.APIPort))
}

// runAPIServer starts the API server, and keeps it running for the present boot as a kubelet would. backOff is the wait
// before the next restart. The caller holds guest.mu.
func (m *Machine) runAPIServer(backOff time.Duration) (err error) {
	g := &m.guest
	if g.apiServer, err = m.plane().StartAPIServer(); err != nil {
		return err
	}
	m.addToFailovers()
	go m.restartAPIServer(g.on, g.apiServer, backOff)
	return m.publishProcess(g.apiServer)
}

// restartAPIServer waits for an API server to exit. The lab ends the boot before it kills one, so that one stays down.
func (m *Machine) restartAPIServer(on context.Context, process *proc.Process, backOff time.Duration) {
	g, started := &m.guest, time.Now()
	during := func(work func()) {
		g.mu.Lock()
		defer g.mu.Unlock()
		if on.Err() == nil {
			work()
		}
	}
	<-process.Done()
	exited := time.Now()
	during(func() {
		m.removeFromFailovers()
		m.cluster.Journal.Add(journal.Entry{Time: exited, Kind: journal.APIServerExited, Node: m.VMName})
	})
	if exited.Sub(started) > backOffReset {
		backOff = 0
	}
	select {
	case <-on.Done():
	case <-time.After(backOff):
	}
	during(func() {
		if err := m.runAPIServer(min(max(2*backOff, firstBackOff), maxBackOff)); err != nil {
			m.cluster.lab.log.Error("restart the API server", "vm", m.VMName, "error", err)
			return
		}
		m.cluster.Journal.Add(journal.Entry{Kind: journal.APIServerRestarted, Node: m.VMName})
	})
}
