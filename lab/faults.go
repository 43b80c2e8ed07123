package lab

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/proc"
)

// Cure says which kind of reboot, if any, ends a machine's hang. A stop and a start end every hang but StaysBroken.
type Cure int

// The cures.
const (
	// CuredByReboot comes back after any reboot.
	CuredByReboot Cure = iota + 1
	// CuredByForcedReboot ignores a plain reboot.
	CuredByForcedReboot
	// StaysBroken reboots with a new boot ID, but its Node is not Ready and its servers stay down.
	StaysBroken
	// IgnoresReboots keeps its boot ID and stays hung, though the cloud reports each reboot done.
	IgnoresReboots
)

// SetReachable cuts the machine's kubelet off and sets its Node's Ready to Unknown, or undoes that.
func (m *Machine) SetReachable(ctx context.Context, reachable bool) error {
	m.guest.mu.Lock()
	agent := m.guest.kubelet
	m.guest.mu.Unlock()
	if agent == nil {
		return fmt.Errorf("machine %s never had a Node", m.Name)
	}
	return proc.Await(ctx, "Node "+m.NodeName, func(ctx context.Context) error { return agent.SetReachable(ctx, reachable) })
}

// Hang sets the Node's Ready to Unknown and kills all that runs on the VM, while the cloud still says Running.
func (m *Machine) Hang(ctx context.Context, cure Cure) error { return HangTogether(ctx, cure, m) }

// BreakAtNextBoot leaves the machine as it is until it boots, and from then on it StaysBroken.
func (m *Machine) BreakAtNextBoot() {
	m.guest.mu.Lock()
	defer m.guest.mu.Unlock()
	m.guest.cure = StaysBroken
}

// HangTogether hangs several machines at the same time.
func HangTogether(ctx context.Context, cure Cure, machines ...*Machine) error {
	// Every Node is marked first, because once the control planes are down, there may be no API to write to.
	group, ctx := errgroup.WithContext(ctx)
	for _, m := range machines {
		group.Go(func() error { return m.SetReachable(ctx, false) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, m := range machines {
		m.guest.mu.Lock()
		m.guest.cure = cure
		m.kill()
		m.guest.mu.Unlock()
	}
	return nil
}

// Freeze is Hang, but a control plane's servers keep their sockets open and answer nothing.
func (m *Machine) Freeze(ctx context.Context, cure Cure) error {
	if err := m.SetReachable(ctx, false); err != nil {
		return err
	}
	g := &m.guest
	g.mu.Lock()
	defer g.mu.Unlock()
	g.halt(errPoweredOff)
	m.removeFromFailovers()
	g.cure, g.frozen = cure, true
	g.apiServer.Freeze()
	g.etcd.Freeze()
	return nil
}

// Recover ends a hang with no reboot, so the boot ID stays. It returns once the machine is up.
func (m *Machine) Recover(ctx context.Context) error {
	if state := m.Power(); state != On {
		return fmt.Errorf("machine %s cannot recover: its VM is %s", m.Name, state)
	}
	return m.awaitBoot(ctx, func() {
		m.guest.mu.Lock()
		defer m.guest.mu.Unlock()
		m.guest.cure = 0
		m.restart(m.guest.bootID)
	})
}

// StopVM sets the Node's Ready to Unknown, which needs quorum, and powers the VM off.
func (m *Machine) StopVM(ctx context.Context) error {
	if m.Stage == Joined {
		if err := m.SetReachable(ctx, false); err != nil {
			return err
		}
	}
	m.cluster.cloudFixture.setPower(m, Off)
	return nil
}

// StartVM powers a stopped VM on, and returns once the machine is up.
func (m *Machine) StartVM(ctx context.Context) error {
	if state := m.Power(); state != Off {
		return fmt.Errorf("machine %s cannot start: its VM is %s", m.Name, state)
	}
	return m.awaitBoot(ctx, func() { m.cluster.cloudFixture.setPower(m, On) })
}

func (m *Machine) awaitBoot(ctx context.Context, cause func()) error {
	boots := func() int { return len(m.cluster.Journal.Of(m.VMName, journal.VMBooted)) }
	before := boots()
	cause()
	return proc.Await(ctx, m.Name+" to boot", func(context.Context) error {
		if boots() == before {
			return errors.New("it is not up; see lab.log")
		}
		return nil
	})
}

// StopEtcd kills only the machine's member. Its Node and mirror Pods stay Ready.
func (m *Machine) StopEtcd() {
	m.guest.mu.Lock()
	defer m.guest.mu.Unlock()
	m.removeFromFailovers()
	m.guest.etcd.Kill()
	m.guest.etcd = nil
}

// StartEtcd undoes StopEtcd, and returns once the machine's API server is ready again.
func (m *Machine) StartEtcd(ctx context.Context) error {
	return m.whileOn(ctx, func(ctx context.Context) error {
		if err := m.startEtcd(ctx); err != nil {
			return err
		}
		m.addToFailovers()
		return m.awaitAPIServer(ctx)
	})
}
